"""An env whose course depends on every action, and which keeps those that it got."""

import gymnasium
import numpy as np
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.env.multi_agent_env import make_multi_agent

TAKEN = []


class Swing(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gymnasium.spaces.Box(np.float32([-1, 2]), np.float32([3, 7]))

    def __init__(self, config=None):
        self.length = (config or {}).get("length", 12)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([40, 0, -3]), {}

    def step(self, action):
        TAKEN.append(np.array(action))
        self.time += 1
        observation = np.float32([40 + 5 * action[0], self.time, np.sin(action[1]) - 3])
        return observation, float(action.sum()) / 10, self.time == self.length, False, {}


SwingPair = make_multi_agent(Swing)


class PreviousBoxActions(PrevActionsPrevRewards):
    """RLlib's piece handles them, but works out its space only for Discrete ones."""

    def _convert_individual_space(self, observation_space, action_space):
        return super()._convert_individual_space(observation_space, gymnasium.spaces.Discrete(2))


def connectors(env, spaces, device, multi_agent=False):
    return [
        MeanStdFilter(multi_agent=multi_agent),
        PreviousBoxActions(n_prev_actions=1, n_prev_rewards=1, multi_agent=multi_agent),
        FlattenObservations(multi_agent=multi_agent),
    ]


def joint_connectors(env, spaces, device):
    return connectors(env, spaces, device, multi_agent=True)
