"""Hands out a trial's budget in rounds, and books what was spent."""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from rlrun.budget.allowance import UNLIMITED, allowance_for_round, deal
from rlrun.budget.cadence import ceil_div
from rlrun.notices import Notice, RunFailure
from rlrun.policy.filter import merged
from rlrun.policy.policy_set import PolicySet
from rlrun.policy.user_code import News
from rlrun.rollout.fragment import Fragment
from rlrun.rollout.lanes import Columns
from rlrun.training.crew import Hand, RemoteHand, answered
from rlrun.training.pace import Pace, Work
from rlrun.training.results import Results
from rlrun.training.worker import Order, Outcome


class Sampler:
    def __init__(
        self, hands: list[Hand], policies: PolicySet, pace: Pace, results: Results, *, sub_envs: int
    ) -> None:
        self.hands, self._policies, self._pace, self._results = hands, policies, pace, results
        self._config = config = policies.trial.config
        self._sub_envs = sub_envs
        self._counts_agent_steps = config["count_steps_by"] == "agent_steps"
        self._whole_episodes = config["batch_mode"] == "complete_episodes"
        self._agents_per_step = policies.shape.agents_per_step
        self._lockstep = policies.shape.kind == "vector"
        self._clip_rewards = (
            policies.shape.atari if config["clip_rewards"] is None else config["clip_rewards"]
        )
        self._weights_version = 0
        self._weights: Columns | None = None
        self._finished: list[tuple[int, Fragment, News | None, Columns]] = []
        self.on_replaced: Callable[[list[int]], None] = lambda workers: None
        self._unranked: set[tuple[int, int]] = set()
        self._restarts = 0
        self._error: str | None = None

    @property
    def steps(self) -> int:
        """The trial's steps so far, in the unit of its batch sizes."""
        counts = self._pace.counts
        return counts.agent_steps if self._counts_agent_steps else counts.env_steps

    def weights_changed(self) -> None:
        self._weights_version, self._weights = self._weights_version + 1, None

    def unrank_running_episodes(self) -> None:
        """They were begun by weights that are gone, so they say nothing of the new ones."""
        for index, hand in enumerate(self.hands):
            self._unranked |= {(index, sub_env) for sub_env, running in enumerate(hand.running) if running}

    def round(self, steps: int) -> Generator[None, None, list[Fragment]]:
        """All sub-envs sample, and are waited for."""
        self._begin_round(self.hands, deal(steps, self._sub_envs))
        return (yield from self.finish_rounds())

    def keep_busy(self, round_steps: int) -> Work:
        """Each hand that is free begins its part of a round, without waiting for the others."""
        wanted = deal(max(round_steps, self._sub_envs), self._sub_envs)
        for hand in self.hands:
            if not hand.in_round and not self._pace.interrupted:
                self._begin_round([hand], wanted)
        if isinstance(self.hands[0], RemoteHand):
            yield from self._send()

    def next_fragments(self) -> Generator[None, None, list[Fragment]]:
        while not self._finished and any(hand.in_round for hand in self.hands):
            yield from self._exchange()
        return self._take_finished()

    def finish_rounds(self, *, cut_short: bool = False) -> Generator[None, None, list[Fragment]]:
        while any(hand.in_round for hand in self.hands):
            yield from self._exchange(cut_short=cut_short)
        return self._take_finished()

    def _take_finished(self) -> list[Fragment]:
        # In the hands' order, not in that of their answers, so that a seed fixes what is learned.
        finished, self._finished = sorted(self._finished, key=lambda item: item[0]), []
        for *_, news in finished:
            for name, moments in news.items():
                kept = self._policies.policies[name].filter
                assert kept is not None
                kept.load(merged(kept.moments, moments))
                self.weights_changed()
        fragments, user_code = [item[1] for item in finished], self._policies.user_code
        if user_code and user_code.take_in(fragments, [item[2] for item in finished if item[2]]):
            self.weights_changed()
        return fragments

    def _begin_round(self, hands: Sequence[Hand], wanted: list[int]) -> None:
        limits, counts, everyone = self._pace.limits, self._pace.counts, self.hands
        running = [running for hand in hands for running in hand.running]
        if self._counts_agent_steps:
            wanted = [ceil_div(steps, self._agents_per_step) for steps in wanted]
        steps_left = limits.env_steps_left(counts, agents_per_step=self._agents_per_step)
        steps_left = max(0, steps_left - sum(hand.steps_promised for hand in everyone))
        starts_left = limits.starts_left(counts) - sum(hand.starts_promised for hand in everyone)
        if len(hands) < len(everyone):
            starts_left = ceil_div(starts_left, len(everyone))
            steps_left = ceil_div(steps_left, len(everyone)) if self._whole_episodes else steps_left
        allowance = allowance_for_round(
            wanted[: len(running)],
            env_steps_left=steps_left,
            starts_left=starts_left,
            running=running,
            whole_episodes=self._whole_episodes,
        )
        first = 0
        for hand in hands:
            part = allowance if len(hands) == 1 else allowance.part(slice(first, first + len(hand.running)))
            first += len(hand.running)
            if steps := sum(part.env_steps):
                hand.in_round, hand.allowance = True, part
                hand.steps_promised, hand.starts_promised = steps, sum(part.episode_starts)
                hand.round_env_steps = hand.round_agent_steps = 0

    def _exchange(self, *, cut_short: bool = False) -> Work:
        yield from self._send(cut_short=cut_short)
        if busy := [hand for hand in self.hands if hand.order is not None]:
            for hand in answered(busy, seconds=max(self._pace.seconds_to_pause, 0.01)):
                yield from self._receive(hand)
        if self._error is not None and all(hand.order is None for hand in self.hands):
            raise RunFailure(self._error)
        if self._pace.slice_is_over:
            yield

    def _send(self, *, cut_short: bool = False) -> Work:
        pace = self._pace
        free = [hand for hand in self.hands if hand.in_round and hand.order is None]
        if not free or self._error is not None:
            return
        # A vector env may take surplus steps, so its allowance is no bound on them.
        needs = [UNLIMITED if self._lockstep else hand.steps_promised for hand in free]
        ticks = [min(need, len(hand.running)) for hand, need in zip(free, needs, strict=True)]
        if pace.free_steps < sum(ticks) and not cut_short:
            yield from pace.make_room(sum(ticks))
        cut_short = cut_short or pace.interrupted
        if pace.free_steps < sum(ticks) and not cut_short:
            return
        spare, seconds = (pace.free_steps - sum(ticks)) // len(free), pace.seconds_to_pause
        for hand, need, tick in zip(free, needs, ticks, strict=True):
            order = Order(
                seconds=seconds,
                most_steps=0 if cut_short else min(need, tick + spare),
                allowance=hand.allowance,
                clock=pace.counts.env_steps,
                clock_stride=len(self.hands),
                cut_short=cut_short,
            )
            if (
                hand.allowance
                and isinstance(hand, RemoteHand)
                and hand.weights_version != self._weights_version
            ):
                order.weights = self._weights = self._weights or self._policies.weights(with_targets=False)
                hand.weights_version = self._weights_version
            hand.allowance = None
            pace.in_flight += order.most_steps
            hand.send(order)

    def _receive(self, hand: Hand) -> Work:
        assert hand.order is not None
        outcome, most_steps, hand.order = hand.receive(), hand.order.most_steps, None
        self._pace.in_flight -= most_steps
        if outcome is None:
            assert isinstance(hand, RemoteHand)
            yield from self._replace(hand, unseen_steps=most_steps)
        else:
            self._book(hand, outcome)

    def _book(self, hand: Hand, outcome: Outcome) -> None:
        counts, tally, index = self._pace.counts, outcome.tally, self.hands.index(hand)
        counts.env_steps += tally.env_steps
        counts.agent_steps += tally.agent_steps
        counts.discarded_env_steps += tally.discarded_env_steps
        counts.episodes_started += tally.episodes_started
        counts.episodes += len(tally.scores)
        hand.steps_promised -= tally.env_steps
        hand.starts_promised -= tally.episodes_started
        hand.round_env_steps += tally.env_steps
        hand.round_agent_steps += tally.agent_steps
        hand.running = outcome.running
        for score in tally.scores:
            self._results.add_episode(score, ranked=(index, score.sub_env) not in self._unranked)
            self._unranked.discard((index, score.sub_env))
        self._error = self._error or outcome.error
        if outcome.fragment is None:
            return
        hand.in_round, hand.steps_promised, hand.starts_promised = False, 0, 0
        if self._clip_rewards:
            for rows in outcome.fragment.values():
                rewards, bound = rows.columns["rewards"], self._clip_rewards
                rows.columns["rewards"] = np.sign(rewards) if bound is True else rewards.clip(-bound, bound)
        self._finished.append((index, outcome.fragment, outcome.user_news, outcome.filter_news))

    def _replace(self, hand: RemoteHand, *, unseen_steps: int) -> Work:
        """The round's steps went with the process, and the episodes that it was playing start afresh."""
        counts = self._pace.counts
        counts.env_steps -= hand.round_env_steps
        counts.agent_steps -= hand.round_agent_steps
        lost = hand.round_env_steps + unseen_steps
        counts.lost_env_steps += lost
        counts.episodes_started -= sum(hand.running)
        hand.in_round = False
        self._restarts += 1
        if self._restarts > self._config["max_num_env_runner_restarts"]:
            self._error = (
                f"A worker's process died, {self._restarts} times in all. Its output is in the run's log."
            )
            return
        message = f"A worker's process died and was replaced. Up to {lost:,} steps were lost."
        self._results.notices.append(Notice(level="warning", code="worker-died", message=message))
        index = self.hands.index(hand)
        self.hands[index] = hand.replacement(f"{hand.assignment.stream}/restart {self._restarts}")
        yield from self.hands[index].open(self._pace)
        self.on_replaced(sorted({worker for worker, _ in hand.assignment.places}))
