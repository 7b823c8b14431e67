"""Envs for tests. Those with a `tally` file write a letter to it for each thing that they really do."""

import os
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import AECEnv, ParallelEnv

EVENTS = {"built": "b", "resets": "r", "steps": "s", "ends": "e", "agent_steps": "a", "closed": "c"}


class Tally:
    def __init__(self, path):
        self._file = path and os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.note("built")

    def note(self, event, times=1):
        if self._file:
            os.write(self._file, EVENTS[event].encode() * times)

    def close(self):
        self.note("closed")
        if self._file:
            os.close(self._file)
        self._file = None


def read_tally(path):
    letters = Counter(Path(path).read_text() if Path(path).exists() else "")
    return SimpleNamespace(**{event: letters[letter] for event, letter in EVENTS.items()})


class Counting(gymnasium.Env):
    """Episodes last `length` steps, or one of `lengths` as the seed has it. Each step pays 1."""

    def __init__(
        self,
        tally=None,
        length=10,
        lengths=None,
        truncate=False,
        continuous=False,
        delay=0.0,
        fail_at=None,
        nan_at=None,
    ):
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = spaces.Box(-1.0, 3.0, (2,), np.float32) if continuous else spaces.Discrete(2)
        self._tally, self._lengths = Tally(tally), lengths or [length]
        self._truncate, self._delay, self._fail_at, self._nan_at = truncate, delay, fail_at, nan_at
        self._total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._tally.note("resets")
        self._time, self._length = 0, int(self.np_random.choice(self._lengths))
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action) and self._time < self._length
        self._total += 1
        if self._total == self._fail_at:
            raise ZeroDivisionError("the simulator broke")
        if self._delay:
            time.sleep(self._delay)
        self._time += 1
        self._tally.note("steps")
        over = self._time == self._length
        self._tally.note("ends", over)
        observation = self._observe() * (np.nan if self._total == self._nan_at else 1)
        return observation, 1.0, over and not self._truncate, over and self._truncate, {}

    def close(self):
        self._tally.close()

    def _observe(self):
        return np.array([self._time / 10, self._length / 10, self.np_random.normal()], np.float32)


class Steered(Counting):
    """Its reward depends on the action."""

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        return observation, float(np.sum(action) * observation[2]), terminated, truncated, info


def counting_vector(mode="NextStep", num_envs=4, **keywords):
    return SyncVectorEnv([lambda: Counting(**keywords)] * num_envs, autoreset_mode=AutoresetMode(mode))


SPACES = {
    "vector": lambda: spaces.Box(-2.0, 5.0, (3,), np.float32),
    "matrix": lambda: spaces.Box(0.0, 1.0, (2, 3), np.float64),
    "discrete": lambda: spaces.Discrete(4, start=2),
    "multi-discrete": lambda: spaces.MultiDiscrete([2, 3]),
    "binary": lambda: spaces.MultiBinary(3),
    "image": lambda: spaces.Box(0, 255, (30, 40, 5), np.uint8),
    "grey": lambda: spaces.Box(0, 255, (20, 20), np.uint8),
    "channels-first": lambda: spaces.Box(0, 255, (4, 24, 24), np.uint8),
    "tuple": lambda: spaces.Tuple([spaces.Discrete(3), spaces.Box(-1.0, 2.0, (2,), np.float32)]),
    "dict": lambda: spaces.Dict(b=spaces.MultiDiscrete([2, 2]), a=SPACES["tuple"]()),
    "mixed": lambda: spaces.Dict(camera=SPACES["image"](), joints=SPACES["vector"]()),
}


class AnySpaces(gymnasium.Env):
    """Random observations and rewards. It refuses an action outside its space."""

    def __init__(self, observations="vector", actions="discrete"):
        self.observation_space, self.action_space = SPACES[observations](), SPACES[actions]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        draw = self.np_random.random()
        return self.observation_space.sample(), self.np_random.normal(), draw < 0.06, 0.06 <= draw < 0.12, {}


class Masked(gymnasium.Env):
    """Allows a random few of six actions, and refuses the others."""

    action_space = spaces.Discrete(6)
    observation_space = spaces.Dict(observation=spaces.Box(0, 1, (2,)), action_mask=spaces.MultiBinary(6))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self._mask[action]
        return self._observe(), float(action), self.np_random.random() < 0.1, False, {}

    def _observe(self):
        self._mask = np.zeros(6, np.int8)
        self._mask[self.np_random.integers(6, size=2)] = 1
        return {"observation": np.zeros(2, np.float32), "action_mask": self._mask}


class Relay(ParallelEnv):
    """Six steps. `early` terminates at step 2, `late` joins at step 3, and it and `steady` run out of time.

    Each step pays an agent that acted 1, 10 or 100. `late` has spaces of its own.
    """

    possible_agents = ("early", "steady", "late")
    PAY = (("early", 1.0), ("steady", 10.0), ("late", 100.0))

    def __init__(self, tally=None):
        self._tally = Tally(tally)

    def observation_space(self, agent):
        return spaces.Box(0.0, 10.0, (2 if agent == "late" else 1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "late" else 2)

    def reset(self, seed=None, options=None):
        self._tally.note("resets")
        self._time, self.agents = 0, ["early", "steady"]
        return self._observe(self.agents), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self._tally.note("steps")
        self._tally.note("agent_steps", len(actions))
        self._time += 1
        present = [*self.agents, *(["late"] if self._time == 3 else [])]
        rewards = {agent: dict(self.PAY)[agent] * (agent in actions) for agent in present}
        terminated = {agent: agent == "early" and self._time == 2 for agent in present}
        truncated = dict.fromkeys(present, self._time == 6)
        self.agents = [agent for agent in present if not (terminated[agent] or truncated[agent])]
        self._tally.note("ends", not self.agents)
        return self._observe(present), rewards, terminated, truncated, {}

    def _observe(self, agents):
        return {
            agent: np.full(self.observation_space(agent).shape, self._time, np.float32) for agent in agents
        }


class Turns(AECEnv):
    """`a` and `b` move in turn, five moves in all. Move n pays the mover n, and the other 10 n."""

    possible_agents = ("a", "b")

    def __init__(self, tally=None):
        super().__init__()
        self._tally = Tally(tally)

    def observation_space(self, agent):
        return spaces.Box(0.0, 10.0, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.array([self._moves], np.float32)

    def reset(self, seed=None, options=None):
        self._tally.note("resets")
        self.agents, self.agent_selection, self._moves = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0.0), dict.fromkeys("ab", 0.0)
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self._tally.note("steps")
        self._tally.note("agent_steps")
        self._moves += 1
        self.agent_selection = other = "b" if mover == "a" else "a"
        self._cumulative_rewards[mover] = 0.0
        self.rewards = {mover: float(self._moves), other: 10.0 * self._moves}
        self._accumulate_rewards()
        self.terminations = dict.fromkeys("ab", self._moves == 5)
        self._tally.note("ends", self._moves == 5)
