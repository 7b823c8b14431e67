"""Today's vocabulary."""

import json

import pytest

from rlrun.experiment.algorithms import ALL, OFFLINE
from rlrun.experiment.installed import BUILDERS, CLASSIC_MODEL_DEFAULTS, DEFAULTS, MODEL_DEFAULTS
from rlrun.experiment.trial import from_json_keys, to_json_keys
from rlrun.experiment.vocabulary import CONFIG
from tests.experiment.reading import HEAD, config_of, errors_of, loaded, refusal, warnings_of


@pytest.fixture
def data(write):
    return str(write("", "episodes/0.parquet").parent)


@pytest.mark.parametrize("run", [name for name in ALL if name != "R2D2"])
def test_every_key_of_rllib_is_accepted_with_its_default(run, data):
    config = {**DEFAULTS["all"], **DEFAULTS[run], "model": CLASSIC_MODEL_DEFAULTS}
    if run in OFFLINE:
        config["input_"] = data
    config.pop(
        "optimization", None
    )  # RLlib keeps it beside actor_lr, with another default, and reads it no more.
    complete = config_of(run, **config)
    assert complete["gamma"] == config["gamma"]
    assert complete["train_batch_size"] == (config["train_batch_size"] or 16 * 64)


def test_every_argument_of_every_builder_and_every_model_field_is_known():
    names = [name for arguments in BUILDERS.values() for name in arguments]
    names += [f"model_config.{name}" for name in MODEL_DEFAULTS]
    assert [name for name in names if name not in CONFIG.rules] == []


def test_keys_may_be_grouped_by_builder():
    grouped = loaded(
        training={"lr": 0.01}, env_runners={"num_env_runners": 3}, framework={"framework": "torch"}
    )
    assert grouped.trials == loaded(lr=0.01, num_env_runners=3).trials
    assert grouped.trials[0].places["config.lr"].key == "config.training.lr"
    assert grouped.notices == ()


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("PPO", {"num_env_runners": 2, "train_batch_size": 4000, "minibatch_size": 128, "model_config": {}}),
        (
            "DQN",
            {
                "min_sample_timesteps_per_iteration": 1000,
                "evaluation_config": {"explore": False, "env_config": {}},
            },
        ),
        ("SAC", {"lr": None, "actor_lr": 3e-5, "train_batch_size": 256, "min_time_s_per_iteration": 0}),
        ("IMPALA", {"min_time_s_per_iteration": 10, "num_gpus": 0, "minibatch_size": None}),
        (
            "R2D2",
            {"model_config": {"use_lstm": True, "max_seq_len": 20}, "burn_in": 0, "zero_init_states": True},
        ),
        ("TQC", {"n_quantiles": 25, "rl_module_spec": None, "callbacks": []}),
        ("DreamerV3", {"train_batch_size": 1024, "replay_buffer_config": {"capacity": 1_000_000}}),
    ],
)
def test_defaults_are_filled_in(run, expected):
    config = config_of(run)
    assert {key: config[key] for key in expected} == expected
    assert json.loads(json.dumps(config)) == config


def test_a_trial_shares_no_default_with_a_later_one():
    config_of()["env_config"]["left"] = "behind"
    assert config_of()["env_config"] == {}


def test_only_what_was_typed_has_a_place(load):
    places = load(HEAD + "stop: {num_episodes_lifetime: 3}\nconfig:\n  num_workers: 1\n").trials[0].places
    assert (places["config.num_env_runners"].key, places["config.num_env_runners"].line) == (
        "config.num_workers",
        5,
    )
    assert places["stop.episodes_total"].key == "stop.num_episodes_lifetime"
    assert "config.gamma" not in places


def test_all_errors_come_in_one_go_with_line_and_nearest_name(load):
    text = """\
        run: PPO
        env: CartPole-v7
        lr: 0.1
        stop: {timestep_total: 5}
        config:
          gama: 0.9
          lambda: 1.2
          fcnet_hiddens: [8]
          model: {fcnet_hidens: [8]}
          num_workers: 1
          num_env_runners: 2
          clip_param: {grid_search: []}
        """
    expected = {
        2: "CartPole-v1",
        3: "belongs under `config`",
        4: "Did you mean timesteps_total?",
        6: "Did you mean gamma?",
        7: "config.lambda: 1.2 must be a number from 0 to 1",
        8: "belongs under `model_config`",
        9: "Did you mean fcnet_hiddens?",
        11: "disagrees with config.num_workers (line 10)",
        12: "one or more values",
    }
    errors = errors_of(load, text)
    assert [error.place.line for error in errors] == list(expected)
    for error in errors:
        assert expected[error.place.line] in error.message


@pytest.mark.parametrize(
    ("run", "config", "words"),
    [
        ("PPO", {"gamma": 1.2}, "from 0 to 1"),
        ("PPO", {"gamma": True}, "from 0 to 1"),
        ("PPO", {"num_env_runners": 1.5}, "whole number"),
        ("PPO", {"train_batch_size": 10**30}, "too large"),
        ("PPO", {"lr": [[5, 0.1], [9, 0.2]]}, "starts at step 0"),
        ("PPO", {"lr": [[0, 0.1], [0, 0.2]]}, "must rise"),
        ("PPO", {"minibatch_size": 5000}, "must not exceed"),
        ("PPO", {"use_gae": False}, "complete_episodes"),
        ("PPO", {"batch_mode": "truncate"}, "truncate_episodes"),
        ("PPO", {"model_config": {"fcnet_activation": "rellu"}}, "relu"),
        ("PPO", {"train_batch_size": 500, "train_batch_size_per_learner": 600}, "disagrees"),
        ("PPO", {"learner_class": "absent_module:Learner"}, "no module absent_module"),
        ("PPO", {"env_runner_cls": "json:Runner"}, "own runner"),
        ("DQN", {"n_step": [3, 1]}, "pair"),
        ("DQN", {"v_min": 20}, "below v_max"),
        ("DQN", {"burn_in": 4}, "use_lstm"),
        ("DQN", {"input": "recorded"}, "BC, MARWIL"),
        ("R2D2", {"model": {"use_lstm": False}}, "run DQN"),
        ("R2D2", {"burn_in_len": 20}, "less than its 20"),
        ("R2D2", {"burn_in": 5, "replay_sequence_length": 20}, "= 25"),
        ("TQC", {"n_quantiles": 2}, "no quantile"),
        ("BC", {}, "--record"),
        ("PP0", {}, "Did you mean PPO?"),
    ],
)
def test_a_wrong_value_is_refused(run, config, words):
    assert words in refusal(run, **config).message


@pytest.mark.parametrize(
    ("run", "config"),
    [
        ("DQN", {"clip_param": 0.2}),
        ("SAC", {"lr": 0.01}),
        ("APPO", {"lambda_": 0.9}),
        ("PPO", {"model_config": {"dim": 42}}),
        ("PPO", {"evaluation_interval": 1, "evaluation_config": {"gamma": 0.5}}),
    ],
)
def test_a_key_with_nothing_to_act_on_gets_a_warning_and_changes_nothing(run, config):
    experiments = loaded(run, **config)
    assert len(warnings_of(experiments)) == 1
    assert experiments.trials == loaded(run, evaluation_interval=config.get("evaluation_interval")).trials


def test_sizes_for_each_learner_become_totals():
    config = config_of(num_learners=2, train_batch_size_per_learner=300, num_gpus_per_learner=0.5)
    assert (config["train_batch_size"], config["num_gpus"]) == (600, 1)


def test_a_small_batch_lowers_the_default_minibatch():
    assert config_of(train_batch_size=50)["minibatch_size"] == 50


@pytest.mark.parametrize(
    ("config", "burn_in", "length"),
    [
        ({"burn_in": 5, "replay_sequence_length": 15}, 5, 10),
        ({"replay_buffer_config": {"replay_burn_in": 5, "replay_sequence_length": -1}}, 5, 10),
        ({"burn_in_len": 4}, 4, 6),
    ],
)
def test_burn_in_adds_to_the_sequence_or_lies_inside_it(config, burn_in, length):
    complete = config_of("R2D2", model={"max_seq_len": 10}, **config)
    assert (complete["burn_in"], complete["model_config"]["max_seq_len"]) == (burn_in, length)


def test_own_code_is_named_by_import_path_and_not_imported(load, write):
    write("raise SystemExit", "lab.py")
    text = """\
        config:
          rl_module_spec: {module_class: "lab:Module", model_config: {own.key: 3}}
          callbacks: {callbacks_class: lab.Counter, on_episode_end: "lab.py:count"}
        """
    config = load(HEAD + text.replace("        ", "")).trials[0].config
    assert config["rl_module_spec"] == {"module_class": "lab:Module", "catalog_class": None}
    assert config["model_config"] == {"own.key": 3}
    assert (config["callbacks"], config["callback_functions"]) == (
        ["lab.Counter"],
        {"on_episode_end": ["lab.py:count"]},
    )


def test_a_trainable_gets_its_config_and_stops_as_written(load, write):
    write("", "lab.py")
    text = "run: lab:Agent\nstop: {score: 0.5}\nconfig: {gama: 7, num_workers: many}\n"
    [trial] = load(text).with_seed(5).trials
    assert (trial.env, trial.stop, trial.config) == (None, {"score": 0.5}, {"gama": 7, "num_workers": "many"})
    assert [trial.config["seed"] for trial in load(text + "seeds: [3, 4]").trials] == [3, 4]
    assert "env_steps_key" in errors_of(load, text + "max_total_timesteps: 100")[0].message


def test_offline_data_is_found_beside_the_file_and_limits_count_samples(load, data):
    experiments = load(
        "run: BC\nenv: CartPole-v1\nstop: {timesteps_total: 8000}\nconfig: {input: episodes}\n"
    )
    assert experiments.trials[0].config["input"] == [data]
    assert experiments.resolved["file"]["config"]["input"] == ["episodes"]
    assert experiments.trials[0].stop == {"trained_samples_total": 8000}
    assert [notice.code for notice in experiments.notices] == ["translated"]


@pytest.mark.parametrize(
    ("block", "policies", "mapping"),
    [
        ({"policies": "Independent"}, "independent", None),
        ({"policies": ["default_policy"]}, None, None),
        ({"policies": ["only"]}, ["only"], {"*": "only"}),
        ({"policy_mapping_fn": {0: "a", "*": "b"}}, ["a", "b"], {"0": "a", "*": "b"}),
        (
            {"policies": {"a": None, "b": [None, None, None, {}]}, "policy_mapping_fn": "random"},
            ["a", "b"],
            "random",
        ),
    ],
)
def test_policies_and_their_mapping(block, policies, mapping):
    config = config_of(multiagent=block)
    assert (config["policies"], config["policy_mapping_fn"]) == (policies, mapping)


def test_a_policy_may_have_settings_of_its_own():
    specs = {"a": [None, None, None, {"lambda": 0.5, "model": {"fcnet_hiddens": [4]}}], "b": None}
    config = config_of(multiagent={"policies": specs, "policy_mapping_fn": "random"})
    own = {"lambda_": 0.5, "model_config": {"fcnet_hiddens": [4]}}
    assert config["algorithm_config_overrides_per_module"] == {"a": own}


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"policies": ["a", "b"]}, "needs a policy_mapping_fn"),
        ({"policies": ["left"], "policies_to_train": ["lefft"]}, "Did you mean left?"),
        ({"policies": ["a"], "policy_mapping_fn": "lambda agent: 'a'"}, "No text is run"),
        ({"policies": ["../a"]}, "letters, digits"),
        (
            {"policies": ["a"], "algorithm_config_overrides_per_module": {"a": {"num_workers": 1}}},
            "cannot differ",
        ),
    ],
)
def test_faulty_policies_are_refused(block, words):
    assert words in refusal(multiagent=block).message


def test_integer_keys_survive_json():
    data = {"rewards": [{0: 1.5, "0": 2, -1: {}}]}
    assert json.loads(json.dumps(to_json_keys(data)), object_hook=from_json_keys) == data


def test_with_config_changes_a_copy():
    [trial] = loaded("DQN").trials
    changed = trial.with_config({"lr": 0.5, "replay_buffer_config.alpha": 0.1})
    assert (changed.config["lr"], changed.config["replay_buffer_config"]["alpha"]) == (0.5, 0.1)
    assert changed.config["replay_buffer_config"]["beta"] == 0.4
    assert trial == loaded("DQN").trials[0]
