"""Observation and action processing against RLlib's own, and who plays whom."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.utils.filter import MeanStdFilter as StockFilter
from ray.rllib.utils.numpy import flatten_inputs_to_1d_tensor
from ray.rllib.utils.spaces.space_utils import (
    get_base_struct_from_space,
    unsquash_action,
)

from rlrun.envs.spaces import space_from_data, space_to_data
from rlrun.envs.sub_envs import open_envs
from rlrun.notices import RunFailure, UserError
from rlrun.policy.actions import ActionCodec
from rlrun.policy.filter import MeanStdFilter, merged
from rlrun.policy.mapping import PolicyMapping
from rlrun.policy.observations import ObservationEncoder
from rlrun.policy.policy import Policy
from tests.envs import SPACES
from tests.sessions import trial_of


def encoder_for(space):
    return ObservationEncoder(space, extra=0, mask_key=None, convolve=False)


def test_the_filter_is_rllib_s_however_its_data_was_shared_out():
    data = np.random.default_rng(0).normal([50, -3], [0.1, 20], size=(100, 2))
    stock, ours, worker = StockFilter((2,), clip=10.0), MeanStdFilter(2), MeanStdFilter(2)
    for row in data:
        stock(row)
    worker.take_news()
    for part in np.split(data[:70], [1, 30]):
        worker.observe(part)
    ours.observe(data[70:])
    ours.load(merged(ours.moments, worker.take_news()))
    np.testing.assert_allclose(
        ours.apply(3 * data), [stock(3 * row, update=False) for row in data], rtol=1e-5
    )


@pytest.mark.parametrize("name", ["matrix", "multi-discrete", "tuple", "dict"])
def test_observations_are_flattened_as_rllib_flattens_them(name):
    space = SPACES[name]()
    seen = space.sample()
    stock = flatten_inputs_to_1d_tensor(seen, get_base_struct_from_space(space), batch_axis=False)
    np.testing.assert_allclose(encoder_for(space).encode([seen])["obs"][0], stock, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "fed"),
    [
        ((84, 84, 12), (84, 84, 12)),
        ((4, 84, 84), (84, 84, 4)),
        ((60, 80), (60, 80, 1)),
        ((4, 30, 40, 3), (30, 40, 12)),
    ],
)
def test_images_get_their_channels_last_and_stay_bytes(shape, fed):
    space = spaces.Box(0, 255, shape, np.uint8)
    batch = encoder_for(space).encode([space.sample()])["obs"]
    assert (batch.shape[1:], batch.dtype) == (fed, np.uint8)


def test_the_default_cnn_is_small():
    from torch.utils.flop_counter import FlopCounterMode

    trial = trial_of(model_config={"fcnet_hiddens": [256, 256], "vf_share_layers": True})
    policy = Policy(trial, "default_policy", spaces.Box(0, 255, (84, 84, 4), np.uint8), spaces.Discrete(4))
    with FlopCounterMode(display=False) as counter:
        policy.pick({"obs": np.zeros((1, 84, 84, 4), np.uint8)}, explore=False, clock=0)
    assert 2e6 < counter.get_total_flops() / 2 < 4e6


@pytest.mark.parametrize("seen", [np.zeros(4), {"a": 1}, None])
def test_an_observation_that_does_not_fit_its_space_is_named(seen):
    with pytest.raises(RunFailure, match="does not fit its space"):
        encoder_for(SPACES["vector"]()).encode([seen])


def test_actions_are_scaled_to_lopsided_bounds_as_rllib_scales_them():
    space, picked = spaces.Box(np.float32([-1, 2]), np.float32([5, 3])), np.float32([[-2, 0.3], [0, 1]])
    actions = ActionCodec(space, normalize=True, clip=False).for_env({"actions": picked})
    np.testing.assert_allclose(actions, [unsquash_action(row, space) for row in picked], rtol=1e-6)


@pytest.mark.parametrize(
    "space",
    [*(make() for make in SPACES.values()), spaces.Box(np.float32([-np.inf, 0]), np.float32([1, np.inf]))],
)
def test_spaces_survive_json(space):

    assert space_from_data(json.loads(json.dumps(space_to_data(space), allow_nan=False))) == space


def mapping_for(env, **config):
    trial = trial_of(env=env, **config)
    return PolicyMapping(trial, open_envs(trial, [(0, 0)]).shape)


@pytest.mark.parametrize(("env", "policies"), [("Turns", ["shared"]), ("Relay", ["early", "steady", "late"])])
def test_agents_share_a_policy_by_default_if_their_spaces_agree(env, policies):
    mapping = mapping_for(env)
    assert (list(mapping.spaces), [notice.code for notice in mapping.notices]) == (policies, ["policies"])


def test_the_first_matching_pattern_names_the_policy():
    mapping = mapping_for("Relay", policies=["own", "rest"], policy_mapping_fn={"la*": "own", "*": "rest"})
    assert [mapping(agent, 0) for agent in ("early", "steady", "late")] == ["rest", "rest", "own"]


def test_one_policy_cannot_play_agents_with_different_spaces():
    with pytest.raises(UserError, match="cannot play both 'early' and 'late'"):
        mapping_for("Relay", policies="shared")
