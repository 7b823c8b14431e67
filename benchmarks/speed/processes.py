"""Runs one command, and takes its wall time and the peak memory of its process tree."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

LONGEST_SECONDS = 600
GLANCE_SECONDS = 0.25
MEMORY_SHARE = 0.02
"""Of one core. Reading a process's memory map is slow, and the contender may need every core."""


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Finished:
    began: float
    seconds: float
    peak_bytes: int
    output: str


def run(
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str],
    glance: Callable[[], None] = lambda: None,
) -> Finished:
    """Calls `glance` a few times a second. Leaves no process behind to slow the next command down."""
    output, errors = folder / "stdout", folder / "stderr"
    with output.open("w") as out, errors.open("w") as err:
        began = time.time()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
    tree = _Tree(process.pid, glance)
    tree.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - began
        process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        tree.end()
    if process.returncode:
        tail = "\n".join(errors.read_text(errors="replace").splitlines()[-40:])
        raise Failure(f"exit status {process.returncode} after {seconds:.0f} s\n{tail}")
    # The kernel's figure is that of the largest process. It covers commands too short to be sampled.
    return Finished(began, seconds, max(tree.peak_bytes, usage.ru_maxrss * 1024), output.read_text())


class _Tree(threading.Thread):
    def __init__(self, pid: int, glance: Callable[[], None]) -> None:
        super().__init__()
        self._root, self._glance = psutil.Process(pid), glance
        self._seen = {self._root}
        self._over = threading.Event()
        self.peak_bytes = 0

    def run(self) -> None:
        deadline, due = time.monotonic() + LONGEST_SECONDS, 0.0
        while not self._over.wait(GLANCE_SECONDS):
            self._glance()
            if time.monotonic() > deadline:
                self._kill()
            elif time.monotonic() > due:
                began = time.thread_time()
                self.peak_bytes = max(self.peak_bytes, sum(map(_memory, self._members())))
                due = time.monotonic() + (time.thread_time() - began) / MEMORY_SHARE

    def end(self) -> None:
        self._over.set()
        self.join()
        self._kill()

    def _members(self) -> set[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self._root.children(recursive=True))
        return self._seen

    def _kill(self) -> None:
        for member in self._members():
            with suppress(psutil.NoSuchProcess):
                member.kill()


def _memory(process: psutil.Process) -> int:
    """The proportional set size, in which a page that processes share counts once in all."""
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0
