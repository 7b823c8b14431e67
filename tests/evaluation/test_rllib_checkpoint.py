"""Stock RLlib trains, saves and acts; rlrun must act the same."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.utils.filter import RunningStat

from rlrun.envs.interface import Start
from rlrun.envs.sub_envs import open_envs
from rlrun.evaluation.loop import evaluation_loop
from rlrun.evaluation.rllib_checkpoint import is_rllib_checkpoint, open_rllib_checkpoint
from rlrun.notices import UserError
from rlrun.policy import connector_state
from rlrun.policy.policy_set import EvaluationActor, PolicySet
from tests.envs import read_tally
from tests.evaluation import swing
from tests.sessions import trial_of

MODEL = {"fcnet_hiddens": [8], "use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 5}
SWING = "tests.evaluation.swing"
WITHOUT_RAY = """
import ray, rlrun.cli.main
ray.init = None
rlrun.cli.main.main()
"""


def small_ppo():
    training = {"train_batch_size_per_learner": 48, "minibatch_size": 24, "num_epochs": 2, "lr": 0.03}
    return PPOConfig().env_runners(num_env_runners=0).training(**training).debugging(seed=0)


def trained(config, folder):
    """Its checkpoint, and the actions of one greedy episode on its own env runner, with its filter frozen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(folder))
        algorithm = config.build_algo()
    algorithm.train()
    algorithm.save_to_path(str(folder / "saved"))
    pieces = algorithm.env_runner._env_to_module.connectors
    pieces[0]._update_stats = False
    swing.TAKEN.clear()
    algorithm.env_runner.sample(num_episodes=1, explore=False)
    found = SimpleNamespace(pieces=pieces, actions=np.array(swing.TAKEN))
    found.weights = algorithm.learner_group._learner.module.get_state()
    algorithm.stop()
    found.path = (folder / "saved").rename(folder / "moved #1 100%")
    return found


@pytest.fixture(scope="module")
def alone(ray_instance, tmp_path_factory):
    config = small_ppo().environment(swing.Swing).env_runners(env_to_module_connector=swing.connectors)
    return trained(config.rl_module(model_config=MODEL), tmp_path_factory.mktemp("alone"))


@pytest.fixture(scope="module")
def together(ray_instance, tmp_path_factory):
    config = small_ppo().environment(swing.SwingPair, env_config={"num_agents": 3, "length": 6})
    config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent % 2}")
    config.env_runners(env_to_module_connector=swing.joint_connectors).rl_module(model_config=MODEL)
    return trained(config, tmp_path_factory.mktemp("together"))


def play(trial, make_actor, *, episodes=1, sub_envs=1):
    envs = open_envs(trial, [(0, index) for index in range(sub_envs)])
    starts = [Start(id=index, index=index, seed=index) for index in range(episodes)]
    loop = evaluation_loop(trial, envs, make_actor(envs.shape), starts)
    swing.TAKEN.clear()
    loop.spend()
    return [score.total for score in sorted(loop.take_tally().scores, key=lambda score: score.start.index)]


def play_checkpoint(path, *, explore=False, env=None, **settings):
    (checkpoint,) = pickle.loads(pickle.dumps(open_rllib_checkpoint(path, env=env)))
    return play(checkpoint.trial, lambda shape: checkpoint.actor(shape, explore=explore), **settings)


def test_a_moved_checkpoint_acts_as_rllib_does(alone):
    play_checkpoint(alone.path, episodes=2)
    assert alone.actions.std(axis=0).min() > 0.005
    np.testing.assert_allclose(swing.TAKEN, [*alone.actions, *alone.actions], rtol=1e-5)


def test_a_multi_agent_checkpoint_acts_as_rllib_does(together):
    play_checkpoint(together.path)
    assert len(together.actions) == 18
    by_step = [np.sort(np.reshape(actions, (6, 3, 2)), axis=1) for actions in (swing.TAKEN, together.actions)]
    np.testing.assert_allclose(*by_step, rtol=1e-5)


@pytest.mark.parametrize("way", ["settings", "connectors"])
def test_rlruns_policy_acts_as_rllib_does_with_the_same_weights_and_filter(alone, way):
    previous = {"lstm_use_prev_action": True, "lstm_use_prev_reward": True}
    settings = {
        "settings": {"observation_filter": "MeanStdFilter", "model_config": MODEL | previous},
        "connectors": {"env_to_module_connector": f"{SWING}:connectors", "model_config": MODEL},
    }
    trial = trial_of(env=f"{SWING}.Swing", **settings[way])

    def make_actor(shape):
        policies = PolicySet(trial, shape)
        policy = policies.policies["default_policy"]
        policy.module.load_state_dict({k: torch.tensor(v) for k, v in alone.weights[policy.name].items()})
        if way == "connectors":
            policies.user_code.load({"connectors": connector_state.packed_state(alone.pieces[:3])})
        else:
            stats = RunningStat.from_state(alone.pieces[0].get_state()[None]["running_stats"][0])
            policy.filter.load(np.array([[stats.n] * 3, stats.mean, stats.sum_sq_diff_array]))
        return EvaluationActor(policies, explore=False, clock=0)

    play(trial, make_actor)
    np.testing.assert_allclose(swing.TAKEN, alone.actions, rtol=1e-5)


@pytest.mark.parametrize("explore", [False, True])
def test_the_episodes_are_the_same_on_any_number_of_envs(together, explore):
    one, many = (play_checkpoint(together.path, explore=explore, episodes=3, sub_envs=n) for n in (1, 3))
    assert one == pytest.approx(many) and len(set(np.round(one, 3))) == (3 if explore else 1)


def test_a_registered_name_is_replaced_by_env(ray_instance, tmp_path):
    tune.register_env("only-in-that-script", lambda config: gymnasium.make("CartPole-v1"))
    config = DQNConfig().environment("only-in-that-script").reporting(min_sample_timesteps_per_iteration=5)
    path = trained(config.rl_module(model_config={"fcnet_hiddens": [8]}), tmp_path).path
    assert open_rllib_checkpoint(path)[0].saved.env_steps == 5
    for explore in (False, True):
        assert min(play_checkpoint(path, env="CartPole-v1", explore=explore, episodes=2)) >= 8


def damage(path, kind):
    module = path / "learner_group/learner/rl_module/default_policy"
    match kind:
        case "unfinished":
            (path / "algorithm_state.pkl").unlink()
        case "no weights":
            shutil.rmtree(module)
        case "no filter":
            shutil.rmtree(path / "env_runner/env_to_module_connector/MeanStdFilter")
        case "cut":
            (module / "module_state.pkl").write_bytes((module / "module_state.pkl").read_bytes()[:500])
        case "code gone":
            (path / "class_and_ctor_args.pkl").write_bytes(b"cmy_lab\nCallbacks\n.")
        case "old":
            (path / "policies/default_policy").mkdir(parents=True)
    return module if kind == "part" else path


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("unfinished", "only partly written"),
        ("no weights", "default_policy/module_state.* is missing"),
        ("no filter", "MeanStdFilter/state.* is missing"),
        ("cut", "is damaged"),
        ("code gone", "No module named 'my_lab'"),
        ("old", "old API stack"),
        ("part", "one part of a checkpoint"),
    ],
)
def test_an_unusable_checkpoint_gets_a_plain_message(alone, tmp_path, kind, message):
    path = damage(shutil.copytree(alone.path, tmp_path / "copy"), kind)
    assert is_rllib_checkpoint(path)
    with pytest.raises(UserError, match=message):
        open_rllib_checkpoint(path)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "observation space is Box"),
        ("Pendulum-v1", "action space is Box"),
        (f"{SWING}:SwingPair", "trained for one agent"),
    ],
)
def test_another_envs_spaces_are_refused(alone, env, message):
    with pytest.raises(UserError, match=message):
        play_checkpoint(alone.path, env=env)


def test_a_tuner_run_plays_exactly_200_episodes_without_ray(ray_instance, tmp_path):
    class InTheScript(gymnasium.Wrapper):
        def __init__(self, config):
            super().__init__(gymnasium.make("CartPole-v1"))
            self.tally = config.get("tally")

        def step(self, action):
            outcome = super().step(action)
            if self.tally:
                with Path(self.tally).open("a") as file:
                    file.write("se" if outcome[2] or outcome[3] else "s")
            return outcome

    config = small_ppo().environment(InTheScript).rl_module(model_config={"fcnet_hiddens": [8]})
    run = tune.RunConfig(name="plain", storage_path=str(tmp_path), stop={"training_iteration": 1}, verbose=0)
    assert not tune.Tuner("PPO", param_space=config, run_config=run).fit().errors
    experiment = (tmp_path / "plain").rename(tmp_path / "moved")
    (trial,) = experiment.glob("PPO_*")
    (last,) = open_rllib_checkpoint(trial)
    assert last.path == trial / "checkpoint_000000" and not is_rllib_checkpoint(tmp_path)
    other = shutil.copytree(trial, experiment / "other")
    assert [found.trial.id for found in open_rllib_checkpoint(experiment)] == [trial.name, other.name]

    command = [sys.executable, "-c", WITHOUT_RAY, "evaluate", str(experiment), "--trial", "0", "--json"]
    command += ["--episodes", "200", "--set", f"config.env_config.tally={tmp_path / 'tally'}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result, tally = json.loads(done.stdout), read_tally(tmp_path / "tally")
    assert (len(result["episodes"]), tally.ends, tally.steps) == (200, 200, result["env_steps"])
