"""The one Trainable that Tune sees. Each of its steps is a short slice of a trial's time."""

import os
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError, RayTaskError

from rlrun.budget.cadence import CYCLES
from rlrun.import_paths import load_module, load_object
from rlrun.notices import RunFailure, failure_text
from rlrun.runs.records import Counts, Report, State
from rlrun.tuning.messages import Order, Slice, Start
from rlrun.tuning.user_session import UserSession

SLICE_SECONDS = 0.25
"""How soon a trial shows progress and hears a stop."""


class Rlrun(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # The config is there for loggers on the driver, and would come back with every result.
        self.config: dict[str, Any] = {}
        self._session: Any = None
        self._order = Order()
        self._last = _blank_report(Counts())

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def instruct(self, order: Order) -> None:
        self._order = order

    def learned_state(self) -> State | str | None:
        """None once the trial has ended; the text of the failure if the state cannot be had."""
        try:
            return None if self._session is None else self._session.learned_state()
        except Exception as error:
            return failure_text(error)

    def step(self) -> dict[str, Slice]:
        order, self._order, changed = self._order, Order(), False
        began = obeyed = time.monotonic()
        try:
            changed = self._obey(order)
            obeyed = time.monotonic()
            report = self._session.advance(SLICE_SECONDS)
        except (Exception, SystemExit) as error:
            report = replace(self._last, error=failure_text(error))
        self._last = replace(
            _blank_report(report.counts),
            train_seconds=report.train_seconds,
            episode_return_mean=report.episode_return_mean,
        )
        result = Slice(report=report, changed=changed, change_seconds=obeyed - began)
        ended = bool(report.stopped_by or report.error)
        session = self._session
        if ended:
            self.cleanup()
        if isinstance(session, UserSession):
            result = replace(result, unknown=session.unknown, logdir=session.written_files() if ended else {})
        return {"slice": result}

    def cleanup(self) -> None:
        session, self._session = self._session, None
        try:
            if session is not None:
                session.close()
        except Exception:  # The last report has all that the trial made; this goes to the log.
            traceback.print_exc()

    def _obey(self, order: Order) -> bool:
        if order.start is not None:
            if order.start.resume_from is not None:
                self._last = _blank_report(order.start.resume_from.counts)
            self._session = _open_session(order.start, Path(self.logdir))
        changed = order.changes is not None and self._change(order)
        if order.hold is not None:
            self._session.hold_at(*order.hold)
        if order.stop is not None:
            self._session.request_stop(order.stop)
        return changed

    def _change(self, order: Order) -> bool:
        learned = None
        if order.donor_state is not None:
            try:
                learned = ray.get(order.donor_state)
            except RayTaskError:
                raise
            except RayError:  # The donor's process died.
                return False
            if learned is None:
                return False
            if isinstance(learned, str):
                raise RunFailure(f"The member to copy from could not save its state.\n{learned}")
        self._session.exploit(learned and _writable(learned), dict(order.changes or {}))
        return True


def _open_session(start: Start, scratch: Path) -> Any:
    # On a cluster the search path is the working folder, into which Ray has unpacked the user's code.
    trial = replace(start.trial, search_path=tuple(map(os.path.abspath, start.trial.search_path)))
    checkpoint = start.resume_from
    if checkpoint is not None:
        checkpoint = replace(checkpoint, learned=_writable(checkpoint.learned), own=_writable(checkpoint.own))
    if trial.run not in CYCLES:
        for module in trial.imports:
            load_module(module, trial.search_path)
        target = load_object(trial.run, trial.search_path)
        if not _is_algorithm(target):
            return UserSession(target, replace(start, trial=trial, resume_from=checkpoint), scratch)

    from rlrun.training.session import Session

    return Session(
        trial,
        worker_processes=start.worker_processes,
        step_cap=start.step_cap,
        resume_from=checkpoint,
        gpu=start.gpu,
        threads=start.threads,
    )


def _is_algorithm(target: object) -> bool:
    module = sys.modules.get("ray.rllib.algorithms.algorithm")
    return module is not None and isinstance(target, type) and issubclass(target, module.Algorithm)


def _writable(state: State) -> State:
    """Ray hands over arrays as read-only views of its object store."""
    return replace(state, arrays={name: array.copy() for name, array in state.arrays.items()})


def _blank_report(counts: Counts) -> Report:
    return Report(
        counts=replace(counts),
        reserved_env_steps=counts.all_env_steps,
        train_seconds=0.0,
        episode_return_mean=None,
    )
