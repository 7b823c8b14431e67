"""Each cell of the table in docs/algorithms.md, tried out."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from rlrun.budget.cadence import CYCLES
from rlrun.notices import UserError
from tests.envs import Turns, read_tally
from tests.sessions import resume, start, trial_of

pytestmark = pytest.mark.usefixtures("ray_instance")

HERE = Path(__file__)
OWN = "your `Algorithm`"
EXTRA = {
    "DreamerV3": {
        "model_size": "nano",
        "batch_size_B": 1,
        "batch_length_T": 4,
        "horizon_H": 1,
        "training_ratio": 0.5,
        "rollout_fragment_length": 8,
    },
    "CQL": {"min_train_timesteps_per_iteration": 0},
    "R2D2": {"train_batch_size": 10, "training_intensity": None},
    OWN: {"train_batch_size": 32, "minibatch_size": 32, "num_epochs": 1},
}


def read_table():
    text = (HERE.parents[2] / "docs" / "algorithms.md").read_text()
    lines = text[text.index("| `run`") :].split("\n\n")[0].splitlines()
    heads, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[0]: dict(zip(heads, row, strict=True)) for row in rows}


TABLE = read_table()


class ContinuousTurns(Turns):
    def action_space(self, agent):
        return spaces.Box(-1.0, 1.0, (1,), np.float32)


@pytest.fixture(params=TABLE)
def case(request, tmp_path):
    return Case(request.param, tmp_path)


class Case:
    def __init__(self, name, folder):
        self.name, self.row, self._folder = name, TABLE[name], folder
        self.offline, self.continuous = CYCLES.get(name) == "offline", self.row["actions"] == "Box"
        self.limit = "trained_samples_total" if self.offline else "timesteps_total"

    def trial(self, env="Counting", *, stop=None, action=None, **changes):
        config = {"env_config": {"continuous": self.continuous}, **EXTRA.get(self.name, {})}
        if self.offline:
            action = action or ([0.0, 1.0] if self.continuous else 1)
            step = {"obs": [0.0] * 3, "new_obs": [1.0] * 3, "actions": action, "rewards": 1.0, "dones": True}
            pq.write_table(pa.Table.from_pylist([step]), self._folder / "steps.parquet")
            config |= {"input": str(self._folder), "train_batch_size": 3}
        run = f"{HERE.with_name('own_algorithms.py')}:Counted" if self.name == OWN else self.name
        return trial_of(run, env, stop=stop or {self.limit: 3 if self.offline else 69}, **config | changes)

    def learns(self, *args, exploit=None, **changes):
        """False only for a refusal in rlrun's own words."""
        try:
            driven = start(self.trial(*args, **changes))
        except UserError:
            return False
        if exploit:
            driven.advance()
            driven.session.exploit(driven.session.learned_state(), exploit)
        driven.until().session.close()
        assert "Traceback" not in (driven.last.error or "")
        assert driven.last.error or driven.counts.gradient_updates
        return driven.last.error is None

    def says(self, column):
        return {"yes": True, "no": False}[self.row[column]]


def test_it_has_every_algorithm():
    assert set(TABLE) == {*CYCLES, OWN}


def test_exact_stops_and_resume(case, tally):
    assert case.row["exact stops"] == ("samples" if case.offline else "steps, episodes") and case.says(
        "resume"
    )
    env_config = {"tally": tally, "continuous": case.continuous}
    trial = case.trial(stop={case.limit: 7 if case.offline else 69}, env_config=env_config)
    first = start(trial).finish()
    if case.offline:
        second = resume(first, trial, {case.limit: 12}).finish()
        assert (first.counts.trained_samples, second.counts.trained_samples, read_tally(tally).steps) == (
            9,
            12,
            0,
        )
    else:
        assert first.counts.env_steps == read_tally(tally).steps == 69
        second = resume(first, trial, {"episodes_total": 8}).finish()
        assert second.counts.env_steps == read_tally(tally).steps == 89
        assert second.counts.episodes == read_tally(tally).ends == 8
    assert second.counts.gradient_updates >= first.counts.gradient_updates > 0


def test_actions(case):
    for kind, name, action in (
        [
            ("Discrete", "discrete", 3),
            ("Box", "vector", [0.0] * 3),
            ("any", "binary", [0, 1, 1]),
        ]
        if case.name != OWN
        else []
    ):
        expected = case.row["actions"] == "any" or kind in case.row["actions"]
        assert case.learns("AnySpaces", env_config={"actions": name}, action=action) == expected, kind


def test_multi_agent(case):
    env = f"{HERE}:ContinuousTurns" if case.continuous else "Turns"
    assert case.learns(env, env_config={}, stop={case.limit: 90}) == case.says("multi-agent")


def test_recurrent(case):
    if case.row["recurrent"] == "always":
        driven = start(case.trial(stop={case.limit: 1})).finish()
        assert all(policy.recurrent for policy in driven.session.trainer.policies.policies.values())
    else:
        assert case.learns(model_config={"use_lstm": True}) == case.says("recurrent")


def test_pbt(case):
    scheduler = {
        "type": "pbt",
        "time_attr": "training_iteration",
        "perturbation_interval": 1,
        "hyperparam_mutations": {"gamma": [0.5, 0.9]},
    }
    top = {"scheduler": scheduler, "num_samples": 2, "metric": "time_total_s"}
    assert case.learns(top=top, exploit={"gamma": 0.7}) == case.says("PBT")


def test_several_learners(case):
    assert case.learns(num_learners=2) == case.says("several learners")
