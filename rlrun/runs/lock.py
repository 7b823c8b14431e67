"""One writer for each run folder. The kernel frees the lock however the writer ends."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rlrun.notices import UserError
from rlrun.runs import layout


@contextmanager
def locked(run_folder: Path) -> Iterator[None]:
    with (run_folder / layout.LOCK).open("ab") as file:
        # A reader holds the lock for an instant, to see whether the run is going.
        deadline = time.monotonic() + 0.3
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise UserError(
                    f"Another rlrun command is writing to {run_folder}.\n"
                    "Wait for it to end, or give this one a folder of its own with --out."
                )
            time.sleep(0.02)
        yield


def has_writer(run_folder: Path) -> bool:
    path = run_folder / layout.LOCK
    if not path.exists():
        return False
    with path.open("rb") as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
