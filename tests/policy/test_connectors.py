from collections import Counter

import numpy as np
import pytest
import torch
from ray.rllib.connectors.common.add_states_from_episodes_to_batch import AddStatesFromEpisodesToBatch

from rlrun.envs.interface import Start
from rlrun.envs.sub_envs import open_envs
from rlrun.evaluation.loop import evaluation_loop
from rlrun.policy import connector_state
from rlrun.policy.episodes import to_episodes
from rlrun.policy.policy_set import EvaluationActor, PolicySet
from tests.sessions import same_arrays, start, train, trial_of
from tests.training.stock import Sampled

OWN = "tests.policy.own_code"
CLOCK = f"{OWN}.Clock"
EXAMPLES = "ray.rllib.examples"


def replayed(driven, name="default_policy"):
    """What each step's module saw, and the reward, in the order in which replay stored them."""
    buffer = driven.session.trainer.cycle.buffers[name]
    is_step = buffer.links["next"][: len(buffer)] >= 0
    return [buffer.columns[key][: len(buffer)][is_step] for key in ("obs", "actions", "rewards")]


def test_chunks_continue_their_episode_and_its_recurrent_state():
    sampled = Sampled(trial_of(env_config={"length": 6}, model_config={"use_lstm": True}), steps=9)
    rows, policy = sampled.rows.between(2, 9), sampled.policy
    first, second = chunks = to_episodes(rows, policy)
    assert [(c.t_started, len(c), c.is_terminated) for c in chunks] == [(2, 4, True), (0, 3, False)]
    assert first.id_ != second.id_
    assert first.get_observations()[:, 0] == pytest.approx([0.2, 0.3, 0.4, 0.5, 0.6])
    piece = AddStatesFromEpisodesToBatch(as_learner_connector=True)
    (state,) = piece(rl_module=policy.module, batch={}, episodes=[first])["state_in"][first.id_,]
    assert same_arrays(policy.state.flatten(state), {n: rows.columns[n][:1] for n in policy.state.names})


def test_the_module_sees_earlier_actions_and_rewards_across_rounds():
    driven = train("DQN", CLOCK, stop={"timesteps_total": 15}, env_to_module_connector=f"{OWN}:history")
    seen, actions, rewards = (column.reshape(3, 5, -1) for column in replayed(driven))
    assert seen[:, :, 0].tolist() == [[1, 2, 3, 4, 5]] * 3
    assert np.array_equal(seen[:, 2:, 1:3], np.eye(2)[actions[:, :-2, 0]])
    assert np.array_equal(seen[:, 1:, 3:5], np.eye(2)[actions[:, :-1, 0]])
    assert np.array_equal(seen[:, 1:, 5:], rewards[:, :-1])


def test_frames_are_stacked_once_and_the_last_observation_too():
    connectors = {"env_to_module_connector": f"{OWN}:frames", "learner_connector": f"{OWN}:learner_frames"}
    driven = train("DQN", CLOCK, stop={"timesteps_total": 5}, env_config={"shape": [1, 1, 1]}, **connectors)
    stored = driven.session.trainer.cycle.buffers["default_policy"].columns["obs"][:6]
    assert stored.tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 5, 6]]


def test_the_env_and_the_learner_get_the_action_that_a_piece_chose():
    driven = train("DQN", CLOCK, stop={"timesteps_total": 20}, module_to_env_connector=f"{OWN}:AlwaysOne")
    assert [episode["return"] for episode in driven.all("episodes")] == [10.0] * 4
    assert replayed(driven)[1].tolist() == [1] * 20


def test_a_learner_connector_shapes_rewards_but_not_scores():
    curiosity = f"{EXAMPLES}.connectors.classes.count_based_curiosity:CountBasedCuriosity"
    driven = train("DQN", CLOCK, stop={"timesteps_total": 15}, learner_connector=curiosity)
    _, actions, rewards = replayed(driven)
    assert rewards - (actions + 1) == pytest.approx([1] * 5 + [1 / 2] * 5 + [1 / 3] * 5)
    assert sum(episode["return"] for episode in driven.all("episodes")) == (actions + 1).sum()


def test_a_learner_connectors_column_reaches_the_users_loss(seen):
    own = {"learner_connector": f"{OWN}:AddsColumn", "learner_class": f"{OWN}:NotingLearner"}
    train("PPO", CLOCK, stop={"timesteps_total": 64}, **own)
    assert len(seen) == 4
    assert all(np.array_equal(batch["step"] + 1, batch["obs"][:, 0]) for batch in seen)


def test_a_learner_connector_looks_back_as_far_as_it_is_told(seen):
    own = {"learner_connector": f"{OWN}:LooksBack", "episode_lookback_horizon": 2}
    train("DQN", CLOCK, stop={"timesteps_total": 5}, rollout_fragment_length=1, **own)
    assert [before for _, before in seen] == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 2, 3], [0, 3, 4]]


def test_evaluation_finds_a_pieces_saved_state_at_every_step(seen):
    own = {"env_to_module_connector": f"{OWN}:Visits", "callbacks": {"on_episode_end": f"{OWN}:note_episode"}}
    trial = trial_of(env=CLOCK, stop={"episodes_total": 2}, **own)
    policies = PolicySet.from_state(trial, start(trial).finish().checkpoint.learned)
    actor, starts = EvaluationActor(policies, explore=True, clock=0), [Start(id=1), Start(id=2)]
    evaluation_loop(trial, open_envs(trial, [(0, 0)]), actor, starts).spend()
    assert [np.ravel(episode.get_observations()).tolist() for episode in seen[2:]] == [
        [14, 15, 16, 17, 18, 19]
    ] * 2


def test_state_keeps_its_types_without_a_pickle():
    state = {None: (1, {2}), 3: Counter({(0, 1): 2}), "a": [np.float32(0.5), np.eye(2), torch.ones(1), b"x"]}
    assert repr(connector_state._unpack(connector_state._pack(state))) == repr(state)


def test_a_joint_preprocessor_gives_each_agent_its_own_space():
    env = f"{EXAMPLES}.envs.classes.multi_agent.double_row_corridor_env.DoubleRowCorridorEnv"
    driven = train(
        env=env, env_to_module_connector=f"{OWN}:rows_of_others", evaluation_interval=3, horizon=30
    )
    policies = driven.session.trainer.policies.policies
    assert policies["agent_1"].observation_space.shape == (3,) != policies["agent_0"].observation_space.shape
    assert driven.counts.env_steps == 200 and driven.counts.gradient_updates > 0


@pytest.mark.parametrize(
    ("run", "settings", "message"),
    [
        ("PPO", {"env_to_module_connector": f"{OWN}:Unsaveable"}, "get_state gave the type object"),
        ("PPO", {"env_to_module_connector": f"{OWN}:Clock"}, "must give a ConnectorV2"),
        ("PPO", {"env_to_module_connector": f"{OWN}:AddsColumn"}, "added ['step'] to the batch"),
        ("PPO", {"learner_connector": f"{OWN}:AddsObservations"}, "put `obs` into the batch"),
        ("DQN", {"learner_connector": f"{OWN}:AddsColumn"}, "replay has no column"),
        ("PPO", {"learner_class": f"{OWN}:ConnectingLearner"}, "Name it in learner_connector"),
    ],
)
def test_what_cannot_be_honoured_fails_plainly(run, settings, message):
    error = start(trial_of(run, **settings)).until().last.error
    assert message in error and "Traceback" not in error
