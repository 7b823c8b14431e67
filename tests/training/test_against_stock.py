"""Stock RLlib is the oracle for batches and updates; eager execution for captured graphs."""

import numpy as np
import pytest
import torch
import tree
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer

from rlrun.policy.fast_layers import FEWEST_PRODUCTS
from rlrun.training import batches
from rlrun.training.cycles.replay import replay_batch
from rlrun.training.replay import ReplayBuffer
from tests.sessions import same_arrays, train, trial_of
from tests.training.stock import Sampled, through_connectors

MLP = {"fcnet_hiddens": [8, 6]}
LSTM = {**MLP, "use_lstm": True, "lstm_cell_size": 7, "max_seq_len": 5}
FUSION = {**MLP, "fusionnet_hiddens": [5]}
SPREAD = {
    "env": "mpe2.simple_spread_v4:parallel_env",
    "env_config": {"max_cycles": 7},
    "policies": "independent",
}
ENVS = {
    "discrete": {"env": "CartPole-v1", "env_config": {"max_episode_steps": 14}},
    "continuous": {"env": "AnySpaces", "env_config": {"actions": "vector"}},
    "parallel": SPREAD,
    "turn-based": {"env": "Turns", "policies": "independent"},
}


def assert_close(ours, stock):
    stock = np.asarray(stock, dtype=np.float64)
    np.testing.assert_allclose(
        np.asarray(ours, dtype=np.float64), stock, rtol=1e-5, atol=1e-5 * np.abs(stock).max() + 1e-9
    )


def sample(run, env, model, **config):
    amount = {"episodes": 6} if "policies" in ENVS[env] else {"steps": 90}
    return Sampled(trial_of(run, model_config=model, **ENVS[env], **config), **amount)


@pytest.mark.parametrize("model", [MLP, LSTM], ids=["feed-forward", "recurrent"])
@pytest.mark.parametrize("env", ENVS)
def test_ppo_s_batch_is_stock_s_on_the_real_rows(env, model):
    settings = {"gamma": 0.9, "lambda_": 0.8}
    ours = sample("PPO", env, model, **settings)
    if "policies" not in ENVS[env]:
        assert {segment.ending for segment in ours.rows.segments} >= {1, 2}
    learner = ours.stock_learner(model, **settings)
    stock = through_connectors(learner, ours.stock_episodes(learner.module["default_policy"]))
    batch = batches.on_policy_batch(ours.policy, ours.rows)
    for name in ("obs", "actions", "rewards", "action_logp", "action_dist_inputs", "value_targets"):
        assert_close(batch[name], stock[name][stock["loss_mask"]])
    assert np.corrcoef(batch["advantages"], stock["advantages"][stock["loss_mask"]])[0, 1] > 1 - 1e-6


@pytest.mark.parametrize("model", [MLP, LSTM], ids=["feed-forward", "recurrent"])
@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize("run", ["IMPALA", "APPO"])
def test_the_vtrace_batch_is_stock_s_with_its_bootstrap_rows(run, env, model):
    ours = sample(run, env, model)
    learner = ours.stock_learner(model)
    stock = through_connectors(learner, ours.stock_episodes(learner.module["default_policy"]))
    batch = ours.policy.nest(batches.vtrace_batch(ours.policy, ours.rows, trajectory_length=10))
    count, real = len(stock["loss_mask"]), stock["loss_mask"]
    assert np.array_equal(batch["loss_mask"][:count], real) and not batch["loss_mask"][count:].any()
    for name in ("actions", "rewards", "action_logp", "terminateds"):
        assert_close(batch[name][:count][real], stock[name][real])
    shown = np.arange(5) < stock["seq_lens"][:, None] if ours.policy.recurrent else slice(None)
    assert_close(batch["obs"][:count][shown], stock["obs"][shown])
    for part, stock_part in zip(
        tree.flatten(batch.get("state_in", ())), tree.flatten(stock.get("state_in", ())), strict=True
    ):
        assert_close(part[:count], stock_part)


def test_vtrace_bootstraps_a_time_limit():
    """With no reward and a value of 10 everywhere, one step's target is 9."""
    ours = Sampled(trial_of("IMPALA", env_config={"length": 1, "truncate": True}, gamma=0.9), steps=1)
    ours.rows.columns["rewards"][:] = 0.0
    weight, bias = ours.policy.module.vf.parameters()
    weight.data.zero_(), bias.data.fill_(10.0)
    ours.learner.update(batches.vtrace_batch(ours.policy, ours.rows, trajectory_length=10), log=True)
    assert ours.learner.metrics()["mean_vf_loss"] == pytest.approx(0.5 * (10 - 9) ** 2, rel=1e-4)


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize(
    ("run", "env"), [("DQN", "discrete"), ("SAC", "continuous"), ("DQN", "parallel"), ("DQN", "turn-based")]
)
def test_replayed_transitions_are_stock_s(run, env, n_step):
    ours = sample(run, env, FUSION if run == "SAC" else MLP)
    learner = ours.stock_learner(FUSION if run == "SAC" else MLP)
    stock_buffer, buffer = EpisodeReplayBuffer(), ReplayBuffer(ours.policy.config["replay_buffer_config"])
    episodes = ours.stock_episodes(learner.module["default_policy"])
    lengths = {episode.id_: len(episode) for episode in episodes}
    stock_buffer.add(episodes)
    buffer.add(ours.rows)
    n_step = min(n_step, 2) if env == "turn-based" else n_step
    drawn = stock_buffer.sample(num_items=200, n_step=n_step, gamma=0.9, sample_episodes=True, lookback=0)
    # Where the steps would pass an episode's end, stock forgets that it ended, and still discounts n of them.
    inside = [one for one in drawn if one.t_started + n_step <= lengths[one.id_]]
    stock = through_connectors(learner, inside)
    steps = np.flatnonzero(buffer.links["next"][: len(buffer)] >= 0)
    every = buffer.transitions(steps, n_step=n_step, gamma=0.9)
    places = [np.flatnonzero((every["obs"] == observation).all(axis=1))[0] for observation in stock["obs"]]
    for name in (
        "new_obs",
        "rewards",
        "terminateds",
        "n_step",
        *(["actions"] if env != "turn-based" else []),
    ):
        assert_close(every[name][places], stock[name])


def test_replayed_sequences_are_what_was_acted():
    ours = sample("R2D2", "discrete", LSTM, burn_in=2)
    episodes = ours.stock_episodes(ours.stock_learner(LSTM).module["default_policy"])
    buffer = ReplayBuffer(ours.policy.config["replay_buffer_config"], stride=5)
    buffer.add(ours.rows)
    ours.policy.config |= {"train_batch_size": 7 * 300, "zero_init_states": False}
    batch = ours.policy.nest(replay_batch(ours.learner, buffer, np.random.default_rng(0))[1])
    starts = {
        episode.get_observations(t).tobytes(): (episode, t)
        for episode in episodes
        for t in range(len(episode))
    }
    learned = set()
    for row, mask in enumerate(batch["loss_mask"]):
        episode, first = starts[batch["obs"][row, 0].tobytes()]
        end = first + np.flatnonzero(mask)[-1] + 1
        assert mask.argmax() == (2 if first else 0)
        assert_close(batch["obs"][row, : end - first], episode.get_observations(slice(first, end)))
        assert_close(
            batch["new_obs"][row, : end - first], episode.get_observations(slice(first + 1, end + 1))
        )
        assert_close(
            batch["next_state_in"]["h"][row], episode.get_extra_model_outputs("state_out", first)["h"]
        )
        stored = episode.get_extra_model_outputs("state_out", first - 1)["c"] if first else np.zeros((1, 7))
        assert_close(batch["state_in"]["c"][row], stored)
        learned |= {(episode.id_, first + position) for position in np.flatnonzero(mask)}
    assert len(learned) == 90


CLIPPED = {"gamma": 0.9, "grad_clip": 0.05, "grad_clip_by": "global_norm"}
PPO = {
    **CLIPPED,
    "lr": 0.01,
    "clip_param": 0.01,
    "vf_clip_param": 3.0,
    "vf_loss_coeff": 0.7,
    "entropy_coeff": 0.02,
    "kl_coeff": 0.5,
}
IMPALA = {
    **CLIPPED,
    "lr": 0.01,
    "vf_loss_coeff": 0.7,
    "entropy_coeff": 0.02,
    "vtrace_clip_rho_threshold": 0.9,
    "vtrace_clip_pg_rho_threshold": 0.8,
}
APPO = {**IMPALA, "clip_param": 0.01, "use_kl_loss": True, "kl_coeff": 0.3}
DQN = {**CLIPPED, "lr": 0.01, "tau": 0.3, "target_network_update_freq": 1}
SAC = {
    "gamma": 0.9,
    "actor_lr": 0.01,
    "critic_lr": 0.02,
    "alpha_lr": 0.03,
    "initial_alpha": 0.4,
    "tau": 0.3,
    "target_entropy": -0.5,
}
UPDATES = [
    *[("PPO", env, MLP, PPO) for env in ENVS],
    ("PPO", "discrete", LSTM, PPO),
    (
        "PPO",
        "continuous",
        {**MLP, "vf_share_layers": True, "free_log_std": True},
        {**PPO, "grad_clip_by": "value"},
    ),
    ("PPO", "discrete", MLP, {**PPO, "grad_clip_by": "norm", "use_kl_loss": False}),
    ("IMPALA", "discrete", MLP, IMPALA),
    ("IMPALA", "turn-based", LSTM, IMPALA),
    ("APPO", "continuous", MLP, APPO),
    ("APPO", "parallel", LSTM, APPO),
    ("DQN", "discrete", MLP, DQN),
    ("DQN", "parallel", MLP, {**DQN, "double_q": False, "dueling": False, "td_error_loss_fn": "mse"}),
    ("DQN", "discrete", MLP, {**DQN, "dueling": False, "num_atoms": 5, "v_min": -1.0, "v_max": 4.0}),
    ("PPO", "continuous", {**MLP, "fcnet_hiddens": [1024, FEWEST_PRODUCTS // 1024 // 16]}, {}),
    ("R2D2", "discrete", LSTM, DQN),
    ("SAC", "continuous", FUSION, SAC),
    ("SAC", "discrete", FUSION, SAC),
    (
        "TQC",
        "continuous",
        FUSION,
        {**SAC, "n_quantiles": 6, "n_critics": 3, "top_quantiles_to_drop_per_net": 1},
    ),
]


def minibatch_of(ours):
    rng, run = np.random.default_rng(0), ours.trial.run
    if run == "PPO":
        return next(batches.on_policy_minibatches(ours.policy, ours.rows, updates=1, size=16, rng=rng))
    if run in ("IMPALA", "APPO"):
        ours.learner.rllib.config.rollout_fragment_length = 10
        return batches.vtrace_batch(ours.policy, ours.rows, trajectory_length=10)
    buffer = ReplayBuffer(
        ours.policy.config["replay_buffer_config"], stride=5 if ours.policy.recurrent else 1
    )
    buffer.add(ours.rows)
    return replay_batch(ours.learner, buffer, rng)[1]


@pytest.mark.parametrize(("run", "env", "model", "settings"), UPDATES)
def test_updates_give_stock_s_loss_gradients_and_weights(run, env, model, settings):
    # Stock's DQN has a setting for Adam's epsilon, and does not use it.
    ours = sample(run, env, model, **settings, **({"adam_epsilon": 1e-8} if run in ("DQN", "R2D2") else {}))
    stock, minibatch = ours.stock_learner(model, **settings), minibatch_of(ours)
    module = stock.module["default_policy"]
    for clock in (10, 20, 30):
        timesteps = {"num_env_steps_sampled_lifetime": clock}
        torch.manual_seed(clock)
        stock.before_gradient_based_update(timesteps=timesteps)
        _, losses, _ = stock._update({"default_policy": ours.policy.nest(ours.policy.tensors(minibatch))})
        stock.metrics.log_value(("default_policy", "num_module_steps_trained"), 1)
        stock.after_gradient_based_update(timesteps=timesteps)
        torch.manual_seed(clock)
        ours.learner.begin(clock)
        ours.learner.update(minibatch, log=True)
        ours.learner.end(1)

        assert_close(ours.learner.metrics()["total_loss"], losses["default_policy"].detach())
        saved = ours.learner.state().arrays
        for name, optimizer in stock.get_optimizers_for_module("default_policy"):
            # Adam's first moment is the running mean of the clipped gradients.
            moments = {
                index: state["exp_avg"].ravel() for index, state in optimizer.state_dict()["state"].items()
            }
            assert_close(
                np.concatenate([saved[f"{name}/{i}/exp_avg"].ravel() for i in moments]),
                torch.cat(list(moments.values())),
            )
        assert_close(
            *(
                torch.cat([t.ravel() for t in m.state_dict().values() if t.numel() > 1])
                for m in (ours.policy.module, module)
            )
        )


MORE_ENVS = {
    "masked": {"env": "Masked"},
    "image": {"env": "AnySpaces", "env_config": {"observations": "mixed"}},
}
FALLING = [[0, 0.01], [600, 0.001]]
MOVING = {"lr": FALLING, "entropy_coeff": FALLING}
WIDE = {"fcnet_hiddens": [512, FEWEST_PRODUCTS // 512 // 32]}
"""Large enough for the fast layers, in minibatches of 32."""


@pytest.mark.parametrize(
    ("run", "env", "config"),
    [
        ("PPO", "discrete", MOVING),
        ("PPO", "continuous", {**MOVING, "model_config": LSTM}),
        ("PPO", "continuous", {**MOVING, "model_config": WIDE}),
        ("PPO", "parallel", MOVING),
        ("PPO", "turn-based", MOVING),
        ("IMPALA", "discrete", {**MOVING, "train_batch_size": 10}),
        ("APPO", "discrete", {**MOVING, "use_kl_loss": True, "model_config": LSTM}),
        (
            "DQN",
            "discrete",
            {"lr": FALLING, "replay_buffer_config": {"type": "PrioritizedEpisodeReplayBuffer"}},
        ),
        ("R2D2", "discrete", {"lr": FALLING, "burn_in": 2}),
        ("DQN", "masked", {"lr": FALLING}),
        ("PPO", "masked", MOVING),
        ("PPO", "image", MOVING),
        ("SAC", "continuous", {"actor_lr": FALLING}),
        ("SAC", "discrete", {"critic_lr": FALLING}),
        ("TQC", "continuous", {"alpha_lr": FALLING}),
    ],
)
def test_captured_graphs_learn_exactly_what_eager_code_does(run, env, config, monkeypatch):
    monkeypatch.setattr("rlrun.training.learner.UPDATES_BEFORE_CAPTURE", 2)
    monkeypatch.setattr("rlrun.policy.policy.CALLS_BEFORE_CAPTURE", 2)
    stop = {"timesteps_total": 640 if run in ("PPO", "APPO") else 320}
    captured, eager = (
        train(run, stop=stop, graph_capture=on, **(ENVS | MORE_ENVS)[env], **config) for on in (True, False)
    )
    learner = next(iter(captured.session.trainer.learners.values()))
    assert learner.gradients.graphs and learner.policy.choosers[True].graphs
    assert captured.counts.gradient_updates >= 20
    assert same_arrays(captured.checkpoint.learned.arrays, eager.checkpoint.learned.arrays)
