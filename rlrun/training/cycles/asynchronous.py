"""Learn from fragments as they come in."""

from collections.abc import Iterator
from dataclasses import dataclass

from rlrun.rollout.fragment import Rows, join_rows
from rlrun.rollout.lanes import Columns
from rlrun.training import batches
from rlrun.training.cycles.cycle import LOG_EVERY, Cycle, Step
from rlrun.training.learner import PolicyLearner
from rlrun.training.pace import Work


@dataclass(kw_only=True)
class AsynchronousCycle(Cycle):
    """Workers go on sampling, with the weights that they have, while the trial learns."""

    batches_learned: int = 0

    def training_step(self) -> Step:
        pace, sampler = self.pace, self.sampler
        pace.enter("sampling")
        yield from sampler.keep_busy(self.cadence.round_steps)
        self.store((yield from sampler.next_fragments()))
        yield from sampler.keep_busy(self.cadence.round_steps)
        if pace.limit_reached():
            yield from self.wind_down()
        pace.enter("learning")
        for name, learner in self.learners.items():
            # What is left at the limit is learned from too, if it fills a minibatch.
            smallest = (pace.limit_reached() and self.cadence.minibatch_steps) or self.cadence.batch_steps
            while sum(len(rows) for rows in self.pending.get(name, ())) >= smallest:
                if pace.stop_reason or pace.past_deadline:
                    return False
                yield from self._learn(learner, self._take_batch(name))
        return True

    def wind_down(self) -> Work:
        self.store((yield from self.sampler.finish_rounds(cut_short=True)))

    def _take_batch(self, name: str) -> Rows:
        rows, size = join_rows(self.pending.pop(name)), self.cadence.batch_steps
        if len(rows) <= size:
            return rows
        self.pending[name] = [rows.between(size, len(rows))]
        return rows.between(0, size)

    def _learn(self, learner: PolicyLearner, rows: Rows) -> Work:
        counts, minibatches = self.pace.counts, list(self._minibatches(learner, rows))
        for _ in range(self.cadence.repeats):
            learner.begin(counts.env_steps)
            for minibatch in minibatches:
                learner.update(minibatch, log=self.batches_learned % (LOG_EVERY // 5) == 0)
                counts.gradient_updates += 1
                if self.pace.slice_is_over:
                    yield
            learner.end(len(rows))
        self.batches_learned += 1
        if self.batches_learned % learner.policy.config["broadcast_interval"] == 0 or len(self.learners) > 1:
            self.sampler.weights_changed()

    def _minibatches(self, learner: PolicyLearner, rows: Rows) -> Iterator[Columns]:
        """In order, as V-trace needs, and round again for each epoch."""
        size = self.cadence.minibatch_steps or len(rows)
        length = max(1, min(size, self.cadence.round_steps // self.cadence.sub_envs))
        learner.rllib.config.rollout_fragment_length = length
        twice, made = rows if len(rows) % size == 0 else join_rows([rows, rows]), {}
        for update in range(self.cadence.updates_on(len(rows))):
            start = update * size % len(rows)
            if start not in made:
                part = rows if size == len(rows) else twice.between(start, start + size)
                made[start] = batches.vtrace_batch(learner.policy, part, trajectory_length=length)
            yield made[start]
