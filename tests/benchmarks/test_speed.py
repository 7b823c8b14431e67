"""The benchmark's judgement, on made-up samples."""

import math
import sys
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks.speed import __main__ as command
from benchmarks.speed import processes
from benchmarks.speed.contenders import steady_figures
from benchmarks.speed.results import Results
from benchmarks.speed.tables import target_rows
from benchmarks.speed.targets import TARGETS
from benchmarks.speed.workloads import workloads
from rlrun.experiment.load import load_experiments

WORK = {"updates_per_step": 1 / 64, "minibatch": 256, "parameters": 8963, "peak_bytes": 1}


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "speed.json", workloads(quick=False))


def add(results, label, *speeds, threads=1, **changes):
    for speed in speeds:
        results.add(
            "ppo-pendulum", label, WORK | {"steady": 1 / speed, "variant": {"threads": threads}, **changes}
        )


def row(results):
    (only,) = target_rows(results, ["ppo-pendulum"])
    return only


def test_every_workload_is_a_valid_experiment_and_has_a_target():
    known = workloads(quick=False)
    for entry in (entry for workload in known.values() for entry in workload.entries.values()):
        if "experiment" in entry.job:
            assert not load_experiments(None, inline=entry.job["experiment"]).notices
    assert {target.workload for target in TARGETS if target.bound} == set(known)
    assert all({target.of, *target.against} <= set(known[target.workload].entries) for target in TARGETS)


def test_steady_speed_leaves_out_the_first_quarter():
    curve = [(9.0, 100, 0), (10.0, 200, 10), (11.0, 500, 40), (12.0, 800, 70)]
    assert steady_figures(curve) == {"steady": 2 / 600, "updates_per_step": 0.1}


@pytest.mark.parametrize(("speed", "ratio", "verdict"), [(630, "2.10x", "met"), (570, "1.90x", "missed")])
def test_the_median_is_held_against_the_fastest_peer_at_its_better_threads(results, speed, ratio, verdict):
    add(results, "rlrun", 10, speed, 9000)
    add(results, "SB3", 250)
    add(results, "SBX", 100)
    add(results, "SBX", 290, 300, 310, threads=2)
    assert row(results)[2:] == [
        "SBX: 300 steps/s (290 to 310)",
        f"{ratio} the speed",
        "≥ 2.00x the speed",
        verdict,
    ]


@pytest.mark.parametrize("count", ["updates_per_step", "minibatch", "parameters"])
def test_a_peer_that_did_more_work_voids_the_row(results, count):
    add(results, "rlrun", 900)
    add(results, "SB3", 100, **{count: WORK[count] * 1.05})
    add(results, "SBX", 200)
    assert row(results)[-1].startswith(f"unequal work: {count}")


def test_a_peer_that_failed_is_not_beaten(results):
    add(results, "rlrun", 900)
    add(results, "SB3", 100)
    results.add("ppo-pendulum", "SBX", {"error": "exit status 1", "variant": {"threads": 1}})
    assert row(results)[-1] == "failed"


def test_saved_results_are_kept_only_for_the_same_job(results):
    add(results, "SB3", 100)
    assert len(Results(results.path, workloads(quick=False)).samples("ppo-pendulum", "SB3")) == 1
    assert not Results(results.path, workloads(quick=True)).samples("ppo-pendulum", "SB3")


def test_a_child_counts_towards_memory_and_is_ended_with_its_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "MEMORY_SHARE", math.inf)
    child = "import time; held = b'x' * 200_000_000; print(flush=True); time.sleep(600)"
    parent = f"""
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", {child!r}], stdout=subprocess.PIPE)
child.stdout.readline()
open("ready", "w").close()
while not os.path.exists("seen"):
    time.sleep(0.05)
print(child.pid)
"""
    glances = []

    def glance():
        glances.append((tmp_path / "ready").exists())
        if sum(glances) > 1:
            (tmp_path / "seen").touch()

    finished = processes.run([sys.executable, "-c", parent], tmp_path, {}, glance)

    assert finished.peak_bytes > 200_000_000
    with suppress(psutil.NoSuchProcess):
        left, deadline = psutil.Process(int(finished.output)), time.monotonic() + 30
        while left.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_both_thread_settings_are_tried_once_and_the_better_is_repeated(results, monkeypatch):
    tried = []

    def measure(program, job):
        tried.append(job["threads"])
        return {"seconds": 1.0, "steady": 1 / job["threads"]}

    monkeypatch.setattr(command, "measure", measure)
    for _ in range(3):
        command.take_turn(results, "ppo-pendulum", "SB3", quick=False)

    assert tried == [1, 2, 2, 2]
    assert len(results.samples("ppo-pendulum", "SB3")) == 3


def test_exploits_are_a_part_of_their_own_run(results):
    sample = WORK | {"env_steps": 9, "updates": 9, "exploits": 4, "variant": {}}
    results.add("pbt-exploits", "rlrun", sample | {"seconds": 10.0, "exploit_seconds": 0.2})
    results.add("pbt-exploits", "rlrun, no scheduler", sample | {"seconds": 9.0, "exploit_seconds": 0})
    assert [row[3::2] for row in target_rows(results, ["pbt-exploits"])] == [
        ["2.0%", "met"],
        ["10.0%", "missed"],
    ]


def test_a_population_without_an_exploit_voids_the_row(results):
    sample = {
        "env_steps": 9,
        "updates": 9,
        "seconds": 10.0,
        "exploits": 0,
        "exploit_seconds": 0,
        "variant": {},
    }
    results.add("pbt-exploits", "rlrun", WORK | sample)
    assert target_rows(results, ["pbt-exploits"])[0][-1] == "unequal work: rlrun made no exploit"
