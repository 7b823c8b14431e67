"""The sub-envs and stepping loop of one process, which may be the trial's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch

from rlrun.budget.allowance import Allowance
from rlrun.envs.interface import EnvShape, Start
from rlrun.envs.sub_envs import open_envs
from rlrun.experiment.trial import Trial
from rlrun.import_paths import imported_files
from rlrun.notices import RunFailure, UserError, failure_text
from rlrun.policy.policy_set import PolicySet, TrainingActor
from rlrun.policy.random_streams import seed_process
from rlrun.policy.user_code import News
from rlrun.rollout.fragment import Fragment
from rlrun.rollout.lanes import Columns
from rlrun.rollout.loop import Loop, Tally
from rlrun.seeds import derive_seed, nth_seed


@dataclass(frozen=True, kw_only=True)
class Assignment:
    trial: Trial
    places: Sequence[tuple[int, int]]
    """The worker index and vector index of each sub-env."""
    first_sub_env: int
    stream: str
    """Names the seeds. It is new after a resume or a restart, so that no episode is played twice."""


@dataclass(slots=True, kw_only=True)
class Order:
    seconds: float
    most_steps: int
    allowance: Allowance | None = None
    """Begins a round; without it, the present round goes on."""
    clock: int = 0
    clock_stride: int = 1
    weights: Columns | None = None
    cut_short: bool = False
    """Ends the round where it stands."""


@dataclass(slots=True, kw_only=True)
class Outcome:
    tally: Tally
    running: list[bool]
    fragment: Fragment | None = None
    """Set when the round is over."""
    filter_news: Columns = field(default_factory=dict)
    user_news: News | None = None
    error: str | None = None


class Worker:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._apart = False

    def open(self) -> tuple[EnvShape, int]:
        """Builds the envs. Returns their shape, and how many sub-envs they have."""
        self.envs = open_envs(self._assignment.trial, self._assignment.places)
        return self.envs.shape, self.envs.count

    def open_apart(self) -> tuple[EnvShape, int, list[str]] | UserError | RunFailure:
        """In a process of its own, with its own policies. Also returns the user's files that it imported."""
        assignment, trial = self._assignment, self._assignment.trial
        assert trial.seed is not None
        seed = derive_seed(trial.seed, assignment.stream, assignment.first_sub_env)
        self._apart = True
        try:
            torch.set_num_threads(1)
            seed_process(seed)
            shape, sub_envs = self.open()
            self.attach(PolicySet(trial, shape))
        except UserError as error:
            return error
        except Exception as error:
            return RunFailure(failure_text(error))
        self._policies.seed(seed)
        self._filter_news()
        return shape, sub_envs, imported_files(trial.search_path[0]) if trial.search_path else []

    def attach(self, policies: PolicySet) -> None:
        assignment, trial = self._assignment, self._assignment.trial
        assert trial.seed is not None
        seed, unseeded, episode_numbers = trial.seed, set(range(self.envs.count)), count()
        own_stream = derive_seed(seed, assignment.stream, "episodes", assignment.first_sub_env)

        def next_start(sub_env: int) -> Start:
            is_first = sub_env in unseeded
            unseeded.discard(sub_env)
            env_seed = (
                nth_seed(seed, assignment.stream, assignment.first_sub_env + sub_env) if is_first else None
            )
            return Start(id=own_stream + next(episode_numbers), seed=env_seed)

        self._policies = policies
        if policies.user_code:
            policies.user_code.seat_training_envs(self.envs, assignment.places)
        self._loop = Loop(
            self.envs,
            TrainingActor(policies, explore=trial.config["explore"]),
            next_start,
            record=policies.mapping.trained,
            first_lane=own_stream << 31,
            horizon=trial.config["horizon"],
        )

    def work(self, order: Order) -> Outcome:
        loop, fragment, user_news, error = self._loop, None, None, None
        try:
            if order.weights is not None:
                self._policies.load(order.weights)
            if order.allowance is not None:
                loop.allow(order.allowance, clock=order.clock, clock_stride=order.clock_stride)
            if order.cut_short or loop.spend(seconds=order.seconds, most_steps=order.most_steps):
                fragment = loop.take_fragment()
                if user_code := self._policies.user_code:
                    user_news = user_code.end_round(fragment, self.envs, apart=self._apart)
        except Exception as failure:
            error = failure_text(failure)
        return Outcome(
            tally=loop.take_tally(),
            running=[episode is not None for episode in loop.episodes],
            fragment=fragment,
            filter_news=self._filter_news() if self._apart and fragment is not None else {},
            user_news=user_news,
            error=error,
        )

    def apply(self, function: Callable[[Any], Any]) -> list[Any] | RunFailure:
        """A callback's function, on each env runner's stand-in."""
        assert self._policies.user_code is not None
        try:
            return [function(runner) for runner in self._policies.user_code.runners(self.envs)]
        except Exception as error:
            return RunFailure(failure_text(error))

    def close(self) -> None:
        if hasattr(self, "envs"):
            self.envs.close()

    def _filter_news(self) -> Columns:
        policies = self._policies.policies
        return {name: policy.filter.take_news() for name, policy in policies.items() if policy.filter}
