"""A small DQN agent as a tune.Trainable, with a replay buffer and counters of its own.

Under PBT, rlrun calls `load_checkpoint` and then `reset_config` on the same object. So the networks and the
optimizer come from the better member, while the env, the buffer and the counters stay.
"""

import copy
import random
from collections import deque
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
import torch
from ray import tune
from torch import nn


class DQNAgent(tune.Trainable):
    def setup(self, config):
        self.random = random.Random(config.get("seed"))
        torch.manual_seed(self.random.getrandbits(31))
        self.env = gymnasium.make(config["env_id"])
        self.observation, _ = self.env.reset(seed=self.random.getrandbits(31))
        inputs, self.actions = self.observation.size, int(self.env.action_space.n)
        self.network = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, self.actions))
        self.target = copy.deepcopy(self.network)
        self.optimizer = torch.optim.Adam(self.network.parameters())
        self.buffer = deque(maxlen=20_000)
        self.returns = deque(maxlen=20)
        self.steps = self.episodes = 0
        self.episode_return = 0.0
        self.reset_config(config)

    def reset_config(self, new_config):
        self.gamma, self.tau = new_config["gamma"], new_config["tau"]
        self.optimizer.param_groups[0]["lr"] = new_config["lr"]
        return True

    def step(self):
        for _ in range(250):
            self._act()
            if len(self.buffer) >= 500 and self.steps % 4 == 0:
                self._learn()
        return {
            "mean_return": fmean(self.returns) if self.returns else None,
            "steps": self.steps,
            "episodes_total": self.episodes,
            "buffer_size": len(self.buffer),
        }

    def save_checkpoint(self, checkpoint_dir):
        state = {name: getattr(self, name).state_dict() for name in ("network", "target", "optimizer")}
        torch.save(state, Path(checkpoint_dir, "agent.pt"))

    def load_checkpoint(self, checkpoint):
        for name, state in torch.load(Path(checkpoint, "agent.pt")).items():
            getattr(self, name).load_state_dict(state)
        self.returns.clear()  # They were earned by the weights that have just gone.
        self.reset_config(self.config)

    def cleanup(self):
        self.env.close()

    def _act(self):
        if self.random.random() < max(0.05, 1 - self.steps / 4000):
            action = self.random.randrange(self.actions)
        else:
            with torch.no_grad():
                action = int(self.network(torch.as_tensor(self.observation)).argmax())
        following, reward, terminated, truncated, _ = self.env.step(action)
        self.buffer.append((self.observation, action, np.float32(reward), following, terminated))
        self.observation = following
        self.steps += 1
        self.episode_return += float(reward)
        if terminated or truncated:
            self.returns.append(self.episode_return)
            self.episodes += 1
            self.episode_return = 0.0
            self.observation, _ = self.env.reset()

    def _learn(self):
        columns = zip(*self.random.sample(self.buffer, 64), strict=True)
        before, actions, rewards, after, ended = (torch.as_tensor(np.array(column)) for column in columns)
        with torch.no_grad():
            targets = rewards + self.gamma * ~ended * self.target(after).amax(dim=1)
        values = self.network(before).gather(1, actions[:, None])[:, 0]
        self.optimizer.zero_grad()
        nn.functional.smooth_l1_loss(values, targets).backward()
        self.optimizer.step()
        with torch.no_grad():
            for slow, fast in zip(self.target.parameters(), self.network.parameters(), strict=True):
                slow.lerp_(fast, self.tau)
