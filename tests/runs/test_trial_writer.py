import errno
import os
import struct
from itertools import count

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from rlrun.runs.checkpoint_store import read_state, write_checkpoint
from rlrun.runs.checkpoints import find_checkpoints
from rlrun.runs.files import append_rows, read_rows
from rlrun.runs.reading import read_run
from rlrun.runs.records import Checkpoint, Counts, State


def test_a_crash_goes_back_to_the_last_checkpoint_and_books_the_rest_as_lost(hand_run):
    run = hand_run(max_total_timesteps=1000)
    writer = run.writer()
    for iteration in (1, 2, 3):
        run.iterate(writer, iteration, save=iteration == 2)
    with (writer.folder / "metrics.jsonl").open("a") as log:
        log.write('{"training_it')

    for _ in range(2):  # A crash during the resume loses nothing more.
        again = run.writer()
        assert (again.ledger.counts.env_steps, again.ledger.counts.lost_env_steps) == (200, 150)
        assert again.step_cap == 850
        assert again.starting_point().own.values == {"iteration": 2}
    run.iterate(again, 3, stopped_by="timesteps_total")

    trial = read_run(run.path).trials[0]
    assert [row["training_iteration"] for row in trial.metrics()] == [1, 2, 3]
    assert [row["iteration"] for row in trial.evaluations()] == [1, 2, 3]
    assert len(list(trial.episodes())) == 6
    assert (trial.ledger.counts.env_steps, trial.ledger.counts.lost_env_steps) == (300, 150)


def test_losses_add_up_over_crashes_with_and_without_a_checkpoint(hand_run):
    run = hand_run()
    run.iterate(run.writer(), 1)
    second = run.writer()
    assert second.starting_point() is None
    run.iterate(second, 1, save=True)
    third = run.writer()
    assert (third.ledger.counts.env_steps, third.ledger.counts.lost_env_steps) == (100, 150 + 50)


def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(hand_run, monkeypatch):
    real = os.fsync
    for failing in count():
        run = hand_run(f"run{failing}")
        writer = run.writer()
        run.iterate(writer, 1, save=True)
        calls = count()

        def fsync(descriptor, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                run.iterate(writer, 2, save=True)
                break
            except OSError:
                pass
        assert not list(run.path.rglob("*.partial"))
        start = run.writer().starting_point()
        assert start.learned.arrays["weights"][0] == start.own.values["iteration"] == start.counts.iterations
        assert len(list(read_run(run.path).trials[0].metrics())) == start.counts.iterations
    assert failing > 5


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, [2, 5, 6]),
        ({"checkpoint_frequency": 1}, [1, 2, 3, 4, 5, 6]),
        ({"checkpoint_frequency": 1, "num_to_keep": 1}, [2, 6]),
    ],
)
def test_the_newest_checkpoints_and_the_best_are_kept_and_replay_only_once(hand_run, settings, kept):
    run = hand_run(**settings)
    for iteration in range(1, 7):
        writer = run.writer() if iteration in (1, 4) else writer  # noqa: F821
        run.iterate(writer, iteration, save=True, evaluation=iteration if iteration < 3 else None)
    assert [int(path.name[-6:]) for path in sorted(writer.folder.glob("checkpoint_*"))] == kept
    assert [path.parent.name for path in writer.folder.rglob("own.safetensors")] == ["checkpoint_000006"]
    assert find_checkpoints(run.path, best=True)[0].counts.iterations == 2


def test_arrays_of_any_layout_come_back_as_they_were(tmp_path):
    arrays = {
        "transposed": np.arange(6.0).reshape(2, 3).T,
        "strided": np.arange(10)[::2],
        "scalar": np.array(3.5, np.float32),
        "empty": np.zeros((0, 4), bool),
        "files/inner/model.bin": np.frombuffer(b"bytes", np.uint8),
    }
    write_checkpoint(tmp_path / "c", Checkpoint(counts=Counts(), learned=State(arrays=arrays), own=State()))
    np.testing.assert_equal(back := read_state(tmp_path / "c", "learned").arrays, arrays)
    assert back["scalar"].shape == ()
    assert (tmp_path / "c/files/inner/model.bin").read_bytes() == b"bytes"


def test_tensorboard_gets_each_iteration_and_is_told_to_forget_those_that_were_lost(hand_run):
    run = hand_run()
    writer = run.writer()
    run.iterate(writer, 1, score=2.5, save=True)
    run.iterate(writer, 2, score=float("nan"))
    run.iterate(run.writer(), 2, score=4.0)

    first, second = (list(events_in(path)) for path in sorted(writer.folder.glob("events.out.tfevents.*")))
    scalars = [(e.step, {value.tag: value.simple_value for value in e.summary.value}) for e in first[2:]]
    assert first[0].file_version == "brain.Event:2"
    assert scalars == [
        (100, {"training_iteration": 1, "timesteps_total": 100, "episode_reward_mean": 2.5}),
        (200, {"training_iteration": 2, "timesteps_total": 200}),
    ]
    assert (second[1].step, second[1].session_log.status) == (101, SessionLog.START)


def test_a_long_log_can_be_read_at_even_distances(tmp_path):
    append_rows(tmp_path / "log", ({"n": n} for n in range(101)))
    assert [row["n"] for row in read_rows(tmp_path / "log", at_most=5)] == [0, 25, 50, 75, 100]
    assert len(list(read_rows(tmp_path / "log", at_most=500))) == 101


def events_in(path):
    data = path.read_bytes()
    while data:
        size, size_checksum = struct.unpack_from("<QI", data)
        content = data[12 : 12 + size]
        assert size_checksum == masked_crc32c(data[:8])
        assert struct.unpack_from("<I", data, 12 + size)[0] == masked_crc32c(content)
        yield Event.FromString(content)
        data = data[16 + size :]
