"""Exploring with a stream for each row gives the actions of training's distributions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import ks_2samp

from rlrun.policy.policy import Policy
from tests.envs import SPACES
from tests.sessions import trial_of

ROWS = 4000
STREAMS = list(range(ROWS))
CASES = [
    *[("PPO", actions, {}) for actions in ("discrete", "matrix", "binary", "dict")],
    *[(run, "vector", {}) for run in ("SAC", "TQC")],
    ("SAC", "discrete", {}),
    ("DQN", "discrete", {"epsilon": 0.3}),
    ("DQN", "discrete", {"exploration_config": {"type": "SoftQ", "temperature": 0.3}}),
]


def policy_for(run, actions, config, observations=None):
    torch.manual_seed(0)
    observations = observations or SPACES["vector"]()
    policy = Policy(trial_of(run, **config), "default_policy", observations, SPACES[actions]())
    policy.random.seed(0)
    return policy


def actions_of(policy, rows, streams=(), seen=(2.0, -2.0, 5.0)):
    inputs = {"obs": np.tile(np.float32(seen), (rows, 1))}
    picked = policy.pick(inputs, explore=True, clock=0, streams=streams)
    return np.column_stack([picked[name] for name in policy.actions.group.names])


@pytest.mark.parametrize(("run", "actions", "config"), CASES)
def test_actions_are_distributed_as_in_training(run, actions, config):
    policy = policy_for(run, actions, config)
    ours, training = actions_of(policy, ROWS, STREAMS), actions_of(policy, ROWS)
    assert ours.std(axis=0).all()
    # The spread of their sum shows whether the parts of an action are drawn independently.
    for one, other in zip([*ours.T, ours.sum(axis=1)], [*training.T, training.sum(axis=1)], strict=True):
        assert ks_2samp(one, other).statistic < 0.045


@pytest.mark.parametrize(("run", "actions", "config"), CASES)
def test_an_action_depends_on_its_own_stream_alone_also_in_a_graph(run, actions, config):
    policy = policy_for(run, actions, config)
    together = actions_of(policy, 30, STREAMS[:30])
    policy.choosers[True].after = 5
    apart = [actions_of(policy, 1, [stream])[0] for stream in reversed(STREAMS[:30])]
    assert policy.choosers[True].graphs
    np.testing.assert_allclose(together, apart[::-1], atol=1e-5)


@pytest.mark.parametrize(("run", "config"), [("PPO", {}), ("DQN", {"epsilon": 0.5})])
def test_forbidden_actions_are_never_drawn(run, config):
    space = spaces.Dict(observation=spaces.Box(-1, 1, (1,)), action_mask=spaces.MultiBinary(4))
    policy = policy_for(run, "discrete", config, space)
    assert set(actions_of(policy, ROWS, STREAMS, seen=(0.5, 0, 1, 1, 0)).ravel()) == {1, 2}
