import json
import shutil

import pytest

from rlrun.notices import UserError
from rlrun.runs.checkpoints import find_checkpoints
from rlrun.runs.lock import locked
from rlrun.runs.reading import read_run, read_runs
from rlrun.runs.run_writer import claimed, copy_code, write_run

PBT = {"type": "pbt", "perturbation_interval": 4000, "hyperparam_mutations": {"lr": [0.1, 0.2]}}


def ids(path, **keywords):
    return [stored.trial.id for stored in find_checkpoints(path, **keywords)]


def test_a_run_means_every_trial_unless_one_is_asked_for(hand_run):
    run = hand_run(seeds=[1, 2, 3, 4], mode="min")
    for index, score in enumerate([5.0, 2.0, 9.0]):
        run.finish(index, score)
    notices = []
    assert ids(run.path, notices=notices) == ["x-0", "x-1", "x-2"]
    assert ["x-3" in notice.message for notice in notices] == [True]
    assert ids(run.path, trial="best") == ids(run.path, trial="1") == ids(run.path, trial="x-1") == ["x-1"]
    assert ids(run.path / "trials/x-2") == ids(run.path / "trials/x-2/checkpoint_000001") == ["x-2"]
    with pytest.raises(UserError, match="no trial 4"):
        ids(run.path, trial="4")
    with pytest.raises(UserError, match="evaluation_interval"):
        ids(run.path, best=True)


def test_a_population_means_its_winner(hand_run):
    run = hand_run(seeds=[1, 2], num_samples=2, scheduler=PBT)
    for index, score in enumerate([1.0, 8.0, 3.0, 4.0]):
        run.finish(index, score)
    assert ids(run.path) == ["x-1", "x-2"]
    assert [stored.group for stored in find_checkpoints(run.path)] == [{}, {}]


def test_the_folders_of_a_job_array_are_read_as_one_run(hand_run, tmp_path):
    for index in (1, 0):
        hand_run(f"array/{index}", only_trial=f"x-{index}", seeds=[1, 2]).finish(index, 1.0)
    other = hand_run("other", only_trial="x-0", seeds=[5, 6])
    assert ids(tmp_path / "array") == ["x-0", "x-1"]
    runs = read_runs([tmp_path / "array/1", other.path, tmp_path / "array/0"])
    assert [[trial.seed for trial in run.trials] for run in runs] == [[1, 2], [5]]
    other.path.rename(tmp_path / "array/other")
    with pytest.raises(UserError, match="2 separate runs"):
        read_run(tmp_path / "array")


def test_integer_keys_in_an_envs_settings_stay_integers(hand_run):
    run = hand_run(config={"env_config": {"costs": {1: 0.5, "2": 0.25}}})
    run.finish(0, 1.0)
    wanted = {"costs": {1: 0.5, "2": 0.25}}
    assert read_run(run.path).resolved["x"]["config"]["env_config"] == wanted
    assert find_checkpoints(run.path)[0].trial.config["env_config"] == wanted


def test_a_trial_is_finished_only_under_the_limits_that_hold_now(hand_run):
    run = hand_run()
    run.finish(0, 1.0)
    write_run(run.path, hand_run("raised", stop={"timesteps_total": 16000}).plan, only_trial=None)
    assert read_run(run.path).status == "interrupted"


def test_a_run_is_running_only_while_its_writer_lives(hand_run):
    run = hand_run()
    with locked(run.path):
        run.iterate(run.writer(), 1)
        assert read_run(run.path).status == "running"
        with pytest.raises(UserError, match="Another rlrun command"), claimed(run.path, parent=run.path):
            pass
    left = read_run(run.path)
    assert (left.status, left.trials[0].ledger.counts.lost_env_steps) == ("interrupted", 50)


def test_a_moved_run_finds_its_copy_of_the_code_and_names_no_absolute_path(hand_run, tmp_path):
    source = tmp_path / "project"
    source.mkdir()
    (source / "lab.py").write_text("VERSION = 1")
    run = hand_run("project/runs/first", search_path=[str(source)])
    run.finish(0, 1.0)
    copy_code(run.path, [str(source)], ["lab.py"])
    assert find_checkpoints(run.path)[0].trial.search_path == (str(source), str(run.path / "code"))
    assert not [path for path in run.path.rglob("*.*") if str(tmp_path).encode() in path.read_bytes()]

    moved = run.path.rename(tmp_path / "moved")
    shutil.rmtree(source)
    assert find_checkpoints(moved)[0].trial.search_path[-1] == str(moved / "code")
    assert (moved / "code/lab.py").read_text() == "VERSION = 1"


@pytest.mark.parametrize("name", ["run.json", "trials/x-0/checkpoint_000001/checkpoint.json"])
def test_a_newer_format_is_refused_by_name(hand_run, name):
    run = hand_run()
    run.finish(0, 1.0)
    file = run.path / name
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
    with pytest.raises(UserError, match="has format 2, and this rlrun reads up to format 1"):
        find_checkpoints(run.path)


@pytest.mark.parametrize("name", ["run.json", "ledger.json", "learned.json", "learned.safetensors"])
def test_a_damaged_file_is_named(hand_run, name):
    run = hand_run()
    run.finish(0, 1.0)
    file = next(run.path.rglob(name))
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(UserError, match=f"{name} is damaged"):
        find_checkpoints(run.path)[0].read_learned()


def test_a_folder_with_other_files_is_refused_and_one_that_got_no_run_is_removed(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not empty"), claimed(tmp_path, parent=tmp_path):
        pass
    with pytest.raises(UserError, match="Cannot write"), claimed(tmp_path / "notes.txt", parent=tmp_path):
        pass
    with claimed(tmp_path / "a/b", parent=tmp_path), claimed(None, parent=tmp_path / "runs/x") as first:
        assert first.parent == tmp_path / "runs/x"
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
