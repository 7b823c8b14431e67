"""The Algorithm's own `training_step`, which is broken off where it asks for steps that it may not have."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ray.rllib.utils.replay_buffers.base import ReplayBufferInterface

from rlrun.notices import RunFailure
from rlrun.policy.episodes import to_episodes
from rlrun.rollout.fragment import Ending, Rows, join_rows
from rlrun.rollout.lanes import Columns
from rlrun.runs.records import State
from rlrun.training.cycles.cycle import Cycle, Step
from rlrun.training.own_loop.aside import Abandoned, Aside
from rlrun.training.own_loop.learner import AlgorithmLearner
from rlrun.training.own_loop.rllib_algorithm import set_iteration
from rlrun.training.packing import pack, unpack

KEPT_ELSEWHERE = ["env_runner", "eval_env_runner", "learner_group"]


@dataclass(kw_only=True)
class OwnLoopCycle(Cycle):
    def __post_init__(self) -> None:
        (learner,) = self.learners.values()
        assert isinstance(learner, AlgorithmLearner)
        self._learner, self._algorithm, self._aside = learner, learner.algorithm, Aside()
        self._last_seen: dict[int, Columns] = {}
        runner = self._algorithm.env_runner
        runner.weights_changed = self.sampler.weights_changed
        self._outside_training_step, runner.take_episodes = runner.take_episodes, self._take_episodes
        self._apply_gradients, learner.rllib.apply_gradients = learner.rllib.apply_gradients, self._update
        for buffer in self._buffers().values():
            # RLlib leaves their random streams unseeded.
            buffer.rng = self.rng

    def training_step(self) -> Step:
        self.pace.enter("learning")
        set_iteration(self._algorithm, self.pace.counts.iterations)
        try:
            yield from self._aside.run(self._algorithm.training_step)
        except Abandoned:
            return not self.pace.stop_reason
        finally:
            self._learner.note_training_step(self.pace.counts.env_steps)
        if self.pace.slice_is_over:
            yield
        return True

    def _take_episodes(self, steps: int | None) -> list[Any]:
        if not self._aside.is_inside:
            return self._outside_training_step(steps)
        return self._aside.wait_for(self._round(steps))

    def _round(self, steps: int | None) -> Generator[None, None, list[Any]]:
        """A round that falls short is kept, to be filled up after a resume."""
        if steps is not None and steps < 1:
            raise RunFailure(f"Your Algorithm asked for {steps} steps.")
        usual, size = self.cadence, steps or self.cadence.round_steps
        self.cadence = replace(usual, round_steps=size)
        yield from self.gather()
        self.cadence = usual
        if self.steps_gathered < size:
            raise Abandoned
        self.steps_gathered, policy = 0, self._learner.policy
        rows = self._joined_up(join_rows(self.pending.pop(policy.name)))
        if "action_dist_inputs" in rows.columns:
            rows = replace(rows, columns=policy.with_logp(rows.columns))
        episodes = to_episodes(rows, policy)
        if not getattr(policy.module, "learns_from_stored_states", True):
            # DreamerV3's are far larger than most observations, and would fill its replay buffer.
            for episode in episodes:
                del episode.extra_model_outputs["state_out"]
        return episodes

    def _joined_up(self, rows: Rows) -> Rows:
        """RLlib wants a chunk to begin with the observation that the last ended on, but filters move."""
        columns, first = {name: column.copy() for name, column in rows.columns.items()}, 0
        names = self._learner.policy.observations.group.names
        for index, segment in enumerate(rows.segments):
            for name, observation in self._last_seen.pop(segment.lane, {}).items():
                columns[name][first] = observation
            if segment.ending == Ending.CUT:
                self._last_seen[segment.lane] = {name: rows.finals[name][index].copy() for name in names}
            first += segment.length
        return replace(rows, columns=columns)

    def _update(self, gradients: Any) -> None:
        self._apply_gradients(gradients)
        self.pace.counts.gradient_updates += 1
        if self._aside.is_inside and self.pace.slice_is_over:
            self._aside.wait_for(_pause())

    def _buffers(self) -> dict[str, Any]:
        found = vars(self._algorithm).items()
        return {name: value for name, value in found if isinstance(value, ReplayBufferInterface)}

    def state(self) -> State:
        state = super().state()
        parts = {f"replay/{name}": buffer.get_state() for name, buffer in self._buffers().items()}
        parts["algorithm"] = self._algorithm.get_state(not_components=KEPT_ELSEWHERE)
        parts["last_seen"] = self._last_seen
        state.arrays.update({name: np.frombuffer(pack(part), np.uint8) for name, part in parts.items()})
        return state

    def load(self, state: State) -> None:
        super().load(state)
        self._last_seen = unpack(state.arrays["last_seen"].data)
        self._algorithm.set_state(unpack(state.arrays["algorithm"].data))
        for name, buffer in self._buffers().items():
            buffer.set_state(unpack(state.arrays[f"replay/{name}"].data))


def _pause() -> Generator[None, None, None]:
    yield
