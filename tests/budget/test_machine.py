import os

import pytest

from rlrun.budget.machine import available_cpus, available_gpus, available_memory


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The root of a host with 64 CPUs, of which this process is pinned to 16."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
        monkeypatch.delenv(name)

    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return with_files


def test_cpus_are_the_affinity_or_the_slurm_allocation(host, monkeypatch):
    assert available_cpus(host({})) == 16
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert available_cpus(host({})) == 4


def test_a_limit_on_any_enclosing_control_group_holds(host):
    root = host(
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/cpu.max": "350000 100000\n",
            "sys/fs/cgroup/job/memory.max": "123456\n",
        }
    )
    assert (available_cpus(root), available_memory(root)) == (3, 123_456)


@pytest.mark.parametrize(("quota", "cpus"), [("50000", 1), ("-1", 16)])
def test_first_version_control_groups_are_read_too(host, quota, cpus):
    group = "sys/fs/cgroup/cpu,cpuacct"
    files = {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": "100000"}
    assert available_cpus(host({"proc/self/cgroup": "3:cpu,cpuacct:/docker/abc\n", **files})) == cpus


@pytest.mark.parametrize(("visible", "gpus"), [(None, 2), ("1", 1), ("", 0), ("-1", 0)])
def test_gpus_are_the_visible_devices(host, monkeypatch, visible, gpus):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert available_gpus(host({"dev/nvidia0": "", "dev/nvidia1": "", "dev/nvidiactl": ""})) == gpus
