"""Populations, ASHA and users' own Trainables, counted by the envs and Trainables themselves."""

import os
import signal
from collections import Counter

import pytest

from rlrun.api.training import Interrupted, Watcher, resume, train
from rlrun.notices import UserError
from rlrun.runs.checkpoints import find_checkpoints
from rlrun.runs.winner_file import winner_file, winners
from tests.envs import read_tally
from tests.sessions import experiment

pytestmark = pytest.mark.usefixtures("ray_instance")


class SignalAtExploit(Watcher):
    sent = False

    def exploited(self, exploit):
        if not self.sent:
            self.sent = True
            os.kill(os.getpid(), signal.SIGINT)


def population(run, tally, mutations, **config):
    scheduler = {"type": "pbt", "time_attr": "timesteps_total", "perturbation_interval": 64}
    top = {"num_samples": 4, "scheduler": scheduler | {"hyperparam_mutations": mutations}}
    env_config = {"tally": tally, "lengths": [3, 5, 8, 13]}
    return experiment(run, stop={"timesteps_total": 448}, env_config=env_config, top=top, **config)


def own(subjects, log, name="Climber", *, config=None, **settings):
    rates = {"rate": {"grid_search": [1.0, 2.0, 3.0, 4.0]}}
    base = {"run": f"{subjects}:{name}", "env_steps_key": "steps", "metric": "score", "stop": {"steps": 100}}
    return base | {"config": {"log": str(log), "seed": 0, **rates, **(config or {})}} | settings


def pbt(**options):
    mutations = {"rate": {"uniform": [0.5, 4.5]}}
    return {
        "type": "pbt",
        "time_attr": "steps",
        "perturbation_interval": 20,
        "hyperparam_mutations": mutations,
    } | options


def test_members_exploit_in_place_on_an_exact_budget_and_the_seed_fixes_the_lineage(tmp_path, tally):
    mutations = {"lr": {"loguniform": [1e-4, 1e-3]}, "gamma": {"uniform": [0.9, 0.99]}, "n_step": [1, 2, 3]}
    run = train(population("DQN", tally, mutations), out=tmp_path / "run").run
    assert (read_tally(tally).steps, read_tally(tally).built) == (4 * 448, 4)
    assert [exploit.at for exploit in run.exploits] == [64, 128, 192, 256, 320, 384]
    for exploit in run.exploits:
        assert 1e-4 <= exploit.params["lr"] <= 1e-3 and 0.9 <= exploit.params["gamma"] <= 0.99
        assert exploit.params["n_step"] in (1, 2, 3)
    for trial in run.trials:
        stored = find_checkpoints(trial.path)[0]
        assert stored.trial.config["lr"] == trial.ledger.params["lr"]
        assert trial.ledger.params == (trial.exploits()[-1].params if trial.exploits() else trial.params)
    assert train(population("DQN", tally, mutations), out=tmp_path / "again").run.exploits == run.exploits


def test_a_population_resumes_and_its_winners_file_replays_the_schedule(tmp_path, tally):
    mutations = {"lr": {"loguniform": [1e-4, 1e-2]}, "train_batch_size": [32, 64]}
    with pytest.raises(Interrupted) as stop:
        train(population("PPO", tally, mutations), out=tmp_path / "run", watcher=SignalAtExploit())
    before = stop.value.outcome.run.exploits
    run = resume(tmp_path / "run").run
    assert read_tally(tally).steps == run.total_env_steps == 4 * 448
    assert set(map(repr, before)) < set(map(repr, run.exploits))

    assert all(one.env_steps == one.donor_env_steps for one in run.exploits)

    (winner,) = winners(run)
    assert [stored.trial.id for stored in find_checkpoints(run.path)] == [winner.id]
    replay = train(winner_file(run, winner), out=tmp_path / "replay").run
    assert run.lineage(winner)
    assert replay.total_env_steps == 448
    config = find_checkpoints(replay.path)[0].trial.config
    assert {key: config[key] for key in mutations} == winner.ledger.params


@pytest.mark.parametrize("synch", [True, False])
def test_a_users_trainable_is_set_up_once_and_its_counters_jumps_are_left_out(tmp_path, subjects, log, synch):
    settings = own(subjects, log, scheduler=pbt(synch=synch), stop={"steps": 600})
    del settings["config"]["rate"]
    settings["config"]["size"] = {"grid_search": [3, 4, 6, 10]}
    outcome = train(settings, out=tmp_path / "run")
    taken = Counter()
    for row in log.rows("step"):
        taken[row["trial"]] += row["size"]
        assert row["buffer"] * row["size"] == taken[row["trial"]]
    assert taken == {trial.id: 600 for trial in outcome.run.trials}
    assert outcome.run.total_env_steps == 2400
    assert len(log.rows("setup")) == 4
    assert len(outcome.run.exploits) >= (5 if synch else 1)
    for exploit in outcome.run.exploits:
        steps = [row for row in log.rows("step") if row["trial"] == exploit.trial]
        assert steps[exploit.env_steps // steps[0]["size"]]["rate"] == exploit.params["rate"]


def test_one_with_no_reset_config_is_rebuilt_with_a_warning(tmp_path, subjects, log):
    outcome = train(own(subjects, log, "Rebuilt", scheduler=pbt()), out=tmp_path / "run")
    assert len(log.rows("setup")) == 4 + len(outcome.run.exploits) == 8
    assert len(log.rows("step")) * 10 == outcome.run.total_env_steps == 400
    assert [notice.code for notice in outcome.notices].count("rebuilt") == 1


def test_a_member_that_fails_does_not_hang_the_others(tmp_path, subjects, log):
    settings = own(subjects, log, config={"fail_with": 3.0}, scheduler=pbt())
    run = train(settings, out=tmp_path / "run").run
    assert [trial.ledger.status for trial in run.trials] == ["finished", "finished", "failed", "finished"]
    assert run.trials[2].ledger.error.splitlines()[1].endswith("in step")


def test_asha_stops_the_worse_trials_and_remembers_its_rungs_after_a_resume(tmp_path, subjects, log):
    class SignalAfterFirst(Watcher):
        def progressed(self, trial, ledger):
            if ledger.status == "finished" and trial.endswith("0"):
                os.kill(os.getpid(), signal.SIGINT)

    scheduler = {
        "type": "asha",
        "time_attr": "steps",
        "grace_period": 20,
        "max_t": 200,
        "reduction_factor": 2,
    }
    rates = {"rate": {"grid_search": [4.0, 1.0, 9.0, 2.0]}}
    settings = own(subjects, log, config=rates, scheduler=scheduler, max_concurrent_trials=1)
    with pytest.raises(Interrupted):
        train(settings, out=tmp_path / "run", watcher=SignalAfterFirst())
    run = resume(tmp_path / "run").run
    ends = [(trial.ledger.stopped_by, trial.ledger.counts.env_steps) for trial in run.trials]
    assert ends == [("steps", 100), ("asha", 20), ("steps", 100), ("asha", 20)]
    assert len(log.rows("step")) == 24
    assert len({row["pid"] for row in log.rows()}) == 2  # One for each command.
    with pytest.raises(UserError, match="asha scheduler compares"):
        train(settings, out=tmp_path / "alone", trial=0)


def test_a_users_trainable_stays_under_the_cap_and_keeps_its_files(tmp_path, subjects, log):
    settings = own(subjects, log, config={"rate": 1.0}, max_total_timesteps=57)
    trial = train(settings, out=tmp_path / "run").run.trials[0]
    assert (trial.ledger.stopped_by, len(log.rows("step"))) == ("max_total_timesteps", 5)
    assert (trial.path / "logdir/notes.txt").read_text() == trial.id
    trial = resume(tmp_path / "run", overrides=["max_total_timesteps=1000"]).run.trials[0]
    assert [(row["score"], row["inner/rate"]) for row in trial.metrics()] == [(n, 1) for n in range(1, 11)]
    assert trial.ledger.counts.env_steps == 100


def test_a_stop_that_the_first_result_lacks_fails_the_run(tmp_path, subjects, log):
    run = train(own(subjects, log, config={"rate": 1.0}, stop={"scroe": 5}), out=tmp_path / "run").run
    assert run.status == "failed"
    assert "no number named scroe" in run.trials[0].ledger.error
    assert len(log.rows("step")) == 1


def test_a_function_cannot_be_a_member_and_is_told_so_before_it_runs(tmp_path, subjects, log):
    run = train(own(subjects, log, "climb", scheduler=pbt()), out=tmp_path / "run").run
    assert all("save_checkpoint and load_checkpoint" in trial.ledger.error for trial in run.trials)
    assert log.rows() == []


def test_a_function_runs_as_a_sweep_and_goes_on_from_its_own_checkpoint(tmp_path, subjects, log):
    settings = own(
        subjects, log, "climb", config={"rate": {"grid_search": [1, 2]}}, stop={"training_iteration": 3}
    )
    del settings["env_steps_key"]
    run = train(settings, out=tmp_path / "run").run
    assert ([trial.ledger.score for trial in run.trials], run.total_env_steps) == ([3, 6], None)
    run = resume(tmp_path / "run", overrides=["stop.training_iteration=99"]).run
    assert [(trial.ledger.stopped_by, trial.ledger.score) for trial in run.trials] == [
        ("done", 5),
        ("done", 10),
    ]
    assert Counter(row["step"] for row in log.rows()) == dict.fromkeys(range(1, 6), 2)
