"""Trains in the test's own process, doing the driver's part by hand."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rlrun.experiment.load import load_experiments
from rlrun.training.session import Session

ENVS = str(Path(__file__).with_name("envs.py"))
SMALL = {
    "PPO": {"train_batch_size": 64, "minibatch_size": 32, "num_epochs": 2},
    "IMPALA": {"train_batch_size": 40, "rollout_fragment_length": 10, "min_time_s_per_iteration": 0},
    "DQN": {
        "train_batch_size": 16,
        "rollout_fragment_length": 4,
        "num_steps_sampled_before_learning_starts": 40,
    },
}
SMALL |= {"APPO": SMALL["IMPALA"], "SAC": SMALL["DQN"], "TQC": SMALL["DQN"]}
SMALL["R2D2"] = {"rollout_fragment_length": 4, "num_steps_sampled_before_learning_starts": 40}


def experiment(run="PPO", env="Counting", *, stop=None, top=None, **config):
    """A small experiment. An env without a version or a module is one of `tests/envs.py`."""
    model = {"fcnet_hiddens": [8], **config.pop("model_config", {})}
    if run == "R2D2" or model.get("use_lstm"):
        model = {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 5, **model}
    return {
        "run": run,
        "env": env if "-v" in env or "." in env else f"{ENVS}:{env}",
        "stop": stop or {"timesteps_total": 200},
        "config": {"seed": 0, "num_env_runners": 0, "model_config": model, **SMALL.get(run, {}), **config},
        **(top or {}),
    }


def trial_of(*args, **keywords):
    return load_experiments(None, inline=experiment(*args, **keywords)).trials[0]


@dataclass
class Driven:
    session: Session
    reports: list = field(default_factory=list)

    def advance(self, seconds=0.25):
        report = self.session.advance(seconds)
        before = self.reports[-1].reserved_env_steps if self.reports else report.counts.all_env_steps
        assert report.counts.all_env_steps <= before
        self.reports.append(report)
        return report

    def until(self, condition=lambda report: False, seconds=0.25):
        while not ((report := self.advance(seconds)).stopped_by or report.error or condition(report)):
            pass
        return self

    def finish(self, seconds=0.25):
        self.until(seconds=seconds)
        self.session.close()
        assert self.last.error is None, self.last.error
        return self

    def all(self, name):
        return [item for report in self.reports for item in getattr(report, name)]

    @property
    def last(self):
        return self.reports[-1]

    @property
    def counts(self):
        return self.last.counts

    @property
    def checkpoint(self):
        return self.all("checkpoints")[-1]


def start(trial, **keywords):
    return Driven(Session(trial, **{"worker_processes": 2, **keywords}))


def train(*args, **keywords):
    return start(trial_of(*args, **keywords)).finish()


def resume(driven, trial, stop=None, **keywords):
    return start(replace(trial, stop=stop or trial.stop), resume_from=driven.checkpoint, **keywords)


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)
