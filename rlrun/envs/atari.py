"""The standard preprocessing of Atari games."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from rlrun.envs.adapters import SingleAgent
from rlrun.envs.interface import SOLE_AGENT, EnvShape, Move, Turn

FIRE = 1


class Game(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Four frames a step, shrunk, grey and stacked along the last axis, after up to 30 idle frames."""

    def __init__(self, env_id: str, env_config: Mapping[str, Any], model_config: Mapping[str, Any]) -> None:
        # The frames are skipped here, where the last two can be merged against flicker.
        frames = env_config.get("frameskip", 4)
        env: gymnasium.Env[Any, Any] = gymnasium.wrappers.AtariPreprocessing(
            gymnasium.make(env_id, disable_env_checker=True, **{**env_config, "frameskip": 1}),
            frame_skip=4 if frames == 1 else frames,
            screen_size=model_config.get("dim", 84),
            grayscale_obs=model_config.get("grayscale", True),
            grayscale_newaxis=True,
        )
        super().__init__(env)
        assert env.observation_space.shape is not None
        height, width, channels = env.observation_space.shape
        depth = 4 if model_config.get("framestack", True) else 1
        self.observation_space = gymnasium.spaces.Box(0, 255, (height, width, channels * depth), np.uint8)
        self._depth = depth
        self._needs_fire = env.get_wrapper_attr("get_action_meanings")()[FIRE] == "FIRE"
        self._frames: list[Any] = []
        self._lives = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        frame, info = self.env.reset(seed=seed, options=options)
        if self._needs_fire:
            frame, *_, info = self.env.step(FIRE)
        self._frames, self._lives = [frame] * self._depth, info["lives"]
        return np.concatenate(self._frames, axis=-1), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        frame, reward, terminated, truncated, info = self.env.step(action)
        lost_life = 0 < info["lives"] < self._lives and not (terminated or truncated)
        if lost_life and self._needs_fire:
            # Games such as Breakout wait for ever to be served, and a greedy policy may never do it.
            frame, more, terminated, truncated, info = self.env.step(FIRE)
            reward = float(reward) + float(more)
        self._frames, self._lives = [*self._frames[1:], frame], info["lives"]
        return (
            np.concatenate(self._frames, axis=-1),
            reward,
            terminated,
            truncated,
            {**info, "lost_life": lost_life},
        )


class Lives(SingleAgent):
    """To the learner each life is an episode. The game is what is counted and scored."""

    def shape(self) -> EnvShape:
        return replace(super().shape(), atari=True)

    def step(self, moves: Sequence[Move]) -> Turn:
        outcomes, over, info = super().step(moves)
        if info["lost_life"] and not over:
            _, observation, reward, _, _ = outcomes[0]
            outcomes = [
                (SOLE_AGENT, observation, reward, True, False),
                (SOLE_AGENT, observation, 0.0, False, False),
            ]
        return outcomes, over, info
