"""Every private name of Tune that rlrun uses: for its loop, its PBT and users' Trainables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.air.execution import FixedResourceManager, PlacementGroupResourceManager
from ray.exceptions import RayActorError, RayTaskError
from ray.train._internal.session import _TrainingResult
from ray.train._internal.storage import StorageContext
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment.trial import Trial, _TrialInfo
from ray.tune.result import TRIAL_INFO
from ray.tune.schedulers import FIFOScheduler, PopulationBasedTraining
from ray.tune.schedulers.pbt import _PBTTrialState
from ray.tune.search import SearchAlgorithm

_COUNTERS = ("_iteration", "_time_total", "_timesteps_total", "_episodes_total")


@dataclass(frozen=True)
class Event:
    """A trial's process is ready (neither field set), has a result, or has died."""

    trial: Trial
    result: Any = None
    death: Exception | None = None


class TuneLoop(TuneController):
    """Tune's controller, which places trials and keeps their processes, turned one event at a time.

    A trial takes a step only when `proceed` says so. The run folder has all that a resume needs, so Tune
    keeps no snapshot.
    """

    def __init__(self, trainable: type, scratch: Path, *, placement_groups: bool) -> None:
        self._events: list[Event] = []
        self._spoilt: set[Trial] = set()
        self._trainable = trainable.__name__
        tune.register_trainable(self._trainable, trainable)
        super().__init__(
            search_alg=SearchAlgorithm(),
            scheduler=_Waiting(),
            storage=local_storage(scratch),
            reuse_actors=True,
            resource_manager_factory=PlacementGroupResourceManager
            if placement_groups
            else FixedResourceManager,
        )
        self.update_max_pending_trials(2**31)
        task_failed = self._actor_manager._actor_task_failed

        def any_failure(tracked_actor_task: Any, exception: Exception) -> None:
            # Tune gives up the whole experiment on other errors, such as a kill for lack of memory.
            known = isinstance(exception, RayActorError | RayTaskError)
            task_failed(tracked_actor_task, exception if known else RayActorError(error_msg=str(exception)))

        self._actor_manager._actor_task_failed = any_failure

    def launch(self, name: str, config: Mapping[str, Any], resources: Mapping[str, float]) -> Trial:
        trial = Trial(
            self._trainable,
            config=dict(config),
            trial_id=name,
            storage=self._storage,
            placement_group_factory=tune.PlacementGroupFactory([dict(resources)]),
            trial_name_creator=lambda _: name,
            trial_dirname_creator=lambda _: name,
        )
        self.add_trial(trial)
        return trial

    def next_events(self) -> list[Event]:
        """Waits a tenth of a second at most."""
        self.step()
        events = list(self._events)
        self._events.clear()
        return events

    def actor(self, trial: Trial) -> Any:
        return trial.temporary_state.ray_actor

    def proceed(self, trial: Trial) -> None:
        super()._schedule_trial_train(trial)

    def finish(self, trial: Trial, *, reuse_process: bool) -> None:
        self._spoilt = set() if reuse_process else {trial}
        self.stop_trial(trial)
        self._trials.remove(trial)
        self._trials_to_cache.clear()

    def close(self) -> None:
        self._actor_manager.cleanup()

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        pass

    def _maybe_update_trial_queue(self) -> None:
        pass

    def _schedule_trial_train(self, trial: Trial) -> None:
        self._events.append(Event(trial))

    def _on_training_result(self, trial: Trial, result: dict[str, Any]) -> None:
        # Taken out, as Tune would keep it, checkpoints and all, as the trial's last result.
        self._events.append(Event(trial, result=result.pop("slice")))
        # It also keeps the reference to every result until the trial ends, and with that the result itself.
        self._actor_manager.clear_actor_task_futures(self._trial_to_actor[trial])
        super()._on_training_result(trial, result)

    def _maybe_cache_trial_actor(self, trial: Trial) -> bool:
        return trial not in self._spoilt and super()._maybe_cache_trial_actor(trial)

    def _trial_task_failure(self, trial: Trial, exception: Exception) -> None:
        self._events.append(Event(trial, death=exception))
        super()._trial_task_failure(trial, exception)


class _Waiting(FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        return None


@dataclass(eq=False)
class Member:
    """As much of a trial as Tune's schedulers look at."""

    trial_id: str
    config: Mapping[str, Any] | None = None
    experiment_tag: str = ""

    def is_finished(self) -> bool:
        return False


class Pbt(PopulationBasedTraining):
    """Tune's ranking and mutation, without its exploit, which rebuilds the trial."""

    def quantiles(self, scores: Iterable[tuple[str, float]]) -> tuple[list[str], list[str]]:
        """The members to replace, and those to copy from."""
        self._trial_state = {}
        for name, score in scores:
            member = Member(name)
            state = self._trial_state[member] = _PBTTrialState(member)
            self._save_trial_state(state, 0, {self._metric: score}, member)
        lower, upper = self._quantiles()
        return [member.trial_id for member in lower], [member.trial_id for member in upper]

    def mutated(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return self._get_new_config(None, Member("donor", values))[0]


def local_storage(scratch: Path, trial_name: str | None = None) -> StorageContext:
    """Without one, Tune writes to ~/ray_results."""
    return StorageContext(storage_path=scratch, experiment_dir_name=scratch.name, trial_dir_name=trial_name)


def build(trainable: type, config: dict[str, Any], name: str, storage: StorageContext) -> Any:
    trial = Trial("user", trial_id=name, storage=storage, trial_name_creator=lambda _: name, stub=True)
    return trainable(config=config | {TRIAL_INFO: _TrialInfo(trial)}, storage=storage)


def train(trainable: tune.Trainable) -> dict[str, Any]:
    """One step. An error's traceback starts in the user's code."""
    try:
        return trainable.train()
    except Exception as error:
        frames = error.__traceback__
        while (
            frames and frames.tb_next and frames.tb_frame.f_globals["__name__"].startswith(("ray.", "rlrun."))
        ):
            frames = frames.tb_next
        raise error.with_traceback(frames) from error.__cause__


def counters(trainable: tune.Trainable) -> dict[str, Any]:
    return {name.lstrip("_"): getattr(trainable, name) for name in _COUNTERS}


def set_counters(trainable: tune.Trainable, values: Mapping[str, Any]) -> None:
    for name in _COUNTERS:
        setattr(trainable, name, values[name.lstrip("_")])


def hand_checkpoint(function: tune.Trainable, folder: Path) -> None:
    """What `tune.get_checkpoint()` will return in a function Trainable."""
    function.load_checkpoint(_TrainingResult(checkpoint=tune.Checkpoint.from_directory(folder), metrics={}))
