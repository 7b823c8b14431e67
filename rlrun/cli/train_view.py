"""How `train` and `resume` end: asked, planned and spent, as text or JSON."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rich.text import Text

from rlrun.api.training import Outcome
from rlrun.budget.cadence import CYCLES
from rlrun.budget.plan import TrialPlan
from rlrun.budget.span import total
from rlrun.budget.spelling import counted, params_as_text, shown_stop, value_as_text
from rlrun.cli.output import err, notice_as_json, out, plain_table
from rlrun.report.summary import score_as_text
from rlrun.runs.reading import Run, TrialRecord
from rlrun.runs.winner_file import founder, winner_file, winners
from rlrun.tuning.launch import resume_command

_MOST_ROWS = 20
_OTHER_STEPS = {
    "evaluation_env_steps": "on evaluation",
    "discarded_env_steps": "discarded",
    "lost_env_steps": "lost",
}
_COUNTS = ("env_steps", "episodes", "iterations", "gradient_updates", *_OTHER_STEPS)


def outcome_as_json(outcome: Outcome) -> dict[str, Any]:
    run = outcome.run
    return {
        "schema": 1,
        "run_dir": str(run.path.absolute()),
        "status": run.status,
        "total_env_steps": run.total_env_steps,
        "notices": [notice_as_json(notice) for notice in outcome.notices],
        "exploits": [
            {"trial": one.trial, "donor": one.donor, "at": one.at, "params": one.params}
            for one in run.exploits
        ],
        "winners": [winner.id for winner in winners(run)],
        "trials": [_trial_as_json(trial) for trial in run.trials],
    }


def print_outcome(outcome: Outcome) -> None:
    run = outcome.run
    ids = {trial.id for trial in run.trials}
    plans = [planned for planned in outcome.plan.trials if planned.trial.id in ids]
    if len(run.trials) > 1:
        _print_trials(run)
    for winner in winners(run):
        _print_schedule(run, winner)
    lines = {"Asked": _asked(plans), "Planned": _planned(plans), "Spent": _spent(run.trials)}
    if len(run.trials) == 1:
        lines["Result"] = _result(run, run.trials[0])
    for head, text in lines.items():
        out.print(Text.assemble((f"{head:<9}", "bold"), text), soft_wrap=True)
    has_policy = any(trial.checkpoint() and not trial.ledger.unknown for trial in run.trials)
    if has_policy and run.status != "interrupted":
        command = f"rlrun evaluate {shlex.quote(str(run.path))} --episodes 100"
        out.print(Text.assemble((f"{'Next':<9}", "bold"), command), soft_wrap=True)


def print_problems(run: Run) -> None:
    """On standard error: why trials failed, and how to go on."""
    failed = defaultdict(list)
    for trial in run.trials:
        if trial.ledger.status == "failed":
            failed[trial.ledger.error].append(trial.id)
    for error, names in failed.items():
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        head = Text(f"Trial{'s' * (len(names) > 1)} {', '.join(names[:3])}{more} failed:", style="bold red")
        err.print(head, Text(error or ""), sep="\n", soft_wrap=True)
    if run.status == "interrupted":
        err.print(f"The run was stopped. To go on:\n  {resume_command(run.path)}", soft_wrap=True)


def _trial_as_json(trial: TrialRecord) -> dict[str, Any]:
    ledger, checkpoint = trial.ledger, trial.checkpoint()
    return {
        "id": trial.id,
        "experiment": trial.experiment,
        "params": ledger.params,
        "seed": trial.seed,
        "status": ledger.status,
        "stopped_by": ledger.stopped_by,
        **{name: ledger.count(name) for name in (*_COUNTS, "agent_steps", "trained_samples")},
        "episode_return_mean": ledger.episode_return_mean,
        "score": ledger.score,
        "train_seconds": ledger.train_seconds,
        "checkpoint": checkpoint and str(checkpoint.absolute()),
        "restarts": ledger.restarts,
        "error": ledger.error,
    }


def _print_trials(run: Run) -> None:
    metrics = {experiment.metric for experiment in run.experiments.values()}
    shown = list(run.trials)
    if len(shown) > _MOST_ROWS:
        shown = [trial for trial in shown if trial.ledger.counts.iterations] or shown
        shown = sorted(shown, key=run.rank, reverse=True)[:_MOST_ROWS]
    score = (
        "return" if metrics == {"episode_reward_mean"} else metrics.pop() if len(metrics) == 1 else "score"
    )
    table = plain_table(("trial", "settings", "ended by", "steps", score), words=(0, 1, 2))
    for trial in shown:
        ledger, steps = trial.ledger, trial.ledger.count("env_steps")
        table.add_row(
            trial.id,
            params_as_text(ledger.params),
            ledger.stopped_by or ledger.status,
            "-" if steps is None else f"{steps:,}",
            score_as_text(ledger.score),
        )
    out.print(table)
    if len(shown) < len(run.trials):
        out.print(f"These are the best {len(shown)} of {len(run.trials):,}; `rlrun report` has them all.")
    out.print()


def _print_schedule(run: Run, winner: TrialRecord) -> None:
    first, lineage = founder(run, winner), run.lineage(winner)
    out.print(
        Text(f"Winner: {winner.id}, after {counted(len(lineage), 'exploit')} in its line", style="bold")
    )
    keys = list(lineage[0].params if lineage else first.params)
    table = plain_table(
        (f"from {run.experiments[winner.experiment].time_attr}", "in trial", *keys), words=(1,)
    )
    rows = [(0.0, first.id, first.params), *((one.at, one.trial, one.params) for one in lineage)]
    for at, trial, params in rows[-_MOST_ROWS:]:
        table.add_row(f"{at:,.0f}", trial, *(value_as_text(params.get(key, "")) for key in keys))
    out.print(table)
    if (path := winner_file(run, winner)).exists():
        out.print(f"To replay it: rlrun train {shlex.quote(str(path))}", soft_wrap=True)
    out.print()


def _asked(plans: Sequence[TrialPlan]) -> str:
    stops = (" or ".join(shown_stop(one.trial, key) for key in one.trial.stop) or "no stop" for one in plans)
    different = list(dict.fromkeys(stops))
    text = "; ".join(different[:3]) + "; ..." * (len(different) > 3)
    return text + f" for {'each of ' * (len(different) == 1)}{len(plans):,} trials" * (len(plans) > 1)


def _planned(plans: Sequence[TrialPlan]) -> str:
    steps = total(one.forecast.env_steps for one in plans)
    updates = total(one.forecast.gradient_updates for one in plans)
    built_in = all(one.trial.run in CYCLES for one in plans)
    return counted(steps, "env step") + f", {counted(updates, 'gradient update')}" * built_in


def _spent(trials: Sequence[TrialRecord]) -> str:
    counts = {name: [trial.ledger.count(name) for trial in trials] for name in (*_COUNTS, "trained_samples")}
    sums = {name: sum(filter(None, values)) for name, values in counts.items() if None not in values}
    nouns = {
        "env_steps": "env step",
        "gradient_updates": "gradient update",
        "episodes": "episode",
        "iterations": "iteration",
    }
    nouns |= {"trained_samples": "trained sample"} if sums.get("trained_samples") else {}
    text = ", ".join(counted(sums[name], noun) for name, noun in nouns.items() if name in sums)
    other = [f"{counted(sums[name], 'step')} {how}" for name, how in _OTHER_STEPS.items() if sums.get(name)]
    return text + f"; besides, {', '.join(other)}" * bool(other)


def _result(run: Run, trial: TrialRecord) -> str:
    ledger = trial.ledger
    ending = f"stopped by {ledger.stopped_by}" if ledger.stopped_by else ledger.status
    score = f"{run.experiments[trial.experiment].metric} {score_as_text(ledger.score)}, " * (
        ledger.score is not None
    )
    return f"{score}{ending} after {ledger.train_seconds:,.1f} s of training, seed {trial.seed}"
