"""Writes a PBT winner's settings over time as an experiment file that replays them."""

from pathlib import Path
from typing import Any

from rlrun.experiment.writing import as_yaml
from rlrun.runs import layout
from rlrun.runs.files import replace_file
from rlrun.runs.reading import Run, TrialRecord

_OF_THE_POPULATION = (
    *("scheduler", "num_samples", "trials", "seeds", "drawn_seed"),
    *("max_total_timesteps", "max_concurrent_trials"),
)


def winner_file(run: Run, winner: TrialRecord) -> Path:
    """Beside the copy of the user's modules, where its import paths are looked for."""
    several = len(run.populations()) > 1
    return run.path / layout.CODE / (f"winner-{winner.id}.yaml" if several else "winner.yaml")


def winners(run: Run) -> list[TrialRecord]:
    """Of the populations that have ended."""
    ended = (
        members
        for members in run.populations()
        if all(one.ledger.status in ("finished", "failed") for one in members)
    )
    return [winner for members in ended if (winner := run.best(members))]


def founder(run: Run, winner: TrialRecord) -> TrialRecord:
    """The member whose first weights came down to the winner."""
    lineage = run.lineage(winner)
    return next(trial for trial in run.trials if trial.id == lineage[0].donor) if lineage else winner


def write_winners(run: Run) -> None:
    for winner in winners(run):
        if "env_steps" in winner.ledger.unknown:  # A schedule is in env steps.
            continue
        path = winner_file(run, winner)
        path.parent.mkdir(exist_ok=True)
        comment = "# The settings that the winner's weights were trained under, as one trial.\n"
        replace_file(path, (comment + as_yaml(_replay(run, winner))).encode())


def _replay(run: Run, winner: TrialRecord) -> dict[str, Any]:
    first, resolved = founder(run, winner), run.resolved[winner.experiment]
    settings = {key: value for key, value in resolved.items() if key not in _OF_THE_POPULATION}
    if "trials" in resolved:
        members = next(ids for ids in run.experiments[winner.experiment].populations if first.id in ids)
        for key, value in resolved["trials"][members.index(first.id)].items():
            if key not in ("params", "repeat"):
                settings[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
    settings["config"] = {**settings.get("config", {}), "seed": first.seed}
    # Free-running members differ in age, so a later exploit can have an earlier count.
    schedule: list[dict[str, Any]] = []
    for exploit in run.lineage(winner):
        schedule = [entry for entry in schedule if entry["at"] < exploit.donor_env_steps]
        schedule.append({"at": exploit.donor_env_steps, "config": dict(exploit.params)})
    return {f"{winner.experiment}-winner": settings | ({"schedule": schedule} if schedule else {})}
