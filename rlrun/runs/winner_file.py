"""Writes a PBT winner's settings over time as an experiment file that replays them."""

import json
from pathlib import Path
from typing import Any

from rlrun.experiment.load import load_experiments
from rlrun.runs import layout
from rlrun.runs.reading import Run, TrialRecord
from rlrun.runs.run_writer import write_yaml

_OF_THE_POPULATION = (
    *("scheduler", "num_samples", "seeds", "drawn_seed"),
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
        write_yaml(path, _replay(run, winner), comment=comment)


def _replay(run: Run, winner: TrialRecord) -> dict[str, Any]:
    first = founder(run, winner)
    settings = {
        key: value for key, value in run.resolved[winner.experiment].items() if key not in _OF_THE_POPULATION
    }
    # Free-running members differ in age, so a later exploit can have an earlier count.
    schedule: list[dict[str, Any]] = []
    for exploit in run.lineage(winner):
        schedule = [entry for entry in schedule if entry["at"] < exploit.donor_env_steps]
        schedule.append({"at": exploit.donor_env_steps, "config": dict(exploit.params)})
    if schedule:
        settings["schedule"] = schedule
    fixed = {key if key in settings else f"config.{key}": value for key, value in first.params.items()}
    overrides = [f"{key}={json.dumps(value)}" for key, value in (fixed | {"config.seed": first.seed}).items()]
    inline = {f"{winner.experiment}-winner": settings}
    return dict(
        load_experiments(None, inline=inline, search_path=run.search_path, overrides=overrides).resolved
    )
