"""What this process may use: a job's allocation, which can be far less than the host has."""

import os
from collections.abc import Iterator
from pathlib import Path


def available_cpus(root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _slurm_numbers("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def available_memory(root: Path = Path("/")) -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [megabytes * 2**20 for megabytes in _slurm_numbers("SLURM_MEM_PER_NODE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def available_gpus(root: Path = Path("/")) -> int:
    """NVIDIA devices, counted without loading CUDA."""
    devices = len(list((root / "dev").glob("nvidia[0-9]*"))) or int((root / "dev/dxg").exists())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not devices:
        return devices
    return sum(name.strip().isdigit() or name.startswith(("GPU-", "MIG-")) for name in visible.split(","))


def _slurm_numbers(*names: str) -> list[int]:
    values = (os.environ.get(name, "") for name in names)
    return [int(value) for value in values if value.isdecimal() and int(value)]


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups and those above them, in both versions of cgroups. Each may set a limit."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Leaves out `max` and `-1`, which stand for no limit."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
