"""`resolve`, `schema` and `init`."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from rlrun.cli.main import run
from rlrun.experiment.load import load_experiments
from rlrun.experiment.schema import json_schema
from rlrun.experiment.starters import STARTERS
from tests.experiment.reading import HEAD

SHIPPED = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
CLASSIC = HEAD + "config:\n  framework: tf\n  num_workers: 4\n  lr: {grid_search: [1e-4, 3e-4]}\n"


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft7Validator.check_schema(json_schema())
    return jsonschema.Draft7Validator(json_schema())


def test_resolve_prints_a_file_that_resolves_to_itself(write, capfd):
    assert run(["resolve", str(write(CLASSIC)), "--set", "config.env_config.name=é"]) == 0
    first = capfd.readouterr()
    assert yaml.safe_load(first.out)["file"]["config"] == {"num_env_runners": 4, "env_config": {"name": "é"}}
    assert "framework" in first.err
    assert run(["resolve", str(write(first.out, "other.yaml")), "--strict"]) == 0
    assert capfd.readouterr() == (first.out, "")


def test_resolve_exits_with_3_for_a_warning_under_strict_and_2_for_an_error(write, capfd):
    assert run(["resolve", str(write(CLASSIC)), "--strict", "--json"]) == 3
    assert len(json.loads(capfd.readouterr().out)["file"]["trials"]) == 2
    assert run(["resolve", str(write(CLASSIC)), "--set", "config.gamma=2"]) == 2
    assert capfd.readouterr().out == ""


def test_reading_a_file_imports_nothing_heavy(write):
    path = write("run: PPO\nenv: ray.rllib.examples.env.multi_agent.MultiAgentCartPole\n")
    code = (
        "import sys; from rlrun.cli.main import run; assert run(['resolve', sys.argv[1]]) == 0;"
        "assert not {'ray', 'torch', 'numpy', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True, capture_output=True)


def test_schema_prints_the_schema(capfd):
    assert run(["schema"]) == 0
    assert json.loads(capfd.readouterr().out) == json_schema()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_the_schema_accepts_a_shipped_file_and_its_resolved_form(validator, path, write):
    validator.validate(yaml.safe_load(path.read_text()))
    # A file that learns from recorded data names a data set that is not shipped.
    overrides = [f"config.input={write('', '0.parquet')}"] * (" input:" in path.read_text())
    validator.validate(load_experiments(path, overrides=overrides).resolved)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        (CLASSIC, True),
        ("run: lab:Agent\nconfig: {anything: 1}", True),
        (HEAD + "config: {training: {gamma: 0.5}, model: {fcnet_hiddens: [{choice: [1, 2]}]}}", True),
        (HEAD + "config: {gama: 0.5}", False),
        (HEAD + "config: {gamma: 1.2}", False),
        ("named: {run: PPO, stop_mode: never}", False),
    ],
)
def test_the_schema_tells_good_from_bad(validator, text, is_valid):
    assert validator.is_valid(yaml.safe_load(text)) == is_valid


@pytest.mark.parametrize("algorithm", STARTERS)
def test_a_starter_file_plans_without_a_warning(tmp_path, algorithm):
    path, env = tmp_path / "new" / "start.yaml", "Pendulum-v1" if algorithm == "TQC" else "CartPole-v1"
    assert run(["init", str(path), "--env", env, "--run", algorithm.lower()]) == 0
    assert load_experiments(path).trials[0].run == algorithm
    assert run(["explain-stop", str(path), "--strict"]) == 0


def test_init_warns_where_its_settings_do_not_suit(tmp_path, capfd):
    assert run(["init", str(tmp_path / "a.yaml"), "--env", "Pendulum-v1", "--run", "APPO"]) == 0
    assert "start from PPO or SAC" in capfd.readouterr().err


def test_init_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["init"]) == 0
    [path] = tmp_path.iterdir()
    path.write_text("mine")
    assert run(["init"]) == 2
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--env", "Pendulum-v1", "--run", "DQN"],
        ["--env", "Nope-v0"],
        ["--run", "BC"],
        ["--run", "A2C"],
        ["CartPole-v1"],
    ],
)
def test_init_writes_nothing_that_could_not_train(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert run(["init", *arguments]) == 2
    assert list(tmp_path.iterdir()) == []
