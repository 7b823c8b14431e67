"""Sample a batch, learn from it for some epochs, and drop it."""

import time
from dataclasses import dataclass, replace

from rlrun.rollout.fragment import join_rows
from rlrun.training import batches
from rlrun.training.cycles.cycle import Cycle, Step
from rlrun.training.learner import PolicyLearner

LONG_UPDATE_SECONDS = 2.0


@dataclass(kw_only=True)
class OnPolicyCycle(Cycle):
    learning_seconds: float = LONG_UPDATE_SECONDS

    def training_step(self) -> Step:
        yield from self.gather()
        if self.pace.stop_reason or self.pace.past_deadline:
            return False
        began = time.monotonic()
        for name, learner in self.learners.items():
            if not (yield from self._learn(name, learner)):
                return False
        self.learning_seconds, self.steps_gathered = time.monotonic() - began, 0
        self.sampler.weights_changed()
        return True

    def _learn(self, name: str, learner: PolicyLearner) -> Step:
        """Rows that do not fill a minibatch wait for more; their policy has not changed meanwhile."""
        config = learner.policy.config
        pace, cadence = (
            self.pace,
            replace(self.cadence, epochs=config["num_epochs"], minibatch_steps=config["minibatch_size"]),
        )
        count = sum(len(rows) for rows in self.pending.get(name, ()))
        if not (updates := cadence.updates_on(count)):
            return True
        # A signal cannot wait for a long update. It is undone, and made again after the resume.
        undo = (
            (self.policies.weights(), learner.state())
            if self.learning_seconds >= LONG_UPDATE_SECONDS
            else None
        )
        updates_before, size = pace.counts.gradient_updates, cadence.minibatch_steps or cadence.batch_steps
        rows = join_rows(self.pending[name])
        self.pending[name] = [rows]
        learner.begin(pace.counts.env_steps)
        minibatches = batches.on_policy_minibatches(
            learner.policy, rows, updates=updates, size=size, rng=self.rng
        )
        for number, minibatch in enumerate(minibatches, 1):
            learner.update(minibatch, log=number == updates)
            pace.counts.gradient_updates += 1
            if pace.slice_is_over:
                yield
                if pace.stop_reason and undo:
                    self.policies.load(undo[0])
                    learner.load(undo[1])
                    pace.counts.gradient_updates = updates_before
                    return False
        learner.end(count)
        del self.pending[name]
        return True
