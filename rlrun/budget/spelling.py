"""Settings and counts as words, under the names that the user typed."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from rlrun.experiment.trial import Trial

# A setting left at its default is named in the vocabulary of the rest of the file.
_CLASSIC_NAMES = {
    "config.num_env_runners": "num_workers",
    "config.num_envs_per_env_runner": "num_envs_per_worker",
    "config.num_cpus_per_env_runner": "num_cpus_per_worker",
    "config.min_sample_timesteps_per_iteration": "timesteps_per_iteration",
    "config.minibatch_size": "sgd_minibatch_size",
    "config.num_epochs": "num_sgd_iter",
    "config.num_steps_sampled_before_learning_starts": "learning_starts",
    "config.evaluation_num_env_runners": "evaluation_num_workers",
}


def typed_name(trial: Trial, setting: str) -> str:
    """The name within `config` or `stop` of a setting such as `config.num_env_runners`."""
    block, _, name = setting.partition(".")
    if setting in trial.places:
        # A value that a scheduler drew has no key of its own within the block.
        typed = trial.places[setting].key
        return typed.removeprefix(f"{block}.") if typed.startswith(f"{block}.") else name
    if setting in _CLASSIC_NAMES and any(
        key in trial.places and trial.places[key].key.endswith(old) for key, old in _CLASSIC_NAMES.items()
    ):
        return _CLASSIC_NAMES[setting]
    return name


def shown(trial: Trial, key: str) -> str:
    """A config key and its value, as in `num_workers: 2 (default)`."""
    value: Any = trial.config
    for part in key.split("."):
        value = value[part]
    name = typed_name(trial, f"config.{key}")
    if name.endswith("_per_learner") and (learners := trial.config["num_learners"]) > 1:
        return f"{name}: {_as_yaml(value / learners)} x num_learners: {learners}"
    return f"{name}: {_as_yaml(value)}{'' if f'config.{key}' in trial.places else ' (default)'}"


def shown_stop(trial: Trial, key: str) -> str:
    return f"{typed_name(trial, f'stop.{key}')}: {_as_yaml(trial.stop[key])}"


def set_options(trial: Trial, changes: Mapping[str, Any]) -> str:
    """The options that make these changes, ready to be pasted into a shell."""
    words = []
    for setting, value in changes.items():
        if setting == "stop":
            stops = (f"{typed_name(trial, f'stop.{key}')}: {_as_yaml(limit)}" for key, limit in value.items())
            path, value = setting, f"{{{', '.join(stops)}}}"
        else:
            block, _, key = setting.partition(".")
            path = f"{block}.{typed_name(trial, setting)}" if key else setting
        if path.endswith("_per_learner") and (learners := trial.config["num_learners"]) > 1:
            value = value / learners if setting == "config.num_gpus" else value // learners
        words += ["--set", shlex.quote(f"{path}={_as_yaml(value)}")]
    return " ".join(words)


def offered(purpose: str, cures: Sequence[str]) -> list[str]:
    return [f"{purpose}, use {'this' if len(cures) == 1 else 'one of'}:", *cures]


def counted(count: object, noun: str) -> str:
    """`1 round`, `4,000 steps`, `at most 5 episodes`."""
    text = f"{count:,}" if isinstance(count, int) else str(count)
    if text == "unknown":
        text = "an unknown number of"
    return f"{text} {noun}{'' if text in ('1', 'at most 1', 'at least 1', 'about 1') else 's'}"


def params_as_text(params: Mapping[str, Any]) -> str:
    """As in `lr=0.0003, model.fcnet_hiddens=[64, 64]`."""
    return ", ".join(f"{key}={value_as_text(value)}" for key, value in params.items())


def value_as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def _as_yaml(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
