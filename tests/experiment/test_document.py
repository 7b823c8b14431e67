"""Files as people type and save them."""

import json

import pytest

from rlrun.experiment import limits
from rlrun.experiment.load import load_experiments
from rlrun.experiment.values import read_value
from tests.experiment.reading import HEAD, errors_of

CLEAN = (
    HEAD
    + "stop:\n  timesteps_total: 100000\nconfig:\n  lr: 0.0001\n  use_kl_loss: false\n  grad_clip: null\n"
)
AS_DATA = {
    "run": "PPO",
    "env": "CartPole-v1",
    "stop": {"timesteps_total": 100000},
    "config": {"lr": 1e-4, "use_kl_loss": False, "grad_clip": None},
}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("0.0001", "'1e-4'"),
        CLEAN.replace("0.0001", "!!float 1e-4"),
        CLEAN.replace("0.0001", ".0001   # tuned"),
        CLEAN.replace("100000", "1e5"),
        CLEAN.replace("100000", "100_000"),
        CLEAN.replace("100000", '"100000"'),
        CLEAN.replace("PPO", "ppo"),
        CLEAN.replace("false", "no"),
        CLEAN.replace("false", "False,"),
        CLEAN.replace("null", "None"),
        CLEAN.replace("lr: ", "lr:\t"),
        CLEAN + "  lr: 1e-4\n",
        "---\n" + CLEAN + "...\n---\n",
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        json.dumps({"file": AS_DATA}, indent="\t").encode(),
        "common: &common\n  lr: 1e-4\n  use_kl_loss: true\n"
        + CLEAN.replace("  lr: 0.0001\n", "  <<: *common\n"),
    ],
)
def test_a_file_gives_the_same_trial_however_it_is_typed(load, text):
    [trial] = load(text).trials
    assert (trial.run, trial.stop, trial.config["lr"]) == ("PPO", {"timesteps_total": 100_000}, 1e-4)
    assert type(trial.stop["timesteps_total"]) is int
    assert trial == load(CLEAN).trials[0]


def test_an_empty_config_takes_the_defaults(load):
    assert load(HEAD + "config:\n").trials == load(HEAD).trials


def test_harmless_slips_get_a_notice_with_their_line(load):
    notices = load(HEAD + "config:\n  explore: True,\n  gamma: 0.9\n  gamma: 0.9\n").notices
    assert [(n.level, n.code, n.place.line) for n in notices] == [
        ("info", "stray-comma", 4),
        ("info", "duplicate", 6),
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD + "config:\n\tlr: 1\n", 4, "tab"),
        (HEAD + "config:\n  lr: 1\n\tgamma: 1\n", 5, "tab"),
        (HEAD + "config:\n\u00a0\u00a0lr: 1\n", 4, "no-break"),
        (HEAD + "config:\n  lr: 0.1\n  lr: 0.2\n", 5, "line 4"),
        (HEAD + "config:\n  lr:0.1\n", 3, "space after a colon"),
        (HEAD + "stop:\n  timesteps_total: 100,000\n", 4, "100_000"),
        (HEAD + "config:\n  gamma: 0,99\n", 4, "0.5"),
        (HEAD + "config:\n  gamma: .nan\n", 4, "from 0 to 1"),
        (HEAD + "config:\n  lr: [1e-3, 1e-4]\n", 4, "grid_search"),
        (HEAD + "config: !!python/object/apply:os.getcwd []\n", 3, "tag"),
        (HEAD + "config:\n  lr: {eval: '1 + 1'}\n", 4, "no text is run"),
        (HEAD + "config: *missing\n", 3, "anchor"),
        (HEAD + "config: &self {env_config: *self}\n", 3, "anchor"),
        (HEAD + "config: {{ template }}\n", 3, "template"),
        (HEAD + "---\n" + HEAD, 3, "second document"),
        (HEAD + "config: \x00\n", 3, "control character"),
        (HEAD.encode() + b"# caf\xe9\n", 3, "UTF-8"),
        ("run:\u00a0PPO\nenv: CartPole-v1\n", 1, "no-break"),
        ("```yaml\n" + HEAD + "```\n", 1, "Markdown fence"),
        ("run: PPO.\nenv: CartPole-v1\n", 1, "Did you mean PPO?"),
        ("", 1, "empty"),
        ("- a\n- b\n", 1, "no mapping"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(load, text, line, words):
    [error] = errors_of(load, text)
    assert error.place.file.endswith("file.yaml")
    assert error.place.line == line
    assert words in error.message


def test_a_file_that_cannot_be_read_is_refused(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        assert "Cannot read" in errors_of(load_experiments, path)[0].message


def test_env_config_reaches_the_env_as_typed(load):
    text = "config:\n  env_config: {day: 2024-01-01, at: 1:30, code: '007', no: 1e-3, 3: None, '<<': 1}\n"
    expected = {"day": "2024-01-01", "at": "1:30", "code": "007", "no": 0.001, 3: None, "<<": 1}
    assert load(HEAD + text).trials[0].config["env_config"] == expected


def test_the_value_of_a_set_is_yaml():
    assert read_value("{a: [1e-4, None, yes, text]}") == {"a": [1e-4, None, True, "text"]}


def _laughs():
    lines = [f"l{i}: &l{i} [{', '.join([f'*l{i - 1}'] * 9)}]" for i in range(1, 12)]
    return "\n".join(["l0: &l0 [x]", *lines])


def _deep_aliases():
    return "\n".join(["l0: &l0 [x]", *(f"l{i}: &l{i} [*l{i - 1}]" for i in range(1, 60))])


PAST_A_LIMIT = {
    "size": HEAD + "#" * limits.FILE_BYTES,
    "aliases": _laughs(),
    "aliases of long text": f"a: &a {'x' * 100_000}\nb: [{', '.join(['*a'] * 1000)}]",
    "nesting": "a: " + "[" * 100_000,
    "nesting through aliases": _deep_aliases(),
    "grid": HEAD
    + "config:\n  env_config:\n"
    + "".join(f"    k{i}: {{grid_search: [1, 2]}}\n" for i in range(200)),
    "samples times seeds": HEAD + "num_samples: 6000\nseeds: [0, 1]\n",
    "several experiments": "".join(
        f"e{i}: {{run: PPO, env: CartPole-v1, num_samples: 999}}\n" for i in range(11)
    ),
    "listed trials": HEAD + f"trials: {[{}] * 5000}\nconfig:\n  env_config: {{map: {[0] * 2000}}}\n",
    "values": HEAD + f"num_samples: 5000\nconfig:\n  env_config: {{map: {[0] * 2000}}}\n",
}


@pytest.mark.parametrize("what", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(load, what):
    assert [error.code for error in errors_of(load, PAST_A_LIMIT[what])] == ["limit"]
