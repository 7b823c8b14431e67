"""A stand-in for a costly simulator that clones one scene several times inside one process.

A boat is to be steered to a dock at the origin, against a current.
"""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

TIME_LIMIT = 60
DOCK_RADIUS = 0.15


class Docking(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, num_envs=4, render_mode=None):
        self.num_envs, self.render_mode = num_envs, render_mode
        self.single_observation_space = spaces.Box(-2.0, 2.0, (4,), np.float32)
        self.single_action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.position, self.current = np.zeros((num_envs, 2)), np.zeros((num_envs, 2))
        self.time, self.ended = np.zeros(num_envs, int), np.zeros(num_envs, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # An evaluation hands over a case for each scene, or None for a scene that it does not need.
        cases = (options or {}).get("cases") or [None] * self.num_envs
        for scene, case in enumerate(cases):
            if case is None:
                self._place(scene, self.np_random)
            else:
                self._place(scene, np.random.default_rng(case["seed"]), **(case["options"] or {}))
        # The names tell rlrun that the cases were applied.
        return self._observe(), {"cases": [case and case["name"] for case in cases]}

    def step(self, actions):
        self.position = np.clip(self.position + 0.1 * (actions + self.current), -2.0, 2.0)
        self.time += 1
        distance = np.linalg.norm(self.position, axis=1)
        docked = (distance < DOCK_RADIUS) & ~self.ended
        timed_out = (self.time >= TIME_LIMIT) & ~self.ended
        rewards = np.where(self.ended, 0.0, docked - 0.1 * distance)
        for scene in np.flatnonzero(self.ended):
            self._place(scene, self.np_random)
        self.ended = docked | timed_out
        return self._observe(), rewards, docked, timed_out, {"is_success": docked}

    def render(self):
        grid = np.stack(np.meshgrid(np.linspace(-2, 2, 200), np.linspace(2, -2, 200)), axis=-1)
        frames = np.full((self.num_envs, 200, 200, 3), (20, 60, 110), np.uint8)
        frames[:, np.linalg.norm(grid, axis=-1) < DOCK_RADIUS] = (90, 200, 120)
        for frame, position in zip(frames, self.position, strict=True):
            frame[np.linalg.norm(grid - position, axis=-1) < 0.08] = 255
        return tuple(frames)

    def _place(self, scene, random, position=None, current=None):
        self.position[scene] = random.uniform(-1.8, 1.8, 2) if position is None else position
        self.current[scene] = random.uniform(-0.6, 0.6, 2) if current is None else current
        self.time[scene], self.ended[scene] = 0, False

    def _observe(self):
        return np.hstack([self.position, self.current]).astype(np.float32)
