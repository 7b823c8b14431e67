"""Asked, planned and spent, and where the time went, as rows of text."""

from collections.abc import Iterable, Sequence

from rlrun.report.summary import Report
from rlrun.runs.reading import TrialRecord

PHASES = ("start-up", "sampling", "learning", "evaluation")
SIDE_COUNTS = {
    "evaluation": "evaluation_env_steps",
    "discarded": "discarded_env_steps",
    "lost": "lost_env_steps",
}
_UNITS = {
    "timesteps_total": "steps",
    "agent_timesteps_total": "agent steps",
    "episodes_total": "episodes",
    "training_iteration": "iterations",
    "trained_samples_total": "samples",
    "time_total_s": "seconds",
    "episode_reward_mean": "return",
    "max_total_timesteps": "cap",
}

Rows = list[list[str]]
"""The heads of the columns come first, and the total of several trials last."""


def step_rows(report: Report) -> Rows:
    """Columns that would hold nothing but zeros are left out."""
    trials = [trial for _, trial in report.trials()]
    sides = {
        head: name for head, name in SIDE_COUNTS.items() if any(one.ledger.count(name) for one in trials)
    }

    def counts(some: Sequence[TrialRecord]) -> list[str]:
        spent = (_sum(one.ledger.count(name) for one in some) for name in ("env_steps", *sides.values()))
        return [_sum(one.planned["env_steps"] for one in some), *spent]

    rows = [["trial", "ended by", "asked", "planned", "spent", *sides]]
    for run_name, trial in report.trials():
        ending = trial.ledger.stopped_by or trial.ledger.status
        rows.append(
            [report.label(run_name, trial), _UNITS.get(ending, ending), _asked(trial), *counts([trial])]
        )
    return rows + [["total", "", "", *counts(trials)]] * (len(trials) > 1)


def time_rows(report: Report) -> Rows:
    trials = [trial for _, trial in report.trials()]

    def seconds(some: Sequence[TrialRecord]) -> list[str]:
        # A user's Trainable does not say what it spends its time on.
        phases = ([one.ledger.seconds_by_phase.get(phase) for one in some] for phase in PHASES)
        parts = [f"{sum(filter(None, times)):,.1f}" if set(times) != {None} else "-" for times in phases]
        training = sum(one.ledger.train_seconds for one in some)
        steps = sum(one.ledger.counts.env_steps for one in some)
        return [*parts, f"{training:,.1f}", f"{steps / training:,.0f}" if steps and training else "-"]

    rows = [[report.label(run_name, trial), *seconds([trial])] for run_name, trial in report.trials()]
    return [["trial", *PHASES, "training", "steps/s"], *rows] + [["total", *seconds(trials)]] * (
        len(trials) > 1
    )


def _asked(trial: TrialRecord) -> str:
    stops = [f"{limit:,.15g} {_UNITS.get(key, key)}" for key, limit in trial.stop.items()]
    if trial.step_cap is not None:
        stops.append(f"cap {trial.step_cap:,}")
    return ", ".join(stops) or "no stop"


def _sum(counts: Iterable[int | None]) -> str:
    counts = list(counts)
    return "unknown" if None in counts else f"{sum(filter(None, counts)):,}"
