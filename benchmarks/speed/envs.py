"""The benchmark's own envs. Every contender imports them, so they need Gymnasium alone."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Frames(gymnasium.Env):
    """Atari's shapes with no emulator, so that the time goes into the network."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def __init__(self, config=None):
        self._frames = np.random.default_rng(0).integers(0, 256, (201, 84, 84, 4), np.uint8)
        self._step = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return self._frames[0].copy(), {}

    def step(self, action):
        self._step += 1
        reward = float(action == self._step % 6)
        return self._frames[self._step].copy(), reward, self._step == 200, False, {}


class StampedCartPole(gymnasium.Wrapper):
    """Adds the time of its first step to the file that FIRST_STEP_FILE names."""

    def __init__(self, config=None):
        super().__init__(gymnasium.make("CartPole-v1"))
        self._stamped = False

    def step(self, action):
        if not self._stamped:
            self._stamped = True
            with Path(os.environ["FIRST_STEP_FILE"]).open("a") as file:
                file.write(f"{time.time()}\n")
        return self.env.step(action)
