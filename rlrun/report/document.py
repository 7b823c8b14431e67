"""A report as plain data: one JSON document, and flat rows for CSV."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rlrun.report.cases import returns_by_case
from rlrun.report.ledger import PHASES, SIDE_COUNTS
from rlrun.report.summary import Report
from rlrun.runs.reading import TrialRecord

Row = dict[str, Any]

_COUNTS = (
    "env_steps",
    "episodes",
    "iterations",
    "gradient_updates",
    "trained_samples",
    *SIDE_COUNTS.values(),
)


def report_as_data(report: Report) -> dict[str, Any]:
    return {
        "schema": 1,
        "runs": [
            {
                "name": name,
                "run_dir": str(run.path),
                "status": run.status,
                "total_env_steps": run.total_env_steps,
                "exploits": [asdict(exploit) for exploit in run.exploits],
            }
            for name, run in report.runs.items()
        ],
        "groups": [
            {
                "name": group.name,
                "rank": None if group.iqm is None else rank,
                "env": group.env,
                "metric": group.metric,
                "mode": group.mode,
                "params": dict(group.params),
                "trials": [{"run": repeat.run_name, "id": repeat.trial.id} for repeat in group.repeats],
                "scores": list(group.scores),
                "iqm": group.iqm,
                "iqm_ci95": group.ci95,
                "interval_over": "seeds",
                "cases": returns_by_case(group),
            }
            for ranking in report.rankings
            for rank, group in enumerate(ranking.groups, 1)
        ],
        "differences": report.differences(),
        "trials": [_trial(name, trial) for name, trial in report.trials()],
    }


def trial_rows(report: Report) -> Iterator[Row]:
    groups = _group_names(report)
    for name, trial in report.trials():
        data = {"group": groups[name, trial.id], **_trial(name, trial)}
        nested = {key: data.pop(key) for key in ("params", "stop", "planned", "seconds")}
        yield data | {
            f"{key}.{inner}": value for key, block in nested.items() for inner, value in block.items()
        }


def metric_rows(report: Report) -> Iterator[Row]:
    groups = _group_names(report)
    for name, trial in report.trials():
        own = {"group": groups[name, trial.id], "run": name, "id": trial.id, "seed": trial.seed}
        own |= {f"params.{key}": value for key, value in trial.params.items()}
        yield from (own | row | own for row in trial.metrics())


def _group_names(report: Report) -> dict[tuple[str, str], str]:
    return {
        (repeat.run_name, member.id): group.name
        for group in report.groups
        for repeat in group.repeats
        for member in repeat.members
    }


def _trial(run_name: str, trial: TrialRecord) -> Row:
    ledger = trial.ledger
    return {
        "run": run_name,
        "id": trial.id,
        "experiment": trial.experiment,
        "params": {**trial.params, **ledger.params},
        "seed": trial.seed,
        "status": ledger.status,
        "stopped_by": ledger.stopped_by,
        "stop": dict(trial.stop),
        "planned": dict(trial.planned),
        **{name: ledger.count(name) for name in _COUNTS},
        "episode_return_mean": ledger.episode_return_mean,
        "score": ledger.score,
        "train_seconds": ledger.train_seconds,
        "seconds": {phase: ledger.seconds_by_phase.get(phase) for phase in PHASES},
    }
