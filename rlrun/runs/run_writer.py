"""Claims a run folder, and writes what describes the run as a whole."""

import os
import platform
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from importlib import metadata
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import rlrun
from rlrun.budget.plan import Plan, TrialPlan
from rlrun.experiment.records import Experiment
from rlrun.experiment.writing import as_yaml
from rlrun.notices import UserError
from rlrun.runs import layout
from rlrun.runs.files import FORMAT, PARTIAL, read_versioned, replace_file, write_json
from rlrun.runs.lock import locked
from rlrun.runs.reading import is_run

_BEFORE_A_RUN = (layout.LOCK, layout.LOG, layout.RUN + PARTIAL)
"""What a command that was killed at its very start may have left."""


@contextmanager
def claimed(out: Path | None, *, parent: Path) -> Iterator[Path]:
    """Locks `out`, or a fresh folder under `parent`. If no run comes to be there, it leaves no trace."""
    with ExitStack() as stack:
        try:
            made = list(takewhile(lambda path: not path.exists(), [out or parent, *(out or parent).parents]))
            folder = out or _fresh_folder(parent)
            made = made if out else [folder, *made]
            if folder.is_dir() and not is_run(folder) and _foreign_files(folder):
                raise UserError(f"{folder} is not empty. Give --out a new or empty folder.")
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder))
        except OSError as error:
            raise UserError(f"Cannot write a run to {out or parent}: {error.strerror}.") from None
        try:
            yield folder
        finally:
            if not is_run(folder):
                with suppress(OSError):
                    for name in _BEFORE_A_RUN:
                        (folder / name).unlink(missing_ok=True)
                    for path in made:
                        path.rmdir()


def write_run(folder: Path, plan: Plan, *, only_trial: str | None) -> None:
    """Records the plan. A run that goes on keeps the record of where it came from."""
    experiments = plan.experiments
    if is_run(folder):
        origin = read_versioned(folder / layout.RUN)
    else:
        sources = experiments.search_path
        origin = {
            "format": FORMAT,
            "name": experiments.name,
            "created": datetime.now().astimezone().isoformat(timespec="seconds"),
            "versions": _versions(),
            "git": _git(sources[0] if sources else "."),
            "source_folders": [os.path.relpath(source, folder.resolve()) for source in sources],
        }
    chosen = [(index, one) for index, one in enumerate(plan.trials) if only_trial in (None, one.trial.id)]
    record = {
        "only_trial": only_trial,
        "resolved": experiments.resolved,
        "experiments": [_experiment_record(experiment) for experiment in experiments.experiments],
        "trials": [_trial_record(index, planned) for index, planned in chosen],
    }
    write_json(folder / layout.RUN, origin | record)
    replace_file(folder / layout.EXPERIMENT, as_yaml(experiments.resolved).encode())


def copy_code(folder: Path, search_path: Sequence[str], files: Iterable[str]) -> None:
    """Keeps the user's modules with the run, for when it has moved away from them."""
    for name in files:
        target = folder / layout.CODE / name
        source = next((path for root in search_path if (path := Path(root, name)).is_file()), None)
        if source and source.resolve() != target.resolve():
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(target, source.read_bytes())


def _foreign_files(folder: Path) -> bool:
    return any(path.name not in _BEFORE_A_RUN for path in folder.iterdir())


def _fresh_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _experiment_record(experiment: Experiment) -> dict[str, Any]:
    scheduler = experiment.scheduler
    return {
        "name": experiment.name,
        "metric": experiment.metric,
        "mode": experiment.mode,
        "scheduler": scheduler and scheduler.type,
        "time_attr": scheduler and scheduler.time_attr,
        "populations": experiment.populations,
        "max_total_timesteps": experiment.max_total_timesteps,
    }


def _trial_record(index: int, planned: TrialPlan) -> dict[str, Any]:
    own = ("id", "experiment", "run", "env", "params", "seed", "stop")
    return {
        "index": index,
        **{name: getattr(planned.trial, name) for name in own},
        "planned": {name: getattr(planned, name) for name in ("env_steps", "episodes", "gradient_updates")},
        "step_cap": planned.step_cap,
    }


def _versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("ray", "torch", "gymnasium", "numpy")}
    return {"rlrun": rlrun.__version__, "python": platform.python_version(), **packages}


def _git(folder: str) -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "-C", folder, "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        lines = subprocess.run(command, capture_output=True, check=True, timeout=5).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return {"commit": commit, "dirty": dirty} if commit.isalnum() else None
