"""Runs a user's own Trainable as `training.session.Session` runs an algorithm. Stops fall between steps."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rlrun.import_paths import imported_files
from rlrun.notices import Notice, RunFailure, failure_text
from rlrun.runs.records import Checkpoint, Counts, Report, State
from rlrun.runs.trial_writer import OTHER_COUNTS, STEP_COUNTS
from rlrun.tuning.messages import Start
from rlrun.tuning.step_counter import StepCounter
from rlrun.tuning.user_trainable import UserTrainable


class UserSession:
    def __init__(self, target: Any, start: Start, scratch: Path) -> None:
        self._trial, self._cap, self._required = start.trial, start.step_cap, start.required_keys
        self._trainable = UserTrainable(target, start.trial, scratch)
        if start.is_member and not self._saves_on_request():
            self._trainable.close()
            raise RunFailure(
                f"PBT copies a member through save_checkpoint and load_checkpoint, which {self._trial.run} "
                "lacks. Write it as a tune.Trainable class that has them."
            )
        self._counts, self._counter = Counts(), StepCounter()
        self._result: dict[str, Any] = {}
        self._hold: tuple[str, float] | None = None
        self._stop: str | None = None
        self._reserved: int | None = None
        self._notices: list[Notice] = []
        self._saved_at, self._saved_iteration = time.monotonic(), -1
        if checkpoint := start.resume_from:
            own = checkpoint.own.values
            self._counts, self._counter = replace(checkpoint.counts), StepCounter(**own["step_counter"])
            self._result, self._stop = own["result"], "done" if own["done"] else None
            self._saved_iteration = self._counts.iterations
            self._trainable.set_counters(own["counters"])
            self._trainable.load(checkpoint.learned.arrays)
            self._counter.possible += [self._counter.value, 0]  # Its checkpoint may leave the counter out.

    @property
    def unknown(self) -> tuple[str, ...]:
        known = {"episodes"} & {key.removesuffix("_total") for key in self._result}
        names = OTHER_COUNTS + (("agent_steps",) if self._trial.env_steps_key else STEP_COUNTS)
        return tuple(name for name in names if name not in known)

    def advance(self, seconds: float) -> Report:
        rows: list[dict[str, Any]] = []
        checkpoints: list[Checkpoint] = []
        before, deadline = self._counts.env_steps, time.monotonic() + seconds
        stopped_by, error = self._stopped_by(), None
        try:
            while self._reserved is not None and not stopped_by and not self._is_held():
                wants_checkpoint = self._step(rows)
                stopped_by = self._stopped_by()
                if wants_checkpoint or self._checkpoint_is_due():
                    checkpoints.append(self._checkpoint())
                next_total = self._counts.env_steps + self._counter.largest_increase
                if checkpoints or time.monotonic() >= deadline or next_total > self._reserved:
                    break
            if stopped_by and self._saves_on_request() and self._saved_iteration != self._counts.iterations:
                checkpoints.append(self._checkpoint())
        except Exception as failure:
            stopped_by, error = None, failure_text(failure)
        steps = self._counts.env_steps
        self._reserved = steps + 2 * max(steps - before, self._counter.largest_increase)
        if stopped_by or error:
            self._reserved = steps
        elif self._cap is not None:
            self._reserved = max(steps, min(self._reserved, self._cap))
        notices, self._notices = self._notices, []
        first_folder = self._trial.search_path[:1] if checkpoints or stopped_by else ()
        return Report(
            counts=replace(self._counts),
            reserved_env_steps=self._reserved,
            train_seconds=self._result.get("time_total_s", 0.0),
            episode_return_mean=self._result.get("episode_reward_mean"),
            iterations=rows,
            checkpoints=checkpoints,
            notices=notices,
            source_files=[name for folder in first_folder for name in imported_files(folder)],
            held=self._progress() if not stopped_by and not error and self._is_held() else None,
            stopped_by=stopped_by,
            error=error,
        )

    def request_stop(self, reason: str) -> None:
        self._stop = self._stop or reason

    def hold_at(self, key: str, value: float | None) -> None:
        self._hold = None if value is None else (key, value)

    def learned_state(self) -> State:
        values = {"trial": self._trial.as_data(), "step_counter": self._counter.value}
        return State(values=values, arrays=self._trainable.save())

    def exploit(self, learned: State | None, config: Mapping[str, Any]) -> None:
        self._trial = self._trial.with_config(config)
        donor_value = learned.values["step_counter"] if learned else self._counter.value
        with self._counter.following(self._trainable, donor_value=donor_value):
            if learned:
                self._trainable.load(learned.arrays)
            if not self._trainable.reconfigure(self._trial):
                files = (learned or self.learned_state()).arrays
                self._trainable.rebuild(self._trial)
                self._trainable.load(files)
                message = (
                    f"{self._trial.run} is built anew at every exploit, because it has no reset_config that "
                    "returns True.\nSo setup() runs again, and what save_checkpoint leaves out is lost."
                )
                self._notices.append(Notice(level="warning", code="rebuilt", message=message))
        self._saved_iteration = -1

    def written_files(self) -> dict[str, Any]:
        return self._trainable.written_files()

    def close(self) -> None:
        self._trainable.close()

    def _step(self, rows: list[dict[str, Any]]) -> bool:
        result, done, wants_checkpoint = self._trainable.step()
        self._stop = "done" if done else self._stop
        if result is None:
            return False
        key = self._trial.env_steps_key
        if not self._result:
            self._check_keys(result, [*self._trial.stop, *self._required, *filter(None, [key])])
        self._result = result
        self._counts.iterations += 1
        self._counts.episodes = int(result.get("episodes_total") or self._counts.episodes)
        if key and result.get(key) is not None:
            self._counts.env_steps += self._counter.advance_to(result[key])
        rows.append(self._progress())
        return wants_checkpoint and self._trainable.can_save

    def _check_keys(self, result: Mapping[str, Any], needed: list[str]) -> None:
        known = {*result, "timesteps_total"} if self._trial.env_steps_key else set(result)
        if missing := [key for key in needed if key not in known]:
            raise RunFailure(
                f"The first result of {self._trial.run} has no number named {', '.join(missing)}, which the "
                f"experiment's stops, scheduler or env_steps_key need.\nIt has: {', '.join(sorted(result))}."
            )

    def _progress(self) -> dict[str, Any]:
        """The last result, with the steps as the ledger has them: an exploit may have moved the user's."""
        own = {"training_iteration": self._counts.iterations}
        if key := self._trial.env_steps_key:
            own |= {key: self._counts.env_steps, "timesteps_total": self._counts.env_steps}
        return self._result | own

    def _stopped_by(self) -> str | None:
        progress = self._progress()
        for key, limit in self._trial.stop.items():
            if progress.get(key) is not None and progress[key] >= limit:
                return key
        if (
            self._cap is not None
            and self._counts.env_steps + max(1, self._counter.largest_increase) > self._cap
        ):
            return "max_total_timesteps"
        return self._stop

    def _is_held(self) -> bool:
        return self._hold is not None and (self._progress().get(self._hold[0]) or 0) >= self._hold[1]

    def _saves_on_request(self) -> bool:
        return self._trainable.can_save and not self._trainable.is_function

    def _checkpoint_is_due(self) -> bool:
        every, seconds = self._trial.checkpoint_frequency, self._trial.checkpoint_seconds
        by_count = every and self._counts.iterations % every == 0
        return self._saves_on_request() and bool(by_count or 0 < seconds <= time.monotonic() - self._saved_at)

    def _checkpoint(self) -> Checkpoint:
        own = {
            "counters": self._trainable.counters(),
            "step_counter": asdict(self._counter),
            "result": self._result,
            "done": self._stop == "done",
        }
        checkpoint = Checkpoint(
            counts=replace(self._counts), learned=self.learned_state(), own=State(values=own)
        )
        self._saved_at, self._saved_iteration = time.monotonic(), self._counts.iterations
        return checkpoint
