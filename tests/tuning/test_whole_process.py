"""`rlrun train` as a process of its own: what it opens, what it leaves, and how it takes signals."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.faults import Victim, all_gone_within, session_of, start
from rlrun.runs.reading import read_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes and sockets through /proc")

ENV = """
import os, pathlib, subprocess, time
import gymnasium

class Env(gymnasium.Wrapper):
    def __init__(self, waits_for, stuck=False):
        super().__init__(gymnasium.make("CartPole-v1"))
        print("noise from the env")
        os.write(1, b"noise from C\\n")
        self._flag, self._stuck = pathlib.Path(waits_for), stuck
        self._helper = subprocess.Popen(["sleep", "600"])

    def step(self, action):
        self._flag.with_suffix(".stepping").touch()
        while self._stuck or not self._flag.exists():
            time.sleep(0.05)
        return super().step(action)

    def close(self):
        self._helper.terminate()
        self._helper.wait()
"""
LOOPBACK = ("0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000")


def experiment_file(folder, **env_config):
    (folder / "lab.py").write_text(ENV)
    config = {"num_env_runners": 0, "env_config": {"waits_for": str(folder / "go"), **env_config}}
    settings = {"run": "PPO", "env": "lab:Env", "stop": {"timesteps_total": 10}, "config": config}
    (folder / "file.json").write_text(json.dumps(settings))
    return folder / "file.json"


def wait_until_stepping(folder, process):
    while not (folder / "go.stepping").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)


def addresses_of(pids):
    """Both ends of every TCP and UDP socket of these processes; a listener has only its own."""
    inodes = set()
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").glob("*")):
        with suppress(OSError):
            inodes.add(str(link.readlink()))
    tables = (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))
    rows = (line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:])
    ends = (row[1 : 2 if row[3] == "0A" else 3] for row in rows if f"socket:[{row[9]}]" in inodes)
    return {end.partition(":")[0] for pair in ends for end in pair}


def test_a_run_keeps_to_loopback_and_its_folder_and_prints_one_document(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    process = start("train", experiment_file(tmp_path), "--out", tmp_path / "run")
    wait_until_stepping(tmp_path, process)

    processes = session_of(process.pid)
    assert set() < addresses_of(processes) <= set(LOOPBACK)
    commands = {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in processes}
    assert not [words for words in commands.values() if "dashboard.py" in " ".join(words)]
    raylet = next(pid for pid, name in processes.items() if name == "raylet")
    assert "RAY_AUTH_MODE=token" in Path(f"/proc/{raylet}/environ").read_text().split("\0")
    temporary = next(word.partition("=")[2] for word in commands[raylet] if word.startswith("--temp_dir"))
    assert "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text()
    second = start("resume", tmp_path / "run")
    assert "Another rlrun command" in second.communicate()[1]
    assert second.returncode == 2

    (tmp_path / "go").touch()
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    result = json.loads(output)
    assert (result["status"], result["total_env_steps"]) == ("finished", 10)
    assert Path(result["trials"][0]["checkpoint"], "learned.safetensors").exists()
    assert "noise" not in errors
    assert "noise from the env\nnoise from C" in (tmp_path / "run/ray.log").read_text()
    assert all_gone_within(5, process.pid)
    assert not Path(temporary).exists()
    assert not list((tmp_path / "home").iterdir())


def test_a_second_signal_ends_a_run_whose_env_is_stuck(tmp_path):
    process = start("train", experiment_file(tmp_path, stuck=True), "--out", tmp_path / "run")
    wait_until_stepping(tmp_path, process)
    process.terminate()
    while "second signal" not in process.stderr.readline():
        assert process.poll() is None
    time.sleep(0.2)
    process.terminate()
    output, errors = process.communicate(timeout=30)
    assert (process.returncode, json.loads(output)["status"]) == (143, "interrupted")
    assert f"rlrun resume {tmp_path / 'run'}" in errors
    assert all_gone_within(5, process.pid)


def test_a_run_ends_at_its_limit_through_signals_and_kills(tmp_path):
    victim, rng = Victim(tmp_path, "PPO", limit=6000), random.Random(0)
    for fault, moment in (
        ("SIGTERM to all", "training"),
        ("kill", "checkpoint"),
        ("SIGINT to the group", "training"),
    ):
        assert victim.suffer(fault, moment, rng)
        assert read_run(victim.run).status == "interrupted"
    victim.finish()


def test_ray_is_private_also_where_it_was_imported_first():
    script = """
import ray
from ray._raylet import AuthenticationMode, get_authentication_mode
from rlrun.tuning.local_ray import local_ray
for _ in range(2):
    with local_ray(cpus=1, preload=[]):
        assert ray.get(ray.remote(lambda: ray.util.get_node_ip_address()).remote()) == "127.0.0.1"
        assert get_authentication_mode() == AuthenticationMode.TOKEN
"""
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"RAY_AUTH_MODE": "disabled"},
        check=True,
        timeout=120,
    )
