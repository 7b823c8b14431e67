import base64
import copy
import json
import pickle
from pathlib import Path

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.marwil import MARWILConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_prelearner import OfflinePreLearner
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.compression import pack as compress

from rlrun.api.evaluation import evaluate
from rlrun.api.planning import plan
from rlrun.notices import UserError
from rlrun.runs.checkpoint_store import write_checkpoint
from rlrun.training.packing import pack
from rlrun.training.rllib_learner import CONFIG_CLASSES
from tests.envs import read_tally
from tests.sessions import experiment, resume, same_arrays, start, train, trial_of

CONTINUOUS = {"continuous": True}


def stored(driven, folder):
    write_checkpoint(folder, driven.checkpoint)
    return folder


def record(tmp_path, env="Counting", *, episodes=4, **env_config):
    source = stored(
        train("PPO", env, stop={"timesteps_total": 1}, env_config=env_config), tmp_path / "source"
    )
    evaluate(source, episodes=episodes, explore=True, workers=1, record=tmp_path / "data")
    return str(tmp_path / "data")


def data_of(run, path, env="Counting", **config):
    driven = start(trial_of(run, env, stop={"training_iteration": 1}, input=str(path), **config)).until()
    driven.session.close()
    if driven.last.error:
        raise UserError(driven.last.error)
    return driven.session.trainer.cycle.data


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"), **CONTINUOUS, truncate=True)


@pytest.mark.parametrize("run", ["BC", "MARWIL", "CQL", "IQL"])
def test_it_plans_trains_resumes_and_evaluates(run, recording, tally, tmp_path):
    settings = {
        "input": recording,
        "train_batch_size": 10,
        "min_train_timesteps_per_iteration": 100,
        "evaluation_interval": 1,
        "evaluation_duration": 2,
        "env_config": {**CONTINUOUS, "tally": tally},
        **({"bc_iters": 25, "num_actions": 2} if run == "CQL" else {}),
    }
    inline = experiment(run, stop={"trained_samples_total": 495}, **settings)
    (planned,) = plan(None, inline=inline).trials
    first = start(trial_of(run, stop={"trained_samples_total": 200}, **settings)).finish()
    second = resume(first, planned.trial).finish()
    counts, forecast = second.counts, planned.forecast
    assert (first.counts.trained_samples, second.last.stopped_by) == (200, "trained_samples_total")
    assert counts.trained_samples == forecast.trained_samples.exact == 500
    assert counts.gradient_updates == forecast.gradient_updates.exact == 50
    assert counts.env_steps == forecast.env_steps.exact == 0
    assert read_tally(tally).steps == counts.evaluation_env_steps == 100
    assert read_tally(tally).built == 2
    assert evaluate(stored(second, tmp_path / "last"), episodes=2, workers=1).return_mean == 10
    eager = train(run, stop=inline["stop"], **settings, graph_capture=False).checkpoint.learned.arrays
    for name, array in second.checkpoint.learned.arrays.items():
        np.testing.assert_allclose(array, eager[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_cql_leaves_cloning_after_bc_iters(recording):
    def weights(bc_iters, updates):
        settings = {"train_batch_size": 4, "input": recording, "env_config": CONTINUOUS, "bc_iters": bc_iters}
        return train("CQL", stop={"trained_samples_total": 4 * updates}, **settings).checkpoint.learned.arrays

    assert same_arrays(weights(2, 2), weights(100, 2))
    assert not same_arrays(weights(2, 3), weights(100, 3))


def test_a_recording_tells_the_spaces_so_that_no_env_is_built(recording, tally):
    assert len(data_of("BC", recording, env_config={**CONTINUOUS, "tally": tally})) == 40
    assert read_tally(tally).built == 0


def test_a_recording_has_what_the_env_saw_and_did(recording):
    table = pq.read_table(recording).to_pydict()
    assert table["t"] == [*range(10)] * 4 and len(set(table["eps_id"])) == 4
    assert table["truncateds"] == ([False] * 9 + [True]) * 4 and not any(table["terminateds"])
    np.testing.assert_allclose(np.array(table["obs"])[:, 0], np.array(table["t"]) / 10, rtol=1e-6)
    np.testing.assert_allclose(np.array(table["new_obs"])[:, 0], (np.array(table["t"]) + 1) / 10, rtol=1e-6)
    np.testing.assert_allclose(table["actions_for_env"], np.array(table["actions"]) * 2 + 1, atol=1e-6)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [("mixed", "dict"), ("discrete", "multi-discrete"), ("tuple", "matrix"), ("channels-first", "discrete")],
)
def test_any_spaces_go_through_a_recording(observations, actions, tmp_path):
    config = {"observations": observations, "actions": actions}
    path = record(tmp_path, "AnySpaces", **config)
    data = data_of("MARWIL", path, "AnySpaces", env_config=config, train_batch_size=4)
    assert len(data) == pq.read_table(path).num_rows


def test_a_second_recording_into_one_folder_is_refused(recording):
    with pytest.raises(UserError, match="new or empty"):
        evaluate(Path(recording).with_name("source"), episodes=1, record=recording)


OBSERVATIONS = np.arange(21, dtype=np.float32).reshape(7, 3)
# A terminated episode of three steps, and a truncated one of two. The env's bounds are -1 and 3.
STEPS = {
    "eps_id": ["a", "a", "a", "b", "b"],
    "obs": OBSERVATIONS[[0, 1, 2, 4, 5]].tolist(),
    "new_obs": OBSERVATIONS[[1, 2, 3, 5, 6]].tolist(),
    "actions": [[0.0, 2.0]] * 5,
    "rewards": [1.0, 2.0, 4.0, 8.0, 16.0],
    "terminateds": [False, False, True, False, False],
}
IN_NETWORK_UNITS = [[-0.5, 0.5]] * 5


def plain_columns(folder):
    pq.write_table(pa.table(STEPS), folder / "steps.parquet")


def interleaved_columns(folder):
    pq.write_table(pa.table(STEPS).take([0, 3, 1, 4, 2]), folder / "steps.parquet")


def rllib_columns(folder):
    packed = {
        name: [compress(np.array(row, np.float32)) for row in STEPS[name]] for name in ("obs", "new_obs")
    }
    table = pa.table({**STEPS, **packed, "actions": IN_NETWORK_UNITS, "weights_seq_no": [0] * 5})
    pq.write_table(table, folder / "steps.parquet")


def rllib_episodes(folder):
    whole = SingleAgentEpisode(observations=[OBSERVATIONS[0]])
    for observation, reward in zip(OBSERVATIONS[1:3], (1.0, 2.0), strict=True):
        whole.add_env_step(observation, np.array([-0.5, 0.5]), reward)
    rest = whole.cut(len_lookback_buffer=1)
    rest.add_env_step(OBSERVATIONS[3], np.array([-0.5, 0.5]), 4.0, terminated=True)
    other = SingleAgentEpisode(observations=[OBSERVATIONS[4]])
    for observation, reward in zip(OBSERVATIONS[5:], (8.0, 16.0), strict=True):
        other.add_env_step(observation, np.array([-0.5, 0.5]), reward)
    items = [pack(episode.get_state()) for episode in (whole, other.to_numpy(), rest)]
    pq.write_table(pa.table({"item": items}), folder / "steps.parquet")


def classic_json(folder):
    batch = {**STEPS, "type": "SampleBatch", "obs": compress(np.array(STEPS["obs"]))}
    batch["dones"] = batch.pop("terminateds")
    (folder / "output.json").write_text(json.dumps({"policy_batches": {"default_policy": batch}}) + "\n\n")


@pytest.mark.parametrize(
    "write", [plain_columns, interleaved_columns, rllib_columns, rllib_episodes, classic_json]
)
def test_every_format_gives_the_same_steps(write, tmp_path):
    write(tmp_path)
    batch = data_of("IQL", tmp_path, env_config=CONTINUOUS, train_batch_size=4).transitions(np.arange(5))
    found = {name: column[batch["rewards"].argsort()].tolist() for name, column in batch.items()}
    assert found == {name: STEPS[name] for name in found} | {"actions": IN_NETWORK_UNITS}


def test_marwils_value_targets_are_those_of_stock_rllib(tmp_path):
    plain_columns(tmp_path)
    settings = {"input": str(tmp_path), "env_config": CONTINUOUS, "gamma": 0.5, "train_batch_size": 4}
    trainer = train("MARWIL", stop={"training_iteration": 1}, **settings).session.trainer
    policy = trainer.policies.policies["default_policy"]
    config = MARWILConfig().training(gamma=0.5)
    stock = OfflinePreLearner.__new__(OfflinePreLearner)
    stock.config = config
    columns = {name: np.array(values) for name, values in STEPS.items()}
    columns |= {name: columns[name].astype(np.float32) for name in ("obs", "new_obs")}
    batch = config.build_learner_connector(policy.observation_space, policy.action_space)(
        rl_module=trainer.learners["default_policy"].rllib.module,
        batch={},
        episodes=stock._map_to_episodes(columns | {"eps_id": np.arange(5)})["episodes"],
        shared_data={},
    )["default_policy"]
    expected = np.asarray(batch["value_targets"])[np.asarray(batch["loss_mask"])]
    np.testing.assert_allclose(trainer.cycle.batch(np.arange(5))["value_targets"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("run", "changes"), [("BC", {}), ("MARWIL", {}), ("CQL", {}), ("CQL", {"bc_iters": 0}), ("IQL", {})]
)
def test_an_update_is_that_of_stock_rllib(run, changes, tmp_path):
    plain_columns(tmp_path)
    model = {"fcnet_hiddens": [8], "vf_share_layers": False, "fusionnet_hiddens": [8]}
    settings = {"input": str(tmp_path), "env_config": CONTINUOUS, "model_config": model, **changes}
    driven = start(trial_of(run, stop={"training_iteration": 1}, **settings))
    driven.advance()
    trainer = driven.session.trainer
    ours = trainer.learners["default_policy"]
    config = CONFIG_CLASSES[run]().training(**changes).rl_module(model_config=model)
    spaces = {"default_policy": (ours.policy.observation_space, Box(-1.0, 1.0, (2,)))}
    spec = MultiRLModuleSpec(rl_module_specs={"default_policy": config.get_rl_module_spec(spaces=spaces)})
    stock = config.get_default_learner_class()(config=config, module_spec=spec)
    stock.build()
    before = copy.deepcopy(ours.policy.module.state_dict())
    stock.module["default_policy"].load_state_dict(before)
    batch = trainer.cycle.batch(np.arange(5))
    torch.manual_seed(0)
    stock.update(batch=SampleBatch(dict(batch)).as_multi_agent())
    torch.manual_seed(0)
    ours.begin(5)
    ours.update(batch, log=True)
    ours.end(5)
    after = ours.policy.module.state_dict()
    torch.testing.assert_close(after, stock.module["default_policy"].state_dict(), rtol=1e-5, atol=1e-6)
    assert any((after[name] - before[name]).abs().max() > 5e-5 for name in after)


def test_cloning_needs_only_observations_and_actions(tmp_path):
    pq.write_table(pa.table(STEPS).select(["obs", "actions"]), tmp_path / "steps.parquet")
    data = data_of(
        "BC", tmp_path, env_config=CONTINUOUS, actions_in_input_normalized=True, train_batch_size=4
    )
    assert data.decisions(np.arange(1))["actions"].tolist() == [[0.0, 1.0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "no column 'rewards'"),
        ({"rewards": [1.0, 2.0, float("nan"), 4.0, 5.0]}, "NaN"),
        ({"rewards": [1.0, 2.0, None, 4.0, 5.0]}, "rewards has gaps"),
        ({"obs": [[1.0, 2.0]] * 5}, "does not fit its space"),
        ({"actions": [0, 1, 2, 0, 1]}, "action outside"),
        ({"actions": [0, 1, 0.5, 0, 1]}, "action outside"),
        ({"obs": [base64.b64encode(lz4.frame.compress(pickle.dumps(Path()))).decode()] * 5}, "only arrays"),
    ],
)
def test_bad_data_is_named(changes, message, tmp_path):
    columns = {name: values for name, values in (STEPS | {"actions": [0] * 5} | changes).items() if values}
    pq.write_table(pa.table(columns), tmp_path / "steps.parquet")
    with pytest.raises(UserError, match=f"^Cannot learn from .*steps.parquet: .*{message}"):
        data_of("MARWIL", tmp_path)


@pytest.mark.parametrize("name", ["steps.parquet", "steps.json"])
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_text("half a fi")
    with pytest.raises(UserError, match=f"^Cannot learn from .*{name}: it is damaged"):
        data_of("BC", tmp_path)


def test_a_clone_of_ppo_balances_the_pole(tmp_path):
    model = {"fcnet_hiddens": [32, 32]}
    teacher = train(
        "PPO",
        "CartPole-v1",
        stop={"timesteps_total": 30_720},
        model_config=model,
        num_envs_per_env_runner=16,
        train_batch_size=1024,
        minibatch_size=256,
        num_epochs=10,
        lr=0.002,
        lambda_=0.95,
        vf_clip_param=1e4,
    )
    data = tmp_path / "data"
    evaluate(stored(teacher, tmp_path / "teacher"), episodes=16, explore=True, workers=1, record=data)
    settings = {"model_config": model, "input": str(data), "train_batch_size": 256, "lr": 0.003}
    clone = train("BC", "CartPole-v1", stop={"trained_samples_total": 128_000}, **settings)
    assert evaluate(stored(clone, tmp_path / "clone"), episodes=20, workers=1).return_mean >= 400
