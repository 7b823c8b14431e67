"""Short ways to load settings in tests."""

import pytest

from rlrun.experiment.load import load_experiments
from rlrun.notices import UserError

HEAD = "run: PPO\nenv: CartPole-v1\n"


def loaded(run="PPO", *, top=None, overrides=(), **config):
    inline = {"run": run, "env": "CartPole-v1", "config": config, **(top or {})}
    return load_experiments(None, inline=inline, overrides=overrides)


def config_of(*args, **keywords):
    return loaded(*args, **keywords).trials[0].config


def errors_of(action, *args, **keywords):
    with pytest.raises(UserError) as caught:
        action(*args, **keywords)
    return [notice for notice in caught.value.notices if notice.level == "error"]


def refusal(*args, **keywords):
    [error] = errors_of(loaded, *args, **keywords)
    return error


def warnings_of(experiments):
    """Without the one about changed defaults, which any classic key may bring."""
    notices = (notice for notice in experiments.notices if notice.level == "warning")
    return [notice for notice in notices if notice.code != "changed-defaults"]
