"""Envs for the tests of evaluation. Those with a `log` file write a line to it for what they really do."""

import json
import os
import random
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (3,), np.float32)


def note(log, event, **facts):
    if log:
        with Path(log).open("a") as file:
            file.write(json.dumps({"event": event, "pid": os.getpid(), **facts}) + "\n")


def noted(log, event):
    rows = map(json.loads, Path(log).read_text().splitlines() if Path(log).exists() else ())
    return [row for row in rows if row["event"] == event]


class Walk(gymnasium.Env):
    """Its return and its length depend on the seed, the options and every action."""

    metadata: ClassVar = {"render_fps": 10}

    def __init__(self, log=None, continuous=False, render_mode=None, **quirks):
        self.observation_space = OBSERVATIONS
        self.action_space = (
            spaces.Box(np.float32([-1, 10]), np.float32([5, 10.5])) if continuous else spaces.Discrete(2)
        )
        self.render_mode, self._log, self._quirks = render_mode, log, quirks
        if quirks.get("exclusive") and noted(log, "built"):
            raise OSError("the port is in use")
        time.sleep(quirks.get("build_seconds", 0))
        self._ballast = np.ones(quirks.get("megabytes", 0) * 2**20, np.uint8)
        note(log, "built", render_mode=render_mode)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._options, self._time = {**self._quirks, **(options or {})}, 0
        self._state = self.np_random.normal([3, -2, 0], [1, 4, 0.1])
        self._length = self._options.get("length") or self.np_random.integers(3, 12)
        note(self._log, "reset", seed=seed, options=options)
        return self._state.astype(np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        options, self._time = self._options, self._time + 1
        time.sleep(options.get("delay", 0))
        if options.get("chatty"):
            os.write(1, b"noise from C\n")
        if self._time == options.get("signal_at"):
            os.kill(options["victim"], getattr(signal, options.get("signal", "SIGINT")))
        if options.get("home", os.getpid()) != os.getpid():
            os._exit(7) if options.get("dies") else 1 / 0
        push = float(np.sum(action)) + (random.random() if options.get("draws_globally") else 0)
        self._state = 0.8 * self._state + self.np_random.normal(size=3) + 0.1 * push
        over = self._time == self._length
        info = {"is_success": True} if over and options.get("succeeds") else {}
        return self._state.astype(np.float32), options.get("pay", push + self._state[0]), over, False, info

    def render(self):
        note(self._log, "render")
        return np.full((33, 47, 3), 20 * self._time, np.uint8) if self.render_mode == "rgb_array" else None

    def close(self):
        note(self._log, "closed")


class Playlist(Walk):
    """Takes no notice of seeds: its n-th episode pays n a step."""

    played = 0

    def reset(self, *, seed=None, options=None):
        self.played += 1
        return super().reset(options={"length": 10, "pay": self.played})

    def close(self):
        raise OSError("already gone")


def walk_without_modes(log=None):
    return Walk(log)


def walks(mode="NextStep", processes=False, shared_memory=True, **keywords):
    makers = [lambda: Walk(**keywords)] * (2 if processes else 4)
    if processes:
        return AsyncVectorEnv(makers, shared_memory=shared_memory, autoreset_mode=mode)
    return SyncVectorEnv(makers, autoreset_mode=mode)


class Scenes(VectorEnv):
    """A simulator that writes into one buffer. An observation is (time, length, scene); step t pays t."""

    def __init__(self, log=None, mode="NextStep", tensors=False, ignores_cases=False, states_mode=True):
        self.num_envs, self.single_observation_space = 4, OBSERVATIONS
        self.single_action_space = spaces.Discrete(2)
        self.metadata = {"autoreset_mode": AutoresetMode(mode)} if states_mode else {}
        self._log, self._mode, self._tensors, self._ignores_cases = log, mode, tensors, ignores_cases
        self._buffer, self._ended = np.zeros((4, 3), np.float32), np.zeros(4, bool)
        note(log, "built")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        options = options or {}
        cases = [None] * 4 if self._ignores_cases else options.get("cases", [None] * 4)
        for scene in np.flatnonzero(options.get("reset_mask", [True] * 4)):
            self._begin(scene, cases[scene])
        return self._out(self._buffer), {"cases": [case and case["name"] for case in cases]}

    def step(self, actions):
        assert isinstance(actions, torch.Tensor if self._tensors else np.ndarray) and len(actions) == 4
        assert not (self._mode == "Disabled" and self._ended.any())
        moving = ~self._ended
        note(self._log, "step", count=int(moving.sum()))
        self._buffer[moving, 0] += 1
        rewards, over = self._buffer[:, 0] * moving, moving & (self._buffer[:, 0] == self._buffer[:, 1])
        infos = {"is_success": self._out(self._buffer[:, 1] % 2 == 0), "_is_success": over}
        if self._mode == "SameStep":
            final = {"final_obs": self._out(self._buffer.copy()), "final_info": infos}
            infos = {**final, "_final_obs": over, "_final_info": over}
        restarting, self._ended = over if self._mode == "SameStep" else ~moving, over.copy()
        for scene in np.flatnonzero(restarting):
            self._begin(scene, None)
        return *map(self._out, (self._buffer, rewards, np.zeros(4, bool), over)), infos

    def _begin(self, scene, case):
        length = case["options"]["length"] if case else self.np_random.integers(2, 7)
        self._buffer[scene], self._ended[scene] = (0, length, scene), False
        if case:
            note(self._log, "case", name=case["name"], scene=int(scene))

    def _out(self, array):
        return torch.from_numpy(array) if self._tensors else array
