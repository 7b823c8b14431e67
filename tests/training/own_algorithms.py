"""Algorithm subclasses as users write them."""

import contextlib

from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.algorithms.sac import SAC


class Counted(PPO):
    """Counts its training steps, and keeps that count in its state."""

    def setup(self, config):
        super().setup(config)
        self.calls = 0

    def training_step(self):
        super().training_step()
        self.calls += 1
        self.metrics.log_value("calls", self.calls, window=1)
        lr = self.learner_group._learner.get_optimizer().param_groups[0]["lr"]
        self.metrics.log_value("lr_in_force", lr, window=1)

    def get_state(self, *args, **kwargs):
        return {**super().get_state(*args, **kwargs), "calls": self.calls}

    def set_state(self, state):
        super().set_state(state)
        self.calls = state["calls"]


class Replaying(DQN):
    def training_step(self):
        super().training_step()
        self.metrics.log_value("stored", self.local_replay_buffer.get_num_timesteps(), window=1)


class Soft(SAC): ...


class Asynchronous(APPO): ...


class Insatiable(PPO):
    """Never has enough, and takes no error for an answer."""

    def training_step(self):
        while True:
            with contextlib.suppress(Exception):
                self.env_runner.sample(num_timesteps=7)


class Broken(PPO):
    def training_step(self):
        self.env_runner.sample(num_timesteps=5)
        raise KeyError("my own mistake")


class OwnStep(PPO):
    def step(self):
        return super().step()
