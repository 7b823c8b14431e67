"""RLlib's example modules, learners and envs, as what users would write."""

import numpy as np
import pytest

from tests.sessions import resume, same_arrays, start, train, trial_of

OWN = "tests.policy.own_code"
ENVS, MODULES, LEARNERS = (
    f"ray.rllib.examples.{kind}.classes" for kind in ("envs", "rl_modules", "learners")
)
GAMES = f"{ENVS}.multi_agent"
RANDOM = {"rl_module_spec": {"module_class": f"{MODULES}.random_rlm.RandomRLModule"}}


@pytest.mark.parametrize(
    ("run", "env", "module", "model"),
    [
        # The env refuses a masked action.
        ("PPO", f"{OWN}.masked_env", "action_masking_rlm.ActionMaskingTorchRLModule", {}),
        (
            "APPO",
            "CartPole-v1",
            "lstm_containing_rlm.LSTMContainingRLModuleWithTargetNetwork",
            {"dense_layers": [8], "lstm_cell_size": 8},
        ),
        (
            "PPO",
            f"{ENVS}.correlated_actions_env.CorrelatedActionsEnv",
            "autoregressive_actions_rlm.AutoregressiveActionsRLM",
            {},
        ),
    ],
)
def test_a_users_module_learns_evaluates_and_resumes(run, env, module, model):
    settings = {"rl_module_spec": {"module_class": f"{MODULES}.{module}"}, "model_config": model}
    trial = trial_of(
        run, env, stop={"timesteps_total": 80}, evaluation_interval=2, evaluation_duration=1, **settings
    )
    first = start(trial).finish()
    second = resume(first, trial, {"timesteps_total": 160}).finish()
    assert type(second.session.trainer.policies.policies["default_policy"].module).__name__ in module
    assert second.counts.env_steps == 160 and second.counts.evaluation_env_steps > 0
    assert not same_arrays(*(driven.session.trainer.policies.weights() for driven in (first, second)))


def test_a_users_catalog_builds_the_network():
    arrays = train(rl_module_spec={"catalog_class": f"{OWN}:WideCatalog"}).checkpoint.learned.arrays
    assert arrays["default_policy/weights/encoder.actor_encoder.net.mlp.0.weight"].shape == (13, 3)


def test_a_users_loss_is_learned_from_and_logged():
    learner = f"{LEARNERS}.custom_ppo_loss_fn_learner.PPOTorchLearnerWithWeightRegularizerLoss"
    lower, higher = (
        train(learner_class=learner, learner_config_dict={"regularizer_coeff": sign * 1e4}).all("iterations")[
            -1
        ]
        for sign in (1, -1)
    )
    assert lower["learners/default_policy/mean_weight"] < higher["learners/default_policy/mean_weight"]


def test_a_users_optimizers_keep_their_own_rates_and_state():
    learner = f"{LEARNERS}.separate_vf_lr_and_optimizer_learner.PPOTorchLearnerWithSeparateVfOptimizer"
    trial = trial_of(stop={"timesteps_total": 64}, learner_class=learner, learner_config_dict={"lr_vf": 0.25})
    resumed = resume(start(trial).finish(), trial, {"timesteps_total": 128}).finish()
    assert resumed.all("iterations")[-1]["learners/default_policy/optim_for_vf_learning_rate"] == 0.25
    assert resumed.checkpoint.learned.arrays["default_policy/learner/optim_for_vf/0/step"] == 8


def test_a_scripted_opponent_plays_and_follows_the_seed():
    settings = {
        "policy_mapping_fn": {"player1": "learner", "player2": "opponent"},
        "policies_to_train": ["learner"],
        "algorithm_config_overrides_per_module": {"opponent": RANDOM},
        "evaluation_interval": 4,
    }
    first, second = (train(env=f"{GAMES}.tic_tac_toe.TicTacToe", **settings) for _ in range(2))
    assert first.all("evaluations") == second.all("evaluations") != []
    assert same_arrays(first.checkpoint.learned.arrays, second.checkpoint.learned.arrays)
    assert not any(name.startswith("opponent") for name in first.checkpoint.learned.arrays)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (RANDOM, "must be a TorchRLModule with ValueFunctionAPI"),
        ({"rl_module_spec": {"module_class": f"{OWN}:Clock"}}, "subclass of RLlib's RLModule"),
        ({"learner_class": f"{OWN}:Clock"}, "subclass of RLlib's Learner"),
    ],
)
def test_a_class_that_cannot_serve_is_refused(settings, message):
    assert message in start(trial_of(**settings)).until().last.error


@pytest.mark.parametrize(
    "env",
    [
        "guess_the_number_game.GuessTheNumberGame",
        "two_step_game.TwoStepGame",
        "rock_paper_scissors.RockPaperScissors",
        "tic_tac_toe.TicTacToe",
    ],
)
def test_rllibs_games_score_as_rllibs_episodes_do(env, seen):
    driven = train(env=f"{GAMES}.{env}", stop={"episodes_total": 20}, on_episode_end=f"{OWN}:note_episode")
    assert [(episode["length"], episode["return"]) for episode in driven.all("episodes")] == [
        (episode.env_steps(), pytest.approx(episode.get_return())) for episode in seen
    ]
    assert len(seen) == 20


def test_an_rllib_env_goes_on_while_an_agent_waits(seen):
    own = {"policies": "independent", "on_episode_end": f"{OWN}:note_episode"}
    driven = train("DQN", f"{OWN}.Pausing", stop={"episodes_total": 1}, **own)
    (episode,) = driven.all("episodes")
    assert (episode["length"], episode["ended_by"], episode["agent_returns"]) == (
        4,
        "truncated",
        {"a": 15, "b": 10},
    )
    assert (driven.counts.agent_steps, seen[0].get_return()) == (3, 25)
    assert np.array_equal(driven.session.trainer.cycle.buffers["a"].columns["rewards"][:2], [7, 8])
