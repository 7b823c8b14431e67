"""Run folders written by the real writers, from made-up reports whose figures are known."""

import pytest

from rlrun.api.planning import plan
from rlrun.runs.records import Counts, Report
from rlrun.runs.run_writer import write_run
from rlrun.runs.trial_writer import TrialWriter

STEPS = 1000


def rising_to(final, iterations, **more):
    """A report on a trial whose return rises in a straight line."""
    rows = [
        {
            "training_iteration": done,
            "timesteps_total": done * STEPS,
            "time_total_s": done * 2.0,
            "episode_reward_mean": final * done / iterations,
            "learners/default_policy/loss": final / done,
        }
        for done in range(1, iterations + 1)
    ]
    counts = Counts(env_steps=iterations * STEPS, iterations=iterations, evaluation_env_steps=70)
    fields = {
        "counts": counts,
        "reserved_env_steps": counts.all_env_steps,
        "train_seconds": iterations * 2.0,
        "seconds_by_phase": {"sampling": iterations * 0.5, "learning": iterations * 1.5},
        "episode_return_mean": final,
        "iterations": rows,
        "stopped_by": "timesteps_total",
    }
    return Report(**fields | more)


@pytest.fixture
def make_run(tmp_path):
    def make(name="run", *, final, config=None, iterations=10, only=None, each=None, **top):
        """`final(trial)` is its last return; `each(writer)` may give `status` and fields of the report."""
        settings = {"run": "PPO", "env": "CartPole-v1", "stop": {"timesteps_total": 10 * STEPS}, **top}
        planned = plan(None, inline={**settings, "config": {"train_batch_size": STEPS, **(config or {})}})
        folder = tmp_path / name
        folder.mkdir(parents=True)
        chosen = planned.trials if only is None else [planned.trials[only]]
        write_run(folder, planned, only_trial=None if only is None else chosen[0].trial.id)
        for one in chosen:
            if (value := final(one.trial)) is not None:
                writer = TrialWriter(folder, one, metric="episode_reward_mean")
                more = {"status": "finished", **(each(writer) if each else {})}
                status = more.pop("status")
                writer.record(rising_to(value, iterations, **more), status=status)
        return folder

    return make


@pytest.fixture
def sweep(make_run):
    """Two learning rates on five seeds. The higher is better, but for one lucky seed of the lower."""
    finals = {0.001: [10, 20, 30, 40, 900], 0.01: [100, 110, 120, 130, 140]}
    config = {"lr": {"grid_search": list(finals)}}
    return make_run(
        final=lambda trial: finals[trial.config["lr"]][trial.seed], config=config, seeds=[0, 1, 2, 3, 4]
    )


@pytest.fixture
def population(make_run):
    """The last of three members copies the first, and wins."""
    ids = []

    def each(writer):
        ids.append(writer.trial.id)
        if len(ids) == 3:
            moment = {"trial": ids[2], "at": 4000, "env_steps": 4000, "donor_env_steps": 4000}
            writer.add_meeting({**moment, "donor": ids[0], "params": {"lr": 0.005}})
        return {}

    mutations = {"lr": {"loguniform": [1e-5, 1e-2]}}
    pbt = {"type": "pbt", "time_attr": "timesteps_total", "perturbation_interval": 4000}
    scheduler = {**pbt, "hyperparam_mutations": mutations}
    return make_run(
        "pbt",
        final=lambda trial: 50.0 + trial.repeat,
        each=each,
        num_samples=3,
        seeds=[0],
        scheduler=scheduler,
    )
