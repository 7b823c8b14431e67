"""Plans on a machine of known size, from settings given in place."""

import shlex

from rlrun.budget.plan import make_plan
from rlrun.experiment.load import load_experiments

PONG_NUMBERS = {
    "num_workers": 4,
    "num_envs_per_worker": 8,
    "rollout_fragment_length": 20,
    "train_batch_size": 512,
    "timesteps_per_iteration": 25000,
}
OWN_ENV = "tests.envs:Counting"
OWN_CLASS = "ray.tune:Trainable"


def plan_for(run="PPO", env="CartPole-v1", *, stop=None, top=None, sets=(), machine=None, **config):
    settings = {"run": run, "env": env, "config": config, **({"stop": stop} if stop else {}), **(top or {})}
    experiments = load_experiments(None, inline=settings, overrides=sets)
    return make_plan(experiments, **{"cpus": 8, "gpus": 0, "memory_bytes": 16 * 10**9, **(machine or {})})


def forecast_for(*args, **keywords):
    return plan_for(*args, **keywords).trials[0].forecast


def notices(plan, code, level=None):
    return [notice for notice in plan.notices if notice.code == code and level in (None, notice.level)]


def cures(notice):
    """Each line of `--set` options, as a shell would split it."""
    lines = [line for line in notice.message.splitlines() if line.startswith("--set ")]
    return [shlex.split(line)[1::2] for line in lines]
