"""The one loop that steps envs, for training and evaluation alike. It spends allowances and nothing more."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import inf, isfinite

from rlrun.budget.allowance import UNLIMITED, Allowance
from rlrun.envs.interface import Outcome, Start, SubEnvs, Turn
from rlrun.notices import RunFailure
from rlrun.rollout.fragment import Ending, Fragment
from rlrun.rollout.lanes import Actor, Episode, Follower, Lane, Observer, Score
from rlrun.rollout.recorder import Recorder


@dataclass(slots=True, kw_only=True)
class Tally:
    env_steps: int = 0
    agent_steps: int = 0
    discarded_env_steps: int = 0
    """Below zero if steps that a vector env took early have been kept after all."""
    episodes_started: int = 0
    scores: list[Score] = field(default_factory=list)


class Loop:
    """Sub-envs are reset only when an episode may start, and so is stepped at once.

    `next_start` gives a sub-env its next episode, or None if there is no more. An episode is cut at
    `horizon` steps, and then counts as ended by `horizon_ending`.
    """

    def __init__(
        self,
        envs: SubEnvs,
        actor: Actor,
        next_start: Callable[[int], Start | None],
        *,
        record: Sequence[str] = (),
        first_lane: int = 0,
        horizon: int | None = None,
        horizon_ending: str = "truncated",
        observer: Observer | None = None,
    ) -> None:
        self.episodes: list[Episode | None] = [None] * envs.count
        self._follower: Follower | None = actor.follow(envs) if hasattr(actor, "follow") else None
        actor = self._follower or actor
        self._envs, self._actor, self._next_start = envs, actor, next_start
        self._observers = [each for each in (self._follower and self._follower.observe, observer) if each]
        self._ended: list[tuple[Lane, Ending]] = []
        self._recorders = {policy: Recorder(policy, actor) for policy in record}
        self._lane_ids = count(first_lane)
        self._horizon, self._horizon_ending = horizon or UNLIMITED, horizon_ending
        self._lockstep = envs.shape.kind == "vector"
        # The sub-envs of a vector env cannot wait for each other, so they draw on one account.
        self._account = [0] * envs.count if self._lockstep else list(range(envs.count))
        self._tally = Tally()
        self.allow(Allowance(env_steps=[0] * envs.count, episode_starts=[0] * envs.count))

    def allow(self, allowance: Allowance, *, clock: int = 0, clock_stride: int = 1) -> None:
        """Replaces what was left. Schedules read the clock, which each step moves by `clock_stride`."""
        self._steps_left = self._by_account(allowance.env_steps)
        self._starts_left = self._by_account(allowance.episode_starts)
        self._start_while_above = [0] * len(self._steps_left)
        if allowance.last_start is not None:
            pairs = zip(self._steps_left, self._by_account(allowance.last_start), strict=True)
            self._start_while_above = [max(0, steps - last_start) for steps, last_start in pairs]
        self._clock, self._clock_stride = clock, clock_stride

    def spend(self, *, seconds: float = inf, most_steps: int = UNLIMITED) -> bool:
        """Steps until the allowance is used up (True), or pauses between two ticks (False).

        A pause changes nothing of what is sampled. `most_steps` counts discarded steps too.
        """
        pause_at = time.monotonic() + seconds
        steps_left, account, tally = self._steps_left, self._account, self._tally
        most_steps += tally.env_steps + tally.discarded_env_steps
        if self._lockstep:
            self._keep_parked()
        while True:
            if None in self.episodes:
                self._start_episodes()
            stepping = [
                episode for episode in self.episodes if episode and steps_left[account[episode.sub_env]]
            ]
            if not stepping:
                return True
            tick_steps = self._envs.count if self._lockstep else len(stepping)
            if tally.env_steps + tally.discarded_env_steps + tick_steps > most_steps:
                return False
            self._tick(stepping)
            if time.monotonic() >= pause_at:
                return False

    def take_tally(self) -> Tally:
        """What has been spent since this was last called. It is exact also after an env has failed."""
        tally, self._tally = self._tally, Tally()
        return tally

    def take_fragment(self) -> Fragment:
        live = [lane for episode in self.episodes if episode for lane in episode.lanes.values()]
        fragment = {}
        for policy, recorder in self._recorders.items():
            if rows := recorder.take([lane for lane in live if lane.policy == policy]):
                fragment[policy] = rows
        return fragment

    def _by_account(self, amounts: Sequence[int]) -> list[int]:
        return [sum(amounts)] if self._lockstep else list(amounts)

    def _start_episodes(self) -> None:
        starts = {}
        for sub_env, episode in enumerate(self.episodes):
            account = self._account[sub_env]
            if (
                episode is None
                and self._starts_left[account]
                and self._steps_left[account] > self._start_while_above[account]
                and self._envs.can_start(sub_env)
                and (start := self._next_start(sub_env))
            ):
                starts[sub_env] = start
                self._starts_left[account] -= 1
                if self._follower is not None:
                    self._follower.begin(sub_env, start)
        if not starts:
            return
        for (sub_env, start), turn in zip(starts.items(), self._envs.start(starts), strict=True):
            self._tally.episodes_started += 1
            episode = self.episodes[sub_env] = Episode(sub_env, start)
            self._receive(episode, turn)
            if not episode.acting:
                raise RunFailure("The env's reset gave no agent an observation, so nobody can act.")

    def _tick(self, stepping: list[Episode]) -> None:
        by_policy: dict[str, list[Lane]] = defaultdict(list)
        for episode in stepping:
            for lane in episode.acting:
                by_policy[lane.policy].append(lane)
        for policy, lanes in by_policy.items():
            actions, columns = self._actor.act(policy, lanes, self._clock)
            if policy in self._recorders:
                self._recorders[policy].add(lanes, columns)
            for lane, action in zip(lanes, actions, strict=True):
                lane.action, lane.reward = action, 0.0
                lane.steps += 1
        if not self._lockstep:
            self._keep(zip(stepping, self._envs.step(stepping), strict=True))
            return
        surplus_before = self._envs.surplus_steps
        for episode, turn in zip(stepping, self._envs.step(stepping), strict=True):
            episode.parked = turn
        self._tally.discarded_env_steps += len(stepping) + self._envs.surplus_steps - surplus_before
        self._keep_parked()

    def _keep_parked(self) -> None:
        for episode in self.episodes:
            if episode and episode.parked and self._steps_left[0]:
                turn, episode.parked = episode.parked, None
                self._tally.discarded_env_steps -= 1
                self._keep([(episode, turn)])

    def _keep(self, steps: Iterable[tuple[Episode, Turn]]) -> None:
        tally, steps_left, account = self._tally, self._steps_left, self._account
        stride, quiet_below = self._clock_stride, 0 if self._observers else self._horizon
        for episode, turn in steps:
            acted, (outcomes, over, _) = episode.acting, turn
            tally.env_steps += 1
            tally.agent_steps += len(acted)
            steps_left[account[episode.sub_env]] -= 1
            self._clock += stride
            episode.length += 1
            if not over and len(outcomes) == 1 == len(acted) and episode.length < quiet_below:
                # A short cut for most steps of most envs: the one agent that acted goes on.
                lane, (agent, observation, reward, terminated, truncated) = acted[0], outcomes[0]
                goes_on = agent is lane.agent and observation is not None and not (terminated or truncated)
                if goes_on and isfinite(reward := float(reward)):
                    lane.observation, lane.action, lane.reward = observation, None, reward
                    episode.returns[agent] += reward
                    continue
            self._receive(episode, turn)

    def _receive(self, episode: Episode, turn: Turn) -> None:
        outcomes, over, info = turn
        episode.acting = []
        self._apply(episode, outcomes)
        if over:
            timed_out = any(truncated and not terminated for *_, terminated, truncated in outcomes)
            episode.ended_by = "truncated" if timed_out else "terminated"
        elif episode.length >= self._horizon:
            owed = self._envs.cut(episode.sub_env)
            self._apply(episode, owed)
            turn = ([*outcomes, *owed], over, info)
            episode.ended_by = self._horizon_ending
        for observer in self._observers:
            observer(episode, turn)
        if episode.ended_by is not None:
            self._finish(episode, success=info.get("is_success"))
        # Only now, as a follower has the last word on their final observations.
        while self._ended:
            lane, ending = self._ended.pop(0)
            self._recorders[lane.policy].close([lane], ending)

    def _apply(self, episode: Episode, outcomes: Sequence[Outcome]) -> None:
        lanes, returns = episode.lanes, episode.returns
        for agent, observation, reward, terminated, truncated in outcomes:
            reward = float(reward)
            if not isfinite(reward):
                raise RunFailure(
                    f"The env returned the reward {reward} at step {episode.length} of an episode."
                )
            lane = lanes.get(agent)
            if lane is not None:
                lane.reward += reward
                returns[agent] += reward
            elif observation is None or terminated or truncated:
                if reward:
                    returns[agent] = returns.get(agent, 0.0) + reward
                continue
            else:
                lane = self._open_lane(episode, agent)
                returns[agent] = returns.get(agent, 0.0) + reward
            if observation is not None:
                lane.observation, lane.action = observation, None
            if terminated or truncated:
                self._close_lane(lane, Ending.TERMINATED if terminated else Ending.TRUNCATED)
            elif observation is not None:
                episode.acting.append(lane)

    def _open_lane(self, episode: Episode, agent: object) -> Lane:
        if agent not in episode.policies:
            episode.policies[agent] = self._actor.policy_for(agent, episode)
        lane = episode.lanes[agent] = Lane(
            next(self._lane_ids), agent, episode.policies[agent], episode, None
        )
        return lane

    def _close_lane(self, lane: Lane, ending: Ending) -> None:
        del lane.episode.lanes[lane.agent]
        if lane.rows:
            self._ended.append((lane, ending))

    def _finish(self, episode: Episode, *, success: object) -> None:
        ending = Ending.TERMINATED if episode.ended_by == "terminated" else Ending.TRUNCATED
        for lane in list(episode.lanes.values()):
            self._close_lane(lane, ending)
        episode.acting = []
        self.episodes[episode.sub_env] = None
        assert episode.ended_by is not None
        self._tally.scores.append(
            Score(
                start=episode.start,
                sub_env=episode.sub_env,
                length=episode.length,
                ended_by=episode.ended_by,
                returns=episode.returns,
                policies=episode.policies,
                success=None if success is None else bool(success),
                env_steps=self._clock,
            )
        )
