"""The signals that ask a run to stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)

# `timeout`, `uv run` and batch systems can deliver one request twice: to the process, and to its group.
_ECHO_SECONDS = 0.1


@dataclass
class StopRequest:
    """The first signal asks for an orderly stop. A second raises KeyboardInterrupt."""

    signal: int | None = None
    at: float = 0.0
    repeated: bool = False
    listening_since: float = field(default_factory=time.time)

    def hear(self, number: int, _frame: object = None) -> None:
        if self.signal is None:
            self.signal, self.at = number, time.monotonic()
        elif not self.repeated and time.monotonic() - self.at > _ECHO_SECONDS:
            self.repeated = True
            raise KeyboardInterrupt


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, request.hear) for number in STOP_SIGNALS if in_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def block_stop_signals() -> None:
    """For Ray's processes, which must outlast a signal that is sent to every process of a job."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
