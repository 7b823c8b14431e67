"""A user's class or function Trainable, behind the few things that rlrun asks of it."""

import copy
import inspect
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.result import RESULT_DUPLICATE
from ray.tune.trainable import FunctionTrainable, wrap_function
from ray.tune.utils import flatten_dict

from rlrun.experiment.trial import Trial
from rlrun.notices import RunFailure
from rlrun.runs.checkpoint_store import FILES, pack_files, unpack_files
from rlrun.tuning import tune_internals

_RETURNED = "_dict_checkpoint.pkl"
"""Tune's name for what `save_checkpoint` returned, so that Tune can restore from these files too."""
_NOT_METRICS = ("config", "done", "pid", "timestamp", "should_checkpoint")


class UserTrainable:
    def __init__(self, target: Any, trial: Trial, scratch: Path) -> None:
        is_class = inspect.isclass(target)
        if not (issubclass(target, tune.Trainable) if is_class else callable(target)):
            raise RunFailure(f"run: {trial.run} is no tune.Trainable, RLlib Algorithm or function.")
        self._class = target if is_class else wrap_function(target)
        self.is_function = issubclass(self._class, FunctionTrainable)
        self.can_save = self._class.save_checkpoint is not tune.Trainable.save_checkpoint
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        self._storage = tune_internals.local_storage(self._scratch, trial.id)
        self._reported: Path | None = None
        self.instance = self._build(trial)

    def step(self) -> tuple[dict[str, Any] | None, bool, bool]:
        """Its flat result (None if a function just returned), whether it is done, and whether to save."""
        result = tune_internals.train(self.instance)
        if RESULT_DUPLICATE in result:
            return None, True, False
        flat = flatten_dict({key: value for key, value in result.items() if key not in _NOT_METRICS})
        metrics = {str(key): _number(value) for key, value in flat.items() if _is_scalar(value)}
        metrics = {key: value for key, value in metrics.items() if not key.endswith("_since_restore")}
        return metrics, bool(result["done"]), bool(result.get("should_checkpoint"))

    def save(self) -> dict[str, Any]:
        """The files of its checkpoint. A function's is the one that it last reported."""
        if self.is_function:
            folder = Path(self.instance.save_checkpoint().checkpoint.path)
            if self._reported not in (None, folder):
                shutil.rmtree(self._reported)
            self._reported = folder
            return pack_files(folder, prefix=FILES)
        with self._folder() as folder:
            returned = self.instance.save_checkpoint(str(folder))
            if isinstance(returned, dict):
                (folder / _RETURNED).write_bytes(cloudpickle.dumps(returned))
            return pack_files(folder, prefix=FILES)

    def load(self, files: Mapping[str, Any]) -> None:
        if self.is_function:  # It reads them later, when it runs.
            unpack_files(files, self._scratch)
            tune_internals.hand_checkpoint(self.instance, self._scratch / FILES)
            return
        with self._folder() as folder:
            unpack_files(files, folder)
            (folder / FILES).mkdir(exist_ok=True)
            returned = folder / FILES / _RETURNED
            self.instance.load_checkpoint(
                cloudpickle.loads(returned.read_bytes()) if returned.exists() else str(folder / FILES)
            )

    def reconfigure(self, trial: Trial) -> bool:
        self.instance.config = copy.deepcopy(dict(trial.config))
        return bool(self.instance.reset_config(self.instance.config))

    def rebuild(self, trial: Trial) -> None:
        counters = self.counters()
        self.instance.stop()
        self.instance = self._build(trial)
        self.set_counters(counters)

    def counters(self) -> dict[str, Any]:
        """Those that Tune keeps for it."""
        return {name: _number(value) for name, value in tune_internals.counters(self.instance).items()}

    def set_counters(self, counters: Mapping[str, Any]) -> None:
        tune_internals.set_counters(self.instance, counters)

    def written_files(self) -> dict[str, Any]:
        return pack_files(Path(self.instance.logdir))

    def close(self) -> None:
        try:
            self.instance.stop()
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _build(self, trial: Trial) -> Any:
        return tune_internals.build(self._class, copy.deepcopy(dict(trial.config)), trial.id, self._storage)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(_number(value), Real)


def _number(value: Any) -> Any:
    """Unwraps numpy's and torch's scalars."""
    return value.item() if getattr(value, "shape", None) == () else value
