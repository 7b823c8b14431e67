"""Evaluations and comparisons as plain data, for JSON and CSV."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rlrun.evaluation.comparison import Comparison
from rlrun.evaluation.results import EpisodeResult, Evaluation, Group

Data = dict[str, Any]


def evaluation_as_data(evaluation: Evaluation) -> Data:
    return {
        **_header(evaluation),
        "return_mean": evaluation.return_mean,
        "return_ci95": evaluation.return_ci95,
        "groups": [_group(group) for group in evaluation.groups],
        "episodes": [_episode(episode) for episode in evaluation.episodes],
    }


def comparison_as_data(comparison: Comparison) -> Data:
    plain = ("difference_mean", "difference_ci95", "interval_over", "wins", "ties", "losses")
    return {
        **_header(comparison.evaluation),
        **{name: getattr(comparison, name) for name in plain},
        "a": _group(comparison.a),
        "b": _group(comparison.b),
        "episodes": list(pair_rows(comparison)),
    }


def episode_rows(evaluation: Evaluation) -> Iterator[Data]:
    for checkpoint in evaluation.checkpoints:
        params = {f"params/{key}": value for key, value in checkpoint.params.items()}
        for episode in checkpoint.episodes:
            row = _episode(episode)
            for name, column in (("agent_returns", "return"), ("policies", "policy")):
                row |= {f"{column}/{agent}": value for agent, value in row.pop(name, {}).items()}
            yield row | params


def pair_rows(comparison: Comparison) -> Iterator[Data]:
    return ({**asdict(pair), "difference": pair.difference} for pair in comparison.pairs)


def _header(evaluation: Evaluation) -> Data:
    return {
        "schema": 1,
        "partial": evaluation.partial,
        "seed": evaluation.request.seed,
        "explore": evaluation.request.explore,
        "episodes_asked": evaluation.request.episodes,
        "env_steps": evaluation.env_steps,
        "discarded_env_steps": evaluation.discarded_env_steps,
        "seconds": evaluation.seconds,
    }


def _group(group: Group) -> Data:
    return {
        **vars(group),
        "checkpoints": [str(checkpoint.path.absolute()) for checkpoint in group.checkpoints],
        "trials": [
            {"id": one.trial, "seed": one.seed, "episodes": len(one.episodes), "return_mean": one.return_mean}
            for one in group.checkpoints
        ],
        "cases": [asdict(case) for case in group.cases],
    }


def _episode(episode: EpisodeResult) -> Data:
    data: Data = {
        "trial": episode.trial,
        "index": episode.index,
        "case": episode.case,
        "seed": episode.seed,
        "return": episode.return_,
        "length": episode.length,
        "ended_by": episode.ended_by,
        "success": episode.success,
    }
    if episode.agent_returns is not None:
        data |= {"agent_returns": episode.agent_returns, "policies": episode.policies}
    return data
