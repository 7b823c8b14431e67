import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from ray._private.worker import global_worker

from rlrun.api.training import Interrupted, Watcher, resume, train
from rlrun.notices import RunFailure, UserError
from rlrun.runs import trial_writer
from rlrun.runs.checkpoints import find_checkpoints
from rlrun.runs.reading import read_run
from tests.envs import read_tally
from tests.sessions import experiment, same_arrays

pytestmark = pytest.mark.usefixtures("ray_instance")


class SignalAt(Watcher):
    def __init__(self, steps):
        self._steps = steps

    def progressed(self, trial, ledger):
        if ledger.counts.env_steps >= self._steps:
            self._steps = float("inf")
            os.kill(os.getpid(), signal.SIGTERM)


def counts(outcome, name):
    return [getattr(trial.ledger.counts, name) for trial in outcome.run.trials]


def test_a_sweep_spends_its_plan_and_its_recorded_seed_gives_the_same_weights(tmp_path, tally):
    settings = experiment(env_config={"tally": tally}, lr={"grid_search": [0.001, 0.002, 0.003]}, seed=None)
    outcome = train(settings, out=tmp_path / "run")
    assert read_tally(tally).steps == outcome.run.total_env_steps == outcome.plan.total_env_steps == 600
    assert counts(outcome, "gradient_updates") == [one.gradient_updates for one in outcome.plan.trials]
    assert sum(len(list(trial.episodes())) for trial in outcome.run.trials) == read_tally(tally).ends
    assert read_tally(tally).closed == read_tally(tally).built

    again = train(tmp_path / "run/experiment.yaml", out=tmp_path / "again", trial=2)
    assert [trial.params for trial in again.run.trials] == [{"lr": 0.003}]
    first, second = (find_checkpoints(path, trial="2")[0] for path in (outcome.run.path, again.run.path))
    assert same_arrays(first.read_learned().arrays, second.read_learned().arrays)


def test_a_signal_inside_a_long_iteration_loses_no_step(tmp_path, tally):
    settings = experiment(
        stop={"timesteps_total": 1500},
        env_config={"tally": tally, "delay": 0.001},
        min_sample_timesteps_per_iteration=10**6,
        top={"seeds": [1, 2], "max_concurrent_trials": 1},
    )
    del settings["config"]["seed"]
    with pytest.raises(Interrupted) as stop:
        train(settings, out=tmp_path / "run", watcher=SignalAt(50))
    assert stop.value.signal == signal.SIGTERM
    assert counts(stop.value.outcome, "env_steps") == [read_tally(tally).steps, 0]
    assert read_tally(tally).steps < 1500

    outcome = train(settings, out=tmp_path / "run", resume=True)
    assert counts(outcome, "env_steps") == [1500, 1500]
    assert (read_tally(tally).steps, counts(outcome, "lost_env_steps")) == (3000, [0, 0])


def test_a_moved_run_is_extended_from_its_own_copy_of_the_code(tmp_path, tally):
    project = tmp_path / "project"
    project.mkdir()
    (project / "own_env.py").write_text("from tests.envs import Counting as Env\n")
    settings = experiment("DQN", "own_env.py:Env", env_config={"tally": tally})
    (project / "dqn.json").write_text(json.dumps(settings))
    train(project / "dqn.json", out=project / "run")
    moved = (project / "run").rename(tmp_path / "moved")
    shutil.rmtree(project)

    files = {path: path.read_bytes() for path in moved.glob("trials/*/**/*.*")}
    assert resume(moved).run.status == "finished"
    assert files == {path: path.read_bytes() for path in moved.glob("trials/*/**/*.*")}

    outcome = resume(moved, overrides=["stop.timesteps_total=320"])
    assert read_tally(tally).steps == outcome.run.total_env_steps == 320
    assert counts(outcome, "gradient_updates") == [outcome.plan.trials[0].gradient_updates]
    assert len(list(moved.rglob("own.safetensors"))) == 1


def test_a_run_goes_on_only_as_the_same_experiment(tmp_path):
    out = tmp_path / "run"
    train(experiment(lr=0.001), out=out)
    with pytest.raises(UserError, match="Add --resume"):
        train(experiment(lr=0.001), out=out)
    with pytest.raises(UserError, match=r"config.lr: 0.001 in the run, 0.002 now"):
        train(experiment(lr=0.002), out=out, resume=True)
    with pytest.raises(UserError, match=r"config.gamma: not set in the run, 0.5 now"):
        resume(out, overrides=["config.gamma=0.5"])
    assert read_run(out).status == "finished"


def test_a_failed_trial_shows_the_users_traceback_and_does_not_end_the_sweep(tmp_path, tally):
    settings = experiment(env_config={"tally": tally, "fail_at": {"grid_search": [30, None]}})
    outcome = train(settings | {"max_failures": 2}, out=tmp_path / "run")
    broken, sound = (trial.ledger for trial in outcome.run.trials)
    assert (outcome.run.status, broken.status, broken.restarts, sound.status) == (
        "failed",
        "failed",
        2,
        "finished",
    )
    assert "envs.py" in broken.error and broken.error.endswith("ZeroDivisionError: the simulator broke")
    assert broken.counts.all_env_steps + sound.counts.all_env_steps >= read_tally(tally).steps == 3 * 29 + 200


def test_an_env_that_fails_every_time_is_given_up_whatever_max_failures_allows(tmp_path, tally):
    outcome = train(
        experiment(env_config={"tally": tally, "fail_at": 1}, top={"max_failures": -1}), out=tmp_path / "r"
    )
    assert (outcome.run.status, read_tally(tally).built) == ("failed", 11)


def test_a_trial_whose_process_dies_restarts_and_ends_at_its_limit(tmp_path, tally, subjects):
    settings = experiment(env=f"{subjects}:Mortal", env_config={"tally": tally, "die_at": 150})
    outcome = train(settings | {"max_failures": 1, "checkpoint_frequency": 1}, out=tmp_path / "run")
    ledger = outcome.run.trials[0].ledger
    assert (ledger.status, ledger.restarts, ledger.counts.env_steps) == ("finished", 1, 200)
    assert ledger.counts.all_env_steps >= read_tally(tally).steps == 150 + 200 - 128
    assert [row["training_iteration"] for row in outcome.run.trials[0].metrics()] == [1, 2, 3, 4]


def test_the_cap_holds_across_deaths_and_resumes(tmp_path, tally, subjects):
    env_config = {"tally": tally, "die_at": 100, "lives": 99}
    settings = experiment(env=f"{subjects}:Mortal", stop={"timesteps_total": 900}, env_config=env_config)
    outcome = train(settings | {"max_total_timesteps": 250}, out=tmp_path / "run")
    assert "process died" in outcome.run.trials[0].ledger.error
    ledger = resume(tmp_path / "run", overrides=["max_failures=9"]).run.trials[0].ledger
    assert ledger.stopped_by == "max_total_timesteps"
    assert read_tally(tally).steps <= ledger.counts.all_env_steps == 250


def test_the_driver_lets_go_of_each_report(tmp_path):
    held = []

    class References(Watcher):
        def progressed(self, trial, ledger):
            held.append(len(global_worker.core_worker.get_all_reference_counts()))

    settings = experiment(stop={"training_iteration": 40}, top={"checkpoint_frequency": 1, "num_to_keep": 1})
    train(settings, out=tmp_path / "run", watcher=References())
    assert len(held) > 40 and max(held) < held[0] + 5


def test_a_full_disk_ends_the_run_with_a_message_and_it_resumes(tmp_path, tally, monkeypatch):
    real = trial_writer.append_rows

    def append_until_full(path, rows):
        if any(row.get("training_iteration") == 3 for row in rows):
            raise OSError(28, "No space left on device")
        real(path, rows)

    settings = experiment(env_config={"tally": tally}, top={"checkpoint_frequency": 1})
    with monkeypatch.context() as patch, pytest.raises(RunFailure, match=r"(?s)No space left.*rlrun resume"):
        patch.setattr(trial_writer, "append_rows", append_until_full)
        train(settings, out=tmp_path / "run")
    assert find_checkpoints(tmp_path / "run")[0].counts.iterations == 2
    assert resume(tmp_path / "run").run.total_env_steps == 200


def test_loggers_hear_of_each_iteration_and_one_that_fails_is_dropped(tmp_path, subjects, log):
    def logged_by(out, **keywords):
        loggers = [{f"{subjects}:FileLogger": {"path": str(log), **keywords}}]
        return train(experiment(lr=0.01, top={"loggers": loggers}), out=tmp_path / out)

    name = logged_by("sound").run.trials[0].id
    assert log.rows() == [
        {"event": "start", "name": name, "lr": 0.01},
        *({"event": "result", "steps": steps} for steps in (64, 128, 192, 200)),
        {"event": "end", "failed": False},
    ]
    outcome = logged_by("broken", fail=True)
    assert outcome.run.status == "finished"
    assert "the store is down" in outcome.notices[-1].message
    with pytest.raises(UserError, match="cannot be set up"):
        logged_by("misspelt", fial=True)
    assert not (tmp_path / "misspelt").exists()


def test_a_run_of_format_1_is_read_and_goes_on(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "runs/format-1", tmp_path / "run")
    assert [trial.ledger.counts.env_steps for trial in read_run(run).trials] == [128, 128]
    outcome = resume(run, overrides=["stop.timesteps_total=256"])
    assert (outcome.run.status, counts(outcome, "env_steps")) == ("finished", [256, 256])
    assert counts(outcome, "gradient_updates") == [one.gradient_updates for one in outcome.plan.trials]
