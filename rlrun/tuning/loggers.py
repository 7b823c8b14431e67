"""Tune's logger callbacks (MLflow, Weights & Biases), told of each iteration and not of each slice."""

from collections.abc import Callable, Iterable
from typing import Any

from rlrun.experiment.records import Experiments
from rlrun.import_paths import load_object
from rlrun.notices import Notice, UserError, failure_text
from rlrun.runs.files import Row


class Loggers:
    """One that fails later is dropped with a warning: the run folder has the same results."""

    def __init__(self, experiments: Experiments, notify: Callable[[Notice], None]) -> None:
        self._notify = notify
        self._trials: dict[str, Any] = {}
        self._callbacks = {
            experiment.name: {
                path: _set_up(path, dict(keywords), experiments, len(experiment.trials))
                for path, keywords in experiment.loggers.items()
            }
            for experiment in experiments.experiments
        }

    def started(self, experiment: str, trial: Any) -> None:
        if self._callbacks[experiment]:
            self._trials[trial.trial_id] = trial
        self._call(experiment, "on_trial_start", trial=trial)

    def reported(self, experiment: str, trial: Any, rows: Iterable[Row]) -> None:
        for row in rows if self._callbacks[experiment] else ():
            result = {name: value for name, value in row.items() if value is not None}
            result |= {
                name: int(result[name])
                for name in ("training_iteration", "timesteps_total")
                if name in result
            }
            self._call(experiment, "on_trial_result", trial=trial, result=result)

    def ended(self, experiment: str, trial: Any, *, failed: bool) -> None:
        if self._trials.get(trial.trial_id) is trial:
            self._call(experiment, "on_trial_error" if failed else "on_trial_complete", trial=trial)

    def close(self) -> None:
        for experiment in self._callbacks:
            self._call(experiment, "on_experiment_end")

    def _call(self, experiment: str, hook: str, **arguments: Any) -> None:
        callbacks = self._callbacks[experiment]
        for path, callback in list(callbacks.items()):
            try:
                getattr(callback, hook)(iteration=0, trials=list(self._trials.values()), **arguments)
            except Exception as error:
                del callbacks[path]
                message = f"{path} failed, and the run goes on without it.\n{failure_text(error)}"
                self._notify(Notice(level="warning", code="logger", message=message))


def _set_up(path: str, keywords: dict[str, Any], experiments: Experiments, trials: int) -> Any:
    from ray import tune

    try:
        callback = load_object(path, experiments.search_path)(**keywords)
        if not isinstance(callback, tune.Callback):
            raise UserError("It is no ray.tune.Callback.")
        callback.setup(stop=None, num_samples=trials, total_num_samples=trials)
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        raise UserError(f"The logger {path} cannot be set up.\n{reason}") from None
    return callback
