"""Run folders written by hand, with no Ray and no training."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from rlrun.api.planning import plan_of
from rlrun.budget.plan import Plan
from rlrun.experiment.load import load_experiments
from rlrun.runs.records import Checkpoint, Counts, Report, State
from rlrun.runs.run_writer import write_run
from rlrun.runs.trial_writer import TrialWriter


@dataclass
class HandRun:
    """Each iteration is 100 steps and two episodes, and 50 more steps are reserved after it."""

    path: Path
    plan: Plan

    def writer(self, index=0):
        return TrialWriter(self.path, self.plan.trials[index], metric="episode_reward_mean")

    def iterate(self, writer, iteration, *, save=False, score=1.0, evaluation=None, stopped_by=None):
        steps = 100 * iteration
        counts = Counts(env_steps=steps, iterations=iteration, episodes=2 * iteration)
        checkpoint = Checkpoint(
            counts=replace(counts),
            learned=State(
                values={"trial": writer.trial.as_data()}, arrays={"weights": np.full(3, iteration)}
            ),
            own=State(values={"iteration": iteration}, arrays={"replay/rows": np.zeros(10_000, np.uint8)}),
            evaluation_return_mean=evaluation,
        )
        report = Report(
            counts=counts,
            reserved_env_steps=steps + (0 if stopped_by else 50),
            train_seconds=iteration,
            episode_return_mean=score,
            iterations=[
                {"training_iteration": iteration, "timesteps_total": steps, "episode_reward_mean": score}
            ],
            episodes=[{"return": score, "length": 50}] * 2,
            evaluations=[{"return": score, "iteration": iteration}],
            checkpoints=[checkpoint] * bool(save or stopped_by or evaluation is not None),
            stopped_by=stopped_by,
        )
        writer.record(report, status="finished" if stopped_by else "running")

    def finish(self, index, score):
        self.iterate(self.writer(index), 1, score=score, stopped_by="timesteps_total")


@pytest.fixture
def hand_run(tmp_path):
    def make(folder="run", *, only_trial=None, search_path=None, **settings):
        inline = {"x": {"run": "PPO", "env": "CartPole-v1", "stop": {"timesteps_total": 8000}, **settings}}
        experiments = load_experiments(None, inline=inline, search_path=search_path).with_seed(7)
        run = HandRun(tmp_path / folder, plan_of(experiments, memory_bytes=2**40))
        run.path.mkdir(parents=True)
        write_run(run.path, run.plan, only_trial=only_trial)
        return run

    return make
