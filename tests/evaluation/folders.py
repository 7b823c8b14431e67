"""Checkpoints and run folders of policies that are trained in the test's own process."""

import json
from pathlib import Path

from rlrun.api.planning import plan
from rlrun.runs.checkpoint_store import write_checkpoint
from rlrun.runs.run_writer import write_run
from rlrun.runs.trial_writer import TrialWriter
from tests.sessions import experiment, start, trial_of

SIMULATORS = Path(__file__).with_name("simulators.py")
WALK, WALKS, SCENES = (f"{SIMULATORS}:{name}" for name in ("Walk", "walks", "Scenes"))
BRIEF = {"timesteps_total": 64}
MEMORY = {"use_lstm": True, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}


def checkpoint_of(folder, env=WALK, run="PPO", **config):
    driven = start(trial_of(run, env, stop=BRIEF, **config)).finish()
    write_checkpoint(folder / "checkpoint_000001", driven.checkpoint)
    return folder / "checkpoint_000001"


def run_of(folder, env=WALK, *, seeds, **config):
    settings = experiment("PPO", env, stop=BRIEF, top={"seeds": seeds}, **config)
    del settings["config"]["seed"]
    planned = plan(None, inline=settings)
    folder.mkdir()
    write_run(folder, planned, only_trial=None)
    for one in planned.trials:
        writer = TrialWriter(folder, one, metric="episode_reward_mean")
        *reports, last = start(one.trial).finish().reports
        for report in reports:
            writer.record(report)
        writer.record(last, status="finished")
    return folder


def env_config(**settings):
    """As `overrides`."""
    return [f"config.env_config={json.dumps(settings)}"]


def outcomes(evaluation):
    return [(one.index, one.seed, one.length, one.return_) for one in evaluation.episodes]
