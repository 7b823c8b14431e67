"""Learn from draws out of a data set, one batch in each training step."""

from dataclasses import dataclass, field

import numpy as np

from rlrun.experiment.recordings import data_files
from rlrun.rollout.fragment import under
from rlrun.rollout.lanes import Columns
from rlrun.training.batches import values_of
from rlrun.training.cycles.cycle import Cycle, Step
from rlrun.training.offline.data_set import DataSet


@dataclass(kw_only=True)
class OfflineCycle(Cycle):
    data: DataSet = field(init=False)

    def __post_init__(self) -> None:
        (self._learner,) = self.learners.values()
        policy = self._learner.policy
        self._learns_q_values = "twin_q" in policy.config
        self._weighs_by_advantage = not self._learns_q_values and policy.config["beta"] > 0
        if self._weighs_by_advantage:
            # MARWIL's loss keeps a moving average, which a graph would freeze.
            self._learner.gradients.after = float("inf")
        files = [file for path in policy.config["input"] for file in data_files(path)]
        outcomes = self._learns_q_values or self._weighs_by_advantage
        self.data = DataSet(files, policy, outcomes=outcomes, atari=self.policies.shape.atari)

    def training_step(self) -> Step:
        pace, learner, size = self.pace, self._learner, self.cadence.batch_steps
        pace.enter("learning")
        if "bc_iters" in learner.policy.config:
            self._set_cloning_phase()
        batch = self.batch(self.rng.integers(len(self.data), size=size))
        pace.counts.trained_samples += size
        learner.begin(pace.counts.trained_samples)
        learner.update(batch, log=True)
        learner.end(size)
        pace.counts.gradient_updates += 1
        if pace.slice_is_over:
            yield
        return True

    def batch(self, rows: np.ndarray) -> Columns:
        if self._learns_q_values:
            return self.data.transitions(rows)
        if not self._weighs_by_advantage:
            return self.data.decisions(rows)
        batch, policy = self.data.transitions(rows), self._learner.policy
        next_values = values_of(policy, under("new_", batch)) * ~batch["terminateds"]
        return {**batch, "value_targets": batch["rewards"] + policy.config["gamma"] * next_values}

    def _set_cloning_phase(self) -> None:
        """CQL's loss counts its updates in the metrics, where it finds 1 each time. So move its threshold."""
        learner = self._learner
        threshold = 2 if self.pace.counts.gradient_updates < learner.policy.config["bc_iters"] else 0
        if learner.rllib.config.bc_iters != threshold:
            learner.rllib.config.bc_iters = threshold
            learner.gradients.forget()
