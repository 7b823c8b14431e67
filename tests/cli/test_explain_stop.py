import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.cli.main import COMMANDS, run
from tests.envs import read_tally

ENVS = Path(__file__).parents[1] / "envs.py"
CLASSIC = """\
pong:
  run: PPO
  env: pettingzoo.butterfly.cooperative_pong_v6:env
  stop: {episodes_total: 1}
  config:
    num_workers: 4
    num_envs_per_worker: 8
    rollout_fragment_length: 20
    train_batch_size: 512
    timesteps_per_iteration: 25000
"""
HEAVY = ("ray", "torch", "numpy", "gymnasium")


@pytest.fixture
def explain(tmp_path, capfd, monkeypatch):
    """Returns the exit code, standard output with single spaces, and standard error."""

    def command(text, *options):
        (tmp_path / "file.yaml").write_text(text)
        code = run(["explain-stop", str(tmp_path / "file.yaml"), *options])
        out, err = capfd.readouterr()
        return code, " ".join(out.split()), err

    return command


def test_the_table_has_the_arithmetic_in_the_users_spelling_with_defaults_marked(explain):
    code, out, err = explain(CLASSIC)
    assert code == 0
    for text in ("round 640 num_workers: 4 x num_envs_per_worker: 8", "iteration 25,600 40 training steps"):
        assert text in out
    assert "num_sgd_iter: 30 (default)" in out and "one agent's move" in out
    assert "warning[overshoot]" in err and "file.yaml:4" in err


def test_json_has_every_trial_and_the_total(explain):
    sets = ["--set", "stop={timesteps_total: 1000}", "--set", "config.lr={grid_search: [0.1, 0.2]}"]
    document = json.loads(explain(CLASSIC, "--json", *sets)[1])
    assert document["total_env_steps"] == 2000
    assert [trial["params"] for trial in document["trials"]] == [{"lr": 0.1}, {"lr": 0.2}]
    trial = document["trials"][0]
    assert [trial[f"env_steps_per_{unit}"] for unit in ("round", "training_step", "iteration")] == [
        640,
        640,
        25_600,
    ]
    stop = {"key": "timesteps_total", "limit": 1000, "at_iteration_boundary": 25_600, "overshoot": 24_600}
    assert stop.items() <= trial["stops"][0].items()
    assert {"level", "code", "key", "message"} <= document["notices"][0].keys()


def test_strict_turns_a_warning_into_exit_code_3(explain):
    assert explain(CLASSIC, "--strict")[0] == 3
    assert explain("{run: PPO, env: CartPole-v1, stop: {timesteps_total: 8000}}", "--strict")[0] == 0


@pytest.mark.parametrize("length", ["0", "-5", "nan", "inf", "many"])
def test_an_impossible_episode_length_is_refused(explain, length):
    code, out, err = explain(CLASSIC, f"--episode-length={length}")
    assert (code, out) == (2, "") and "--episode-length" in err


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("run: DQN, env: ALE/Pong-v5", "one step is 4 frames"),
        ("run: DQN, env: ALE/Pong-v5, config: {buffer_size: 100000}", "replay memory 2.8 GB"),
        ("run: IMPALA, env: CartPole-v1", "ties it to the clock"),
        (
            "run: R2D2, env: CartPole-v1, config: {train_batch_size: 200, burn_in: 4}",
            "8 sequences x (4 of burn-in + 20 to learn from) = 192 steps",
        ),
    ],
)
def test_the_table_says_what_is_particular_to_an_algorithm_or_env(explain, settings, text):
    assert text in explain(f"{{{settings}}}")[1]


def test_the_probe_builds_one_env_for_a_whole_grid_and_measures_it(explain, tmp_path):
    config = {
        "env_config": {"tally": str(tmp_path / "tally"), "length": 20},
        "lr": {"grid_search": [0.1, 0.2]},
    }
    settings = {"run": "PPO", "env": f"{ENVS}:Counting", "stop": {"episodes_total": 5}, "config": config}
    trial = json.loads(explain(json.dumps(settings), "--probe", "--json")[1])["trials"][0]
    assert read_tally(tmp_path / "tally").built == 1
    assert (trial["env_steps"], trial["estimates"]["env_steps"]) == (None, 100)
    assert trial["stops"][0]["at_iteration_boundary"] == 200
    assert trial["estimates"]["sampling_seconds"] > 0


def test_a_large_grid_stays_readable(explain):
    grid = {"grid_search": list(range(1001, 1011))}
    config = {"train_batch_size": grid, "timesteps_per_iteration": grid, "grad_clip": grid}
    settings = {"run": "PPO", "env": "CartPole-v1", "stop": {"timesteps_total": 5000}, "config": config}
    _, out, err = explain(json.dumps(settings))
    assert "Total: 1,000 trials, 5,000,000 env steps" in out
    assert len(out) < 4000 and err.count("warning[overshoot]") == 1


def test_the_old_commands_options_need_no_file(capfd):
    stop, config = '{"training_iteration": 2}', '{"train_batch_size": 500}'
    assert (
        run(
            [
                "explain-stop",
                "--run",
                "PPO",
                "--env",
                "CartPole-v1",
                "--stop",
                stop,
                "--config",
                config,
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capfd.readouterr().out)["total_env_steps"] == 1000


def program(*arguments, **variables):
    command = [sys.executable, "-X", "importtime", "-m", "rlrun.cli", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | variables)


@pytest.mark.parametrize(
    "arguments", [["explain-stop", "FILE"], ["explain-stop", "FILE", "--json"], ["--help"]]
)
def test_nothing_heavy_is_imported(tmp_path, arguments):
    (tmp_path / "file.yaml").write_text(CLASSIC)
    done = program(*(str(tmp_path / "file.yaml") if word == "FILE" else word for word in arguments))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and imported.isdisjoint(HEAVY)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command, capfd):
    assert run([command, "--help"]) == 0
    assert f"rlrun {command}" in capfd.readouterr().out.partition("Example")[2]


@pytest.mark.parametrize(
    ("typed", "offered"), [("rlrun expl", "explain-stop"), ("rlrun report --ht", "--html")]
)
def test_the_shell_is_offered_commands_and_options(typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert program(_RLRUN_COMPLETE="complete_bash", **words).stdout.split() == [offered]
