"""Sample a little, then learn from draws out of all that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.rollout.fragment import Fragment, prefixed, under
from rlrun.rollout.lanes import Columns
from rlrun.runs.records import State
from rlrun.training.cycles.cycle import LOG_EVERY, Cycle, Step
from rlrun.training.learner import PolicyLearner
from rlrun.training.replay import ReplayBuffer


@dataclass(kw_only=True)
class ReplayCycle(Cycle):
    buffers: dict[str, ReplayBuffer] = field(init=False)
    updates_due: int = 0

    def __post_init__(self) -> None:
        self.buffers = {
            name: ReplayBuffer(
                learner.policy.config["replay_buffer_config"], stride=_sequence_length(learner)
            )
            for name, learner in self.learners.items()
        }
        self._updates = 0

    @property
    def is_mid_step(self) -> bool:
        return self.steps_gathered > 0 or self.updates_due > 0

    def store(self, fragments: Sequence[Fragment]) -> None:
        for fragment in fragments:
            for policy, rows in fragment.items():
                self.buffers[policy].add(rows)

    def training_step(self) -> Step:
        pace, cadence = self.pace, self.cadence
        if not self.updates_due:
            yield from self.gather()
            if self.steps_gathered < cadence.training_step_steps:
                return not pace.stop_reason
            self.steps_gathered = 0
            self.updates_due = cadence.repeats if self.sampler.steps >= cadence.learning_starts else 0
        pace.enter("learning")
        while self.updates_due:
            for name, learner in self.learners.items():
                if self.buffers[name].has_steps():
                    self._learn(learner, self.buffers[name])
            self.updates_due -= 1
            self._updates += 1
            self.sampler.weights_changed()
            if pace.slice_is_over:
                yield
                if pace.stop_reason and self.updates_due:
                    return False
        return True

    def _learn(self, learner: PolicyLearner, buffer: ReplayBuffer) -> None:
        config = learner.policy.config
        places, batch = replay_batch(learner, buffer, self.rng)
        learner.begin(self.pace.counts.env_steps)
        learner.update(batch, log=self._updates % LOG_EVERY == 0)
        learner.end(config["train_batch_size"])
        self.pace.counts.gradient_updates += 1
        if config["replay_buffer_config"]["prioritized"]:
            errors = learner.td_errors
            if "loss_mask" in batch:
                # R2D2's mix: long sequences would flatten a plain mean.
                errors = errors * batch["loss_mask"]
                errors = 0.9 * errors.max(axis=1) + 0.1 * errors.sum(axis=1) / batch["loss_mask"].sum(axis=1)
            buffer.set_priorities(places, errors)

    def state(self) -> State:
        state = super().state()
        state.values.update(updates_due=self.updates_due, replay={})
        for name, buffer in self.buffers.items():
            stored = buffer.state()
            state.values["replay"][name] = stored.values
            state.arrays.update(prefixed(f"replay/{name}/", stored.arrays))
        return state

    def load(self, state: State) -> None:
        super().load(state)
        self.updates_due = state.values["updates_due"]
        for name, buffer in self.buffers.items():
            buffer.load(
                State(values=state.values["replay"][name], arrays=under(f"replay/{name}/", state.arrays))
            )


def _sequence_length(learner: PolicyLearner) -> int:
    return learner.policy.module.model_config["max_seq_len"] if learner.policy.recurrent else 1


def replay_batch(
    learner: PolicyLearner, buffer: ReplayBuffer, rng: np.random.Generator
) -> tuple[Any, Columns]:
    """The places drawn, and the batch made from them."""
    config, recurrent = learner.policy.config, learner.policy.recurrent
    count, n_step = config["train_batch_size"], config["n_step"]
    if recurrent:
        count = max(1, count // (config["burn_in"] + _sequence_length(learner)))
    places, weights = buffer.draw(count, rng)
    if not isinstance(n_step, int):
        n_step = rng.integers(n_step[0], n_step[1] + 1, size=(count, 1) if recurrent else count)
    if not recurrent:
        return places, {
            **buffer.transitions(places, n_step=n_step, gamma=config["gamma"]),
            "weights": weights,
        }
    steps, mask = buffer.sequences(places, burn_in=config["burn_in"])
    batch = buffer.transitions(steps, n_step=n_step, gamma=config["gamma"])
    # At an episode's start the stored state is the true one, and the target needs it to see the first step.
    mid_episode = buffer.links["step"][steps[:, 0]] > 0
    for name in [name for name in batch if "state_in" in name]:
        batch[name] = batch[name][:, 0].copy()
        if config["zero_init_states"]:
            batch[name][mid_episode] = 0.0
    return places, {**batch, "loss_mask": mask, "weights": weights[:, None]}
