"""From a claimed run folder to trials that have ended: Ray, the plan's record, Tune."""

import shlex
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rlrun.budget.cadence import CYCLES
from rlrun.budget.plan import Plan
from rlrun.budget.resources import Machine
from rlrun.experiment.records import Experiments
from rlrun.import_paths import fast_imports
from rlrun.notices import RunFailure
from rlrun.runs import layout
from rlrun.runs.reading import Run, is_run, read_run
from rlrun.runs.run_writer import write_run
from rlrun.runs.winner_file import write_winners
from rlrun.tuning.local_ray import TRAINING_MODULES, environment, local_ray
from rlrun.tuning.loggers import Loggers
from rlrun.tuning.placement import Placement
from rlrun.tuning.signals import StopRequest
from rlrun.tuning.watcher import Watcher

_TUNE_SETTINGS = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # Relative paths in a config mean what they do for the user.
    "TUNE_RESULT_BUFFER_LENGTH": "1",  # A buffered trial would go on before its report is recorded.
}


def launch(
    folder: Path,
    experiments: Experiments,
    *,
    make_plan: Callable[[Machine | None], Plan],
    only_trial: str | None,
    address: str | None,
    watcher: Watcher,
    request: StopRequest,
) -> None:
    """Runs what is left to do. `make_plan` is given the cluster, or None for this machine."""
    try:
        with ExitStack() as stack:
            placement: Placement
            if address is None:
                experiments.require_installed()  # A cluster's nodes may have what this machine lacks.
                placement = Placement(plan := make_plan(None))
            else:
                from rlrun.tuning.cluster import Cluster, cluster_machine, joined

                stack.enter_context(joined(address, experiments, folder / layout.LOG))
                placement = Cluster(plan := make_plan(cluster_machine()))
            watcher.planned(plan)
            loggers = Loggers(experiments, watcher.noticed)
            stack.callback(loggers.close)
            write_run(folder, plan, only_trial=only_trial)
            run = read_run(folder)
            if run.status != "finished":
                watcher.started(run)
                _run_trials(plan, run, placement, loggers, watcher, request)
            write_winners(read_run(folder))
    except (ConnectionError, TimeoutError) as error:
        raise RunFailure(f"Ray failed: {error}\n{_way_on(folder)}") from error
    except OSError as error:
        raise RunFailure(f"Cannot write the run in {folder}: {error}\n{_way_on(folder)}") from error


def resume_command(folder: Path) -> str:
    return f"rlrun resume {shlex.quote(str(folder))}"


def _run_trials(
    plan: Plan, run: Run, placement: Placement, loggers: Loggers, watcher: Watcher, request: StopRequest
) -> None:
    if request.signal is not None:
        return
    uses_rllib = any(record.run in CYCLES for record in run.trials)
    preload = TRAINING_MODULES if uses_rllib else TRAINING_MODULES[:1]
    machine, log_file = plan.machine, run.path / layout.LOG
    with (
        environment(_TUNE_SETTINGS),
        local_ray(cpus=machine.cpus, gpus=machine.gpus, log_file=log_file, preload=preload) as check_ray,
    ):
        if request.signal is not None:
            return
        with fast_imports():
            from rlrun.tuning.driver import Driver
            from rlrun.tuning.ray_internals import session_folder

        with tempfile.TemporaryDirectory(dir=session_folder()) as scratch:
            driver = Driver(
                plan, run, placement=placement, loggers=loggers, watcher=watcher, scratch=Path(scratch)
            )
            driver.run(request, check_ray)


def _way_on(folder: Path) -> str:
    if not is_run(folder):
        return "Nothing was started."
    return f"What was saved before is whole. Once that is put right, go on with:\n  {resume_command(folder)}"
