"""Starts the processes that sample for a trial, and carries orders to them."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import ray

from rlrun.budget.allowance import Allowance, deal
from rlrun.envs.interface import EnvShape
from rlrun.experiment.trial import Trial
from rlrun.notices import RunFailure
from rlrun.training.pace import Pace
from rlrun.training.worker import Assignment, Order, Outcome, Worker

CLOSING_SECONDS = 10


class Hand:
    """One stepping loop, and where its round stands."""

    shape: EnvShape

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.running: list[bool] = []
        self.source_files: list[str] = []
        self.weights_version = -1
        self.in_round = False
        self.allowance: Allowance | None = None
        """Handed out, and not yet sent."""
        self.steps_promised = self.starts_promised = 0
        self.round_env_steps = self.round_agent_steps = 0
        self.order: Order | None = None
        """Sent, and not yet answered."""

    def open(self, pace: Pace) -> Generator[None, None, None]:
        raise NotImplementedError

    def send(self, order: Order) -> None:
        self.order = order

    def receive(self) -> Outcome | None:
        """None if its process died."""
        raise NotImplementedError

    def apply(self, function: Callable[[Any], Any]) -> list[Any] | RunFailure:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class LocalHand(Hand):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.worker = Worker(assignment)

    def open(self, pace: Pace) -> Generator[None, None, None]:
        self.shape, sub_envs = self.worker.open()
        self.running = [False] * sub_envs
        yield from ()

    def receive(self) -> Outcome:
        assert self.order is not None
        return self.worker.work(self.order)

    def apply(self, function: Callable[[Any], Any]) -> list[Any] | RunFailure:
        return self.worker.apply(function)

    def close(self) -> None:
        self.worker.close()


class RemoteHand(Hand):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        # The trial holds the CPUs, so a worker never waits for one.
        self._actor: Any = ray.remote(num_cpus=0)(Worker).remote(assignment)
        self.answer = self._actor.open_apart.remote()

    def open(self, pace: Pace) -> Generator[None, None, None]:
        while not ray.wait([self.answer], timeout=pace.seconds_to_pause)[0]:
            yield
        opened = self._answer()
        if opened is None:
            raise RunFailure("A worker's process died while it built its envs.")
        if isinstance(opened, Exception):
            raise opened
        self.shape, sub_envs, self.source_files = opened
        self.running = [False] * sub_envs

    def send(self, order: Order) -> None:
        self.order, self.answer = order, self._actor.work.remote(order)

    def receive(self) -> Outcome | None:
        return self._answer()

    def apply(self, function: Callable[[Any], Any]) -> list[Any] | RunFailure:
        try:
            return ray.get(self._actor.apply.remote(function))
        except ray.exceptions.RayActorError:
            return []  # Its next order finds that it died.

    def close(self) -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            ray.get(self._actor.close.remote(), timeout=CLOSING_SECONDS)
        ray.kill(self._actor)

    def replacement(self, stream: str) -> "RemoteHand":
        ray.kill(self._actor)
        return RemoteHand(replace(self.assignment, stream=stream))

    def _answer(self) -> Any:
        try:
            return ray.get(self.answer)
        except ray.exceptions.RayError:
            return None


def hire(trial: Trial, *, processes: int, stream: str, episodes: int) -> list[Hand]:
    """Shares out the workers among the processes, with no more envs than there are `episodes` to play."""
    workers, envs = trial.config["num_env_runners"], trial.config["num_envs_per_env_runner"]
    indices = list(range(1, workers + 1)) or [0]
    bounds = [0, *accumulate(deal(len(indices), max(1, min(processes, workers))))]
    hands: list[Hand] = []
    for first, last in pairwise(bounds):
        places = [(worker, vector) for worker in indices[first:last] for vector in range(envs)]
        if places := places[: max(0, max(episodes, 1) - first * envs)]:
            # Far apart, as a user's vector env may have any number of sub-envs.
            assignment = Assignment(trial=trial, places=places, first_sub_env=first << 16, stream=stream)
            hands.append(RemoteHand(assignment) if workers else LocalHand(assignment))
    return hands


def answered(hands: Sequence[Hand], *, seconds: float) -> list[Hand]:
    """Those of these busy hands whose outcome is in, after waiting so long for one."""
    if not isinstance(hands[0], RemoteHand):
        return list(hands)
    answers = {hand.answer: hand for hand in hands if isinstance(hand, RemoteHand)}
    return [answers[answer] for answer in ray.wait(list(answers), timeout=seconds)[0]]
