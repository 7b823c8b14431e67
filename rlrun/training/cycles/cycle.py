"""What the ways of taking turns at sampling and learning share."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.budget.cadence import Cadence
from rlrun.policy.policy_set import PolicySet
from rlrun.rollout.fragment import Fragment, Rows, join_rows, prefixed, under
from rlrun.rollout.lanes import Columns
from rlrun.runs.records import State
from rlrun.training.learner import PolicyLearner
from rlrun.training.pace import Pace, Work
from rlrun.training.sampler import Sampler

LOG_EVERY = 50
"""Updates between two readings of the loss's metrics, where a training step is too short for one each."""

Step = Generator[None, None, bool]
"""False if it was left unfinished, to go on after a resume."""


@dataclass(kw_only=True)
class Cycle:
    cadence: Cadence
    policies: PolicySet
    learners: Mapping[str, PolicyLearner]
    sampler: Sampler
    pace: Pace
    rng: np.random.Generator
    pending: dict[str, list[Rows]] = field(default_factory=dict)
    """Sampled, and not yet learned from."""
    steps_gathered: int = 0

    def training_step(self) -> Step:
        raise NotImplementedError

    @property
    def is_mid_step(self) -> bool:
        return self.steps_gathered > 0

    def wind_down(self) -> Work:
        """Brings in whatever is still being sampled."""
        yield from ()

    def store(self, fragments: Sequence[Fragment]) -> None:
        for fragment in fragments:
            for policy, rows in fragment.items():
                self.pending.setdefault(policy, []).append(rows)

    def gather(self) -> Work:
        """Samples rounds until they fill a training step, or sampling must end."""
        pace, sampler, target = self.pace, self.sampler, self.cadence.training_step_steps
        pace.enter("sampling")
        while self.steps_gathered < target and not pace.stop_reason and not pace.limit_reached():
            before = sampler.steps
            self.store(
                (yield from sampler.round(min(self.cadence.round_steps, target - self.steps_gathered)))
            )
            self.steps_gathered += sampler.steps - before
        pace.enter("learning")

    def state(self) -> State:
        arrays: Columns = {}
        for policy, parts in self.pending.items():
            arrays |= prefixed(f"pending/{policy}/", join_rows(parts).as_arrays())
        return State(values={"steps_gathered": self.steps_gathered, "rng": _as_text(self.rng)}, arrays=arrays)

    def load(self, state: State) -> None:
        self.steps_gathered = state.values["steps_gathered"]
        _from_text(self.rng, state.values["rng"])
        for policy in self.learners:
            if arrays := under(f"pending/{policy}/", state.arrays):
                self.pending[policy] = [Rows.from_arrays({name: np.array(a) for name, a in arrays.items()})]


def _as_text(rng: np.random.Generator) -> dict[str, Any]:
    """Its numbers have 128 bits, more than most readers of JSON keep."""
    state = rng.bit_generator.state
    return {**state, "state": {key: str(value) for key, value in state["state"].items()}}


def _from_text(rng: np.random.Generator, state: Mapping[str, Any]) -> None:
    rng.bit_generator.state = {**state, "state": {key: int(value) for key, value in state["state"].items()}}
