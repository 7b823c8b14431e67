"""The names in a run folder."""

from pathlib import Path

RUN = "run.json"
EXPERIMENT = "experiment.yaml"
LOCK = ".lock"
LOG = "ray.log"
CODE = "code"
TRIALS = "trials"

SETTINGS = "trial.json"
LEDGER = "ledger.json"
METRICS = "metrics.jsonl"
EPISODES = "episodes.jsonl"
EVALUATIONS = "evaluations.jsonl"
MEETINGS = "scheduler.jsonl"
LOGDIR = "logdir"

CHECKPOINT = "checkpoint.json"


def checkpoint_folders(trial_folder: Path) -> list[Path]:
    """The whole checkpoints, oldest first."""
    found = (path for path in trial_folder.glob("checkpoint_*") if _digits(path).isdecimal())
    return sorted(found, key=lambda path: int(_digits(path)))


def next_checkpoint_folder(trial_folder: Path, earlier: list[Path]) -> Path:
    number = int(_digits(earlier[-1])) + 1 if earlier else 1
    return trial_folder / f"checkpoint_{number:06d}"


def _digits(path: Path) -> str:
    return path.name.removeprefix("checkpoint_")
