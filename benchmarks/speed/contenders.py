"""Gives a job to one contender, and reads its figures and its own counts."""

import json
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.speed import processes
from benchmarks.speed.workloads import PYTHON, RLLIB, RLRUN, Job
from rlrun.runs import layout
from rlrun.runs.checkpoints import open_checkpoint
from rlrun.runs.reading import read_run

ROOT = Path(__file__).parents[2]
RLRUN_COMMAND = Path(sys.executable).with_name("rlrun")
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
WARM_UP_SHARE = 0.25

Sample = dict[str, Any]
Point = tuple[float, int, int]
"""Seconds, env steps and gradient updates so far."""


def measure(program: str, job: Job) -> Sample:
    # Under /tmp, because the paths of Ray's sockets may not be long.
    with tempfile.TemporaryDirectory(prefix="bench", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        stamps = folder / "first-step"
        environment = _environment() | {"FIRST_STEP_FILE": str(stamps)}
        if program == RLRUN:
            finished, counts = _rlrun(job, folder, environment)
        elif program == PYTHON:
            command = [sys.executable, "-c", f"import {job['module']}"]
            finished, counts = processes.run(command, folder, environment), {}
        else:
            finished, counts = _peer(program, job, folder, environment)
        if stamps.exists():
            counts["first_step"] = min(map(float, stamps.read_text().split())) - finished.began
    if len(curve := counts.pop("curve", ())) > 1:
        counts |= steady_figures(curve)
    return {"seconds": finished.seconds, "peak_bytes": finished.peak_bytes, **counts}


def steady_figures(curve: list[Point]) -> Sample:
    """`steady` is in seconds a step, so that lower is better in every figure."""
    start = next(point for point in curve if point[1] >= WARM_UP_SHARE * curve[-1][1])
    seconds, steps, updates = (last - first for first, last in zip(start, curve[-1], strict=True))
    return {"steady": seconds / steps, "updates_per_step": updates / steps}


def _environment() -> dict[str, str]:
    """Without whatever would send Ray to a cluster, or set a thread count for everyone."""
    tuning = ("RAY_", "TUNE_", "OMP_", "MKL_", "XLA_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(tuning)}
    return kept | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}


def _peer(program: str, job: Job, folder: Path, environment: dict[str, str]) -> tuple[Any, Sample]:
    threads = str(job["threads"])
    environment |= {"TMPDIR": str(folder), "OMP_NUM_THREADS": threads}
    if program == RLLIB:
        command = [sys.executable, "-m", "benchmarks.peers.stock_rllib"]
        environment |= _ray_on_loopback(folder)
    else:
        command = [PEERS_PYTHON, "-m", "benchmarks.peers.baselines"]
        environment |= {"NPROC": threads, "JAX_PLATFORMS": "cpu"}  # XLA sizes its thread pool by NPROC.
    (folder / "job.json").write_text(json.dumps(job | {"program": program, "warm_up_share": WARM_UP_SHARE}))
    finished = processes.run([*command, folder / "job.json", folder / "counts.json"], folder, environment)
    return finished, json.loads((folder / "counts.json").read_text())


def _ray_on_loopback(home: Path) -> dict[str, str]:
    """Stock Ray listens on the LAN, and asks cloud metadata hosts where it is unless this file exists."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }


def _rlrun(job: Job, folder: Path, environment: dict[str, str]) -> tuple[Any, Sample]:
    file, run_folder = folder / "job.json", folder / "run"
    file.write_text(json.dumps(job.get("experiment")))
    if job["task"] == "train":
        clock = _WallClock(run_folder)
        command = [RLRUN_COMMAND, "train", file, "--out", run_folder]
        finished = processes.run(command, folder, environment, clock.glance)
        return finished, _training_counts(run_folder, clock.stretch)
    if job["task"] == "evaluate":
        command = [
            RLRUN_COMMAND,
            "evaluate",
            _balancing_run().name,
            f"--episodes={job['episodes']}",
            "--json",
        ]
        finished = processes.run(command, folder, environment)
        return finished, {"env_steps": json.loads(finished.output)["env_steps"]}
    arguments = ["--help"] if job["task"] == "help" else [job["task"], file]
    return processes.run([RLRUN_COMMAND, *arguments], folder, environment), {}


@cache
def _balancing_run() -> tempfile.TemporaryDirectory[str]:
    """A 64x64 policy whose CartPole episodes last for 500 steps. The folder is gone at exit."""
    run = tempfile.TemporaryDirectory(prefix="bench")
    command = [RLRUN_COMMAND, "train", ROOT / "configs/cartpole-ppo.yaml", "--set", "config.seed=0"]
    with tempfile.TemporaryDirectory(prefix="bench") as logs:
        processes.run([*command, "--out", run.name], Path(logs), _environment())
    return run


def _training_counts(run_folder: Path, stretch: float) -> Sample:
    run = read_run(run_folder)
    first = run.trials[0]
    config, arrays = first.settings()["config"], open_checkpoint(first.checkpoint()).read_learned().arrays
    counts = {
        "env_steps": run.total_env_steps,
        "updates": sum(trial.ledger.counts.gradient_updates for trial in run.trials),
        "minibatch": config.get("minibatch_size") or config["train_batch_size"],
        "parameters": sum(array.size for name, array in arrays.items() if name.endswith("/exp_avg")),
        "exploits": len(run.exploits),
        "exploit_seconds": sum(trial.ledger.seconds_by_phase.get("exploits", 0) for trial in run.trials),
    }
    if len(run.trials) > 1:
        return counts
    rows = first.metrics()
    curve = [(row["time_total_s"] * stretch, row["timesteps_total"], row["gradient_updates"]) for row in rows]
    return counts | {"curve": curve, "stretch": stretch}


class _WallClock:
    """`time_total_s` stands still while a trial waits for the driver. A peer's clock never does."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._readings: list[tuple[float, float]] = []

    def glance(self) -> None:
        for path in sorted(self._run_folder.glob(f"{layout.TRIALS}/*/{layout.LEDGER}"))[:1]:
            with path.open() as file:
                written, ledger = os.fstat(file.fileno()).st_mtime, json.load(file)
            if ledger["status"] == "running" and ledger["train_seconds"]:
                self._readings.append((written, ledger["train_seconds"]))

    @property
    def stretch(self) -> float:
        """Wall time over training time, between the first and the last ledger that was seen."""
        if len(set(self._readings)) < 2:
            return 1.0
        (wall, trained), (last_wall, last_trained) = self._readings[0], self._readings[-1]
        return max(1.0, (last_wall - wall) / (last_trained - trained))
