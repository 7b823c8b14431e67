"""Public experiment files, written for older RLlib, train as they are or are refused for a good reason."""

import os
from pathlib import Path

import pytest
import yaml

from rlrun.api.planning import plan_of
from rlrun.budget.cadence import cadence_of
from rlrun.experiment.env_facts import facts_of
from rlrun.experiment.load import load_experiments
from rlrun.notices import UserError
from tests.sessions import start

FOLDER = os.environ.get("RLRUN_REAL_CONFIGS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="RLRUN_REAL_CONFIGS is not set")

REFUSED = {
    "learningray-maze": {"missing-code"},
    "miffyli-gettogoal-ppo": {"missing-env"},
    "miffyli-vizdoom-ppo": {"missing-env", "unsupported"},
    "procgen-impala-baseline": {"missing-env", "unsupported"},
    "procgen-procgen-starter-example": {"missing-env", "unsupported"},
    "ray-cartpole-a2c": {"removed-algorithm"},
    "ray-cartpole-apex-dqn": {"removed-algorithm"},
    "ray-cartpole-bc": {"missing-data"},
    "ray-cartpole-marwil": {"missing-data"},
    "ray-compact-regression-test/apex": {"removed-algorithm"},
    "ray-compact-regression-test/atari-a2c": {"removed-algorithm"},
    "ray-pendulum-cql": {"missing-data"},
    "ray-pong-rainbow": {"unsupported"},
    "rlexp-atari-a2c": {"removed-algorithm"},
    "rlexp-halfcheetah-ppo": {"retired-env"},
    "rlexp-halfcheetah-sac": {"retired-env"},
    "rlexp-vizdoom-attention": {"missing-env", "unsupported"},
}
"""`unsupported` is a feature that RLlib no longer has: ModelV2 models, attention nets and noisy nets."""

ATARI_EPISODES = 6


def experiments(*, refused):
    for file in sorted(Path(FOLDER).glob("*.yaml")) if FOLDER else ():
        names = list(yaml.safe_load(file.read_bytes()))
        for name in names:
            title = file.stem if len(names) == 1 else f"{file.stem}/{name}"
            if (title in REFUSED) == refused:
                yield pytest.param(file, name, *([REFUSED[title]] if refused else []), id=title)


def small_budget(trial):
    """Enough for a first update."""
    cadence, overrides = cadence_of(trial), []
    learning_starts = cadence.learning_starts
    if facts_of(trial).kind == "atari":
        # Building hundreds of emulators takes minutes. No more are built than there are episodes.
        overrides.append(f"stop.episodes_total={ATARI_EPISODES}")
        if learning_starts:
            overrides.append(f"config.num_steps_sampled_before_learning_starts={(learning_starts := 100)}")
    if cadence.cycle == "replay":
        steps = learning_starts + 2 * cadence.training_step_steps
    elif trial.config["policies"]:
        steps = 2 * cadence.batch_steps  # Each policy needs a batch of its own.
    else:
        steps = cadence.minibatch_steps or cadence.batch_steps
    return steps, [f"stop.timesteps_total={steps}", *overrides]


@pytest.mark.parametrize(("file", "name"), list(experiments(refused=False)))
def test_trains_for_exactly_a_small_budget(file, name, ray_instance):
    steps, overrides = small_budget(load_experiments(file, only=name).trials[0])
    loaded = load_experiments(file, only=name, overrides=overrides).with_seed(0)
    planned = plan_of(loaded, cpus=1, gpus=0).trials[0]

    run = start(planned.trial, worker_processes=planned.worker_processes).finish()

    assert (run.last.stopped_by, run.counts.env_steps) == ("timesteps_total", steps)
    assert run.counts.gradient_updates > 0


@pytest.mark.parametrize(("file", "name", "reasons"), list(experiments(refused=True)))
def test_is_refused_only_for_what_is_missing_or_gone(file, name, reasons):
    with pytest.raises(UserError) as refusal:
        load_experiments(file, only=name, overrides=["stop.timesteps_total=1000"])

    assert {notice.code for notice in refusal.value.notices if notice.level == "error"} == reasons
