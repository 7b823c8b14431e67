"""Trains experiments, and goes on with runs that were stopped."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rlrun.api.planning import plan_of
from rlrun.budget.plan import Plan
from rlrun.budget.resources import Machine
from rlrun.experiment.load import load_experiments
from rlrun.experiment.records import Experiments
from rlrun.notices import Notice, UserError
from rlrun.runs.checkpoints import find_trial
from rlrun.runs.going_on import check_only_limits_changed, check_same_experiment
from rlrun.runs.reading import Run, is_run, read_run
from rlrun.runs.run_writer import claimed
from rlrun.tuning.launch import launch
from rlrun.tuning.signals import StopRequest, stop_requests
from rlrun.tuning.watcher import Watcher

__all__ = ["Interrupted", "Outcome", "Watcher", "resume", "train"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    run: Run
    """The run folder as it now stands. A trial that failed has its error in its ledger."""
    plan: Plan
    notices: tuple[Notice, ...]
    """The plan's, then those that came up in training."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which `resume` can take up."""

    def __init__(self, outcome: Outcome, signal: int) -> None:
        super().__init__(f"Signal {signal} stopped the run in {outcome.run.path}.")
        self.outcome, self.signal = outcome, signal


def train(
    experiment: str | Path | Mapping[str, Any] | Experiments,
    *,
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
    resume: bool = False,
    trial: str | int | None = None,
    address: str | None = None,
    watcher: Watcher | None = None,
) -> Outcome:
    """Trains an experiment file, or the same settings as a mapping, into the run folder `out`.

    With `resume`, a run of the same experiment that is already in `out` goes on. `trial` picks one planned
    trial, by id or index. `address` names a Ray cluster, and defaults to RAY_ADDRESS.
    Raises UserError before anything is spent, RunFailure if the folder cannot be written, and Interrupted.
    """
    with stop_requests() as request:
        experiments = _loaded(experiment, overrides)
        only_trial = None if trial is None else _one_trial(experiments, str(trial))
        if resume and out is None:
            raise UserError("--resume needs --out, to name the folder that the run is in, or is to be in.")
        parent = Path(experiments.storage_path or "runs").expanduser() / experiments.name
        with claimed(None if out is None else Path(out).expanduser(), parent=parent) as folder:
            seed = secrets.randbelow(2**31)
            if is_run(folder):
                run = read_run(folder)
                if not resume:
                    raise UserError(
                        f"{folder} already holds a run. Add --resume to go on, or give a new --out."
                    )
                check_same_experiment(run, experiments, only_trial)
                drawn = (
                    settings["drawn_seed"] for settings in run.resolved.values() if "drawn_seed" in settings
                )
                seed = next(drawn, seed)
            return _run(folder, experiments.with_seed(seed), only_trial, address, watcher, request)


def resume(
    run: str | Path,
    *,
    overrides: Sequence[str] = (),
    address: str | None = None,
    watcher: Watcher | None = None,
) -> Outcome:
    """Spends what is left of a run's budget. `overrides` such as `stop.timesteps_total=2e6` can raise it."""
    folder = Path(run).expanduser()
    with stop_requests() as request:
        if not is_run(folder):
            parts = read_run(folder).trials
            raise UserError(f"{folder} is no run itself. Name the run inside: {parts[0].path.parent.parent}")
        with claimed(folder, parent=folder.parent):
            saved = read_run(folder)
            experiments = load_experiments(
                None, inline=dict(saved.resolved), search_path=saved.search_path, overrides=overrides
            )
            check_only_limits_changed(saved, experiments)
            return _run(folder, experiments, saved.only_trial, address, watcher, request)


class _Listener(Watcher):
    """Keeps the plan and the notices, and passes everything on; each notice only once."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.plan: Plan | None = None
        self.notices: dict[Notice, None] = {}
        for name in ("started", "progressed", "exploited", "stopping", "ticked"):
            setattr(self, name, getattr(watcher, name))

    def planned(self, plan: Plan) -> None:
        self.plan, self.notices = plan, dict.fromkeys(plan.notices)
        self._watcher.planned(plan)

    def noticed(self, notice: Notice) -> None:
        if notice not in self.notices:
            self.notices[notice] = None
            self._watcher.noticed(notice)


def _run(
    folder: Path,
    experiments: Experiments,
    only_trial: str | None,
    address: str | None,
    watcher: Watcher | None,
    request: StopRequest,
) -> Outcome:
    def make_plan(machine: Machine | None) -> Plan:
        return plan_of(experiments, **(asdict(machine) if machine else {}))

    listener = _Listener(watcher or Watcher())
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    try:
        launch(
            folder,
            experiments,
            make_plan=make_plan,
            only_trial=only_trial,
            address=None if address == "local" else address,
            watcher=listener,
            request=request,
        )
    except KeyboardInterrupt:
        if request.signal is None or not is_run(folder) or listener.plan is None:
            raise
    assert listener.plan is not None
    outcome = Outcome(run=read_run(folder, ended=True), plan=listener.plan, notices=tuple(listener.notices))
    if request.signal is not None and outcome.run.status == "interrupted":
        raise Interrupted(outcome, request.signal)
    return outcome


def _loaded(
    experiment: str | Path | Mapping[str, Any] | Experiments, overrides: Sequence[str]
) -> Experiments:
    if isinstance(experiment, Experiments):
        if overrides:
            raise ValueError("Give overrides when the experiments are loaded.")
        return experiment
    if isinstance(experiment, Mapping):
        return load_experiments(None, inline=dict(experiment), overrides=overrides)
    return load_experiments(Path(experiment), overrides=overrides)


def _one_trial(experiments: Experiments, wanted: str) -> str:
    name = find_trial(dict(enumerate(trial.id for trial in experiments.trials)), wanted)
    for experiment in experiments.experiments:
        if experiment.scheduler and any(trial.id == name for trial in experiment.trials):
            raise UserError(
                f"--trial cannot run {name} alone: the {experiment.scheduler.type} scheduler compares it "
                "with the others.\nRun the whole experiment in one job."
            )
    return name
