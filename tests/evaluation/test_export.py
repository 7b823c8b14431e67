"""A loaded policy, its ONNX model and stock RLlib all act alike."""

from functools import reduce
from operator import getitem

import numpy as np
import onnxruntime
import pytest
import torch
import tree
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.filter import RunningStat

import rlrun
from rlrun.envs.spaces import leaves
from rlrun.evaluation.subjects import find_subjects
from rlrun.policy import whole_policy
from tests.envs import AnySpaces, Masked, Relay
from tests.evaluation.folders import MEMORY
from tests.evaluation.simulators import Walk

PROCESSED = {
    "env_config": {"continuous": True},
    "observation_filter": "MeanStdFilter",
    "model_config": MEMORY,
    "lr": 0.03,
}


def play(env, act, seed):
    """The actions of one episode, and its return."""
    (observation, _), reward, over, actions, total = env.reset(seed=seed), 0.0, False, [], 0.0
    while not over:
        actions.append(act(observation, reward=reward))
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        over, total = terminated or truncated, total + reward
    return actions, total


def onnx_actor(file, env):
    """Uses the model as the manual says to."""
    session = onnxruntime.InferenceSession(file)
    shapes = {port.name: port.shape for port in session.get_inputs()}
    memory = {"state": np.zeros((1, shapes["state"][1]), np.float32)} if "state" in shapes else {}

    def act(observation, reward):
        inputs = {
            ".".join(map(str, ("obs", *path))): np.array([reduce(getitem, path, observation)])
            for path, _ in leaves(env.observation_space)
        }
        outputs = session.run(
            None, inputs | memory | ({"reward": np.float32([reward])} if "reward" in shapes else {})
        )
        if memory:
            memory["state"] = outputs.pop()
        return tree.unflatten_as(env.action_space.sample(), [output[0] for output in outputs])

    return act


class PreviousBoxAction(PrevActionsPrevRewards):
    """RLlib's piece can state its space only for Discrete actions."""

    def _convert_individual_space(self, obs_space, act_space):
        space = super()._convert_individual_space(obs_space, spaces.Discrete(*act_space.shape))
        space[self.PREV_ACTIONS_KEY] = spaces.Box(-np.inf, np.inf, act_space.shape)
        return space


def stock_actor(policy, env):
    """RLlib's own module, connectors and episode, given only the weights and the filter's moments."""
    mean_std = MeanStdFilter(update_stats=False)
    config = PPOConfig().rl_module(model_config=policy.config["model_config"])
    config.env_runners(
        env_to_module_connector=lambda *_, **__: [mean_std, PreviousBoxAction(), FlattenObservations()]
    )
    env_spaces = {"__env_single__": (env.observation_space, env.action_space)}
    to_module = config.build_env_to_module_connector(spaces=env_spaces)
    to_env = config.build_module_to_env_connector(spaces=env_spaces)
    state, (count, mean, squares) = mean_std.get_state(), policy.filter.moments
    moments = RunningStat(mean.shape)
    moments.num_pushes, moments.mean_array, moments.sum_sq_diff_array = int(count[0]), mean, squares
    state[None]["running_stats"] = [moments.to_state()]
    mean_std.set_state(state)
    spec = config.get_default_rl_module_spec()
    spec.observation_space, spec.action_space = to_module.observation_space, env.action_space
    spec.model_config = config.model_config
    module = spec.build()
    module.load_state_dict(policy.module.state_dict())
    episode, last = (
        SingleAgentEpisode(observation_space=env.observation_space, action_space=env.action_space),
        {},
    )

    @torch.no_grad()
    def act(observation, reward):
        if last:
            episode.add_env_step(observation, last.pop("actions"), reward, extra_model_outputs=dict(last))
        else:
            episode.add_env_reset(observation)
        context = {"rl_module": module, "episodes": [episode], "explore": False, "shared_data": {}}
        outputs = to_env(batch=module.forward_inference(to_module(batch={}, **context)), **context)
        action = outputs.pop("actions_for_env")[0]
        last.update({name: column[0] for name, column in outputs.items()})
        return action

    return act


def policy_in(folder):
    return find_subjects(folder)[0].policies().policies["default_policy"]


def test_with_a_filter_an_lstm_and_lopsided_bounds_all_four_ways_act_alike(checkpoint, command, tmp_path):
    folder, file, env = checkpoint(**PROCESSED), tmp_path / "models" / "policy.onnx", Walk(continuous=True)
    result = command("export", folder, "--onnx", file)
    assert result.code == 0, result.err
    assert (
        "input state float32 batch x 34 input reward float32 batch output action float32 batch x 2"
        in result.out
    )
    loaded = rlrun.load_policy(folder)
    for episode in rlrun.evaluate(folder, episodes=4, num_envs=3).episodes:
        loaded.reset()
        stock, total = play(env, stock_actor(policy_in(folder), env), episode.seed)
        assert np.ptp(stock, axis=0).min() > 1e-3
        assert episode.return_ == pytest.approx(total, rel=1e-5)
        for act in (loaded.act, onnx_actor(file, env)):
            np.testing.assert_allclose(play(env, act, episode.seed)[0], stock, atol=1e-5)
    assert b"site-packages" not in file.read_bytes()
    assert list(file.parent.iterdir()) == [file]


def test_an_exported_q_network_obeys_its_action_mask(checkpoint, tmp_path):
    folder = checkpoint("Masked", "DQN")
    exported = rlrun.export_onnx(folder, tmp_path / "policy.onnx")
    assert [port.name for port in exported.inputs] == ["obs.action_mask", "obs.observation"]
    for seed in range(3):
        ours = play(Masked(), rlrun.load_policy(folder).act, seed)
        assert play(Masked(), onnx_actor(exported.file, Masked()), seed) == ours


@pytest.mark.parametrize(
    ("run", "observations", "actions", "config"),
    [
        ("PPO", "dict", "dict", {"model_config": MEMORY, "observation_filter": "MeanStdFilter"}),
        ("PPO", "channels-first", "binary", {}),
        ("PPO", "discrete", "discrete", {"model_config": MEMORY}),
        ("PPO", "matrix", "vector", {"normalize_actions": False, "clip_actions": True}),
        ("SAC", "mixed", "matrix", {}),
    ],
)
def test_the_module_that_is_exported_acts_as_the_policy_on_any_spaces(
    run, observations, actions, config, checkpoint
):
    settings = {"observations": observations, "actions": actions}
    folder, env = checkpoint("AnySpaces", run, env_config=settings, **config), AnySpaces(**settings)
    whole = whole_policy.WholePolicy(policy_in(folder))
    state = torch.zeros(1, sum(whole.state_sizes))

    def act(observation, reward):
        nonlocal state
        parts = [torch.tensor(np.array([part])) for part in tree.flatten(observation)]
        outputs = list(whole(*parts, *[state, torch.tensor([reward])] * whole.policy.recurrent))
        state = outputs.pop() if whole.policy.recurrent else None
        return tree.unflatten_as(env.action_space.sample(), [output[0].numpy() for output in outputs])

    ours, theirs = (tree.flatten(play(env, one, 1)[0]) for one in (rlrun.load_policy(folder).act, act))
    assert len(ours) > 2
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_a_model_that_acts_otherwise_than_its_policy_is_not_written(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(whole_policy, "_for_env", lambda actions, leaf: actions)
    with pytest.raises(rlrun.RunFailure, match="does not act as"):
        rlrun.export_onnx(checkpoint(env_config={"continuous": True}), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_loaded_policy_asks_for_what_it_needs(checkpoint):
    policy = rlrun.load_policy(checkpoint(**PROCESSED))
    policy.act([0.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="reward=reward"):
        policy.act([0.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="does not fit its space"):
        policy.act([0.0], reward=1.0)


def test_each_agent_is_played_by_its_own_policy(checkpoint, command, tmp_path):
    folder = checkpoint("Relay")
    policy = rlrun.load_policy(folder)
    assert policy.agents == list(Relay.possible_agents)
    for agent in policy.agents:
        assert policy.act(policy.observation_space(agent).sample(), agent=agent) in Relay().action_space(
            agent
        )
    with pytest.raises(ValueError, match="which agent"):
        policy.act([0.0])
    result = command("export", folder, "--onnx", tmp_path / "policy.onnx")
    assert result.code == 2 and "early, steady, late with --policy" in result.err
