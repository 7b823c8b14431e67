"""Other processes that play some of the episodes."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from rlrun.evaluation.player import News, Player, Room, no_more_envs
from rlrun.evaluation.request import Request
from rlrun.evaluation.subjects import Subject
from rlrun.notices import RunFailure, UserError, failure_text

FORKS = sys.platform == "linux"
"""A fork has torch and RLlib at once. Elsewhere it is unsafe, and each process imports them again."""
GRACE_SECONDS = 3.0


class Helpers:
    """They are started before any env exists, and wait. Whoever has a free sub-env takes the next episode."""

    def __init__(self, subjects: Sequence[Subject], request: Request, room: Room, *, count: int) -> None:
        context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
        self._episodes = request.episodes
        self._next = context.Value("q", 0)
        self._processes: dict[Connection, Any] = {}
        self.busy: dict[Connection, int] = {}
        """The length of the longest episode that each is playing."""
        self.count = count
        for worker in range(1, count + 1):
            ours, theirs = context.Pipe()
            inherited = [ours, *self._processes] if FORKS else []
            arguments = (
                theirs,
                inherited,
                Player(request, room, worker=worker),
                subjects,
                request,
                self._next,
            )
            self._processes[ours] = context.Process(target=_help, args=arguments)
            self._processes[ours].start()
            theirs.close()

    def begin(self) -> Iterator[int]:
        """Starts the count afresh. Gives the episodes that the calling process takes."""
        self._next.value = 0
        return _claims(self._next, self._episodes)

    @property
    def unclaimed(self) -> int:
        return (self._episodes or 0) - self._next.value

    def engage(self, subject: int, *, most: int) -> None:
        for connection in list(self._processes)[:most]:
            self.busy[connection] = 0
            with suppress(OSError):  # `news` tells of its death.
                connection.send(subject)

    def news(self, *, seconds: float) -> Iterator[News]:
        for connection in wait(self.busy, seconds) if self.busy else ():
            assert isinstance(connection, Connection)
            while connection in self.busy and connection.poll():
                try:
                    news = connection.recv()
                except (EOFError, OSError):
                    raise self._death(connection) from None
                if isinstance(news, Exception):
                    raise news
                self.busy[connection] = news.longest_running
                if news.done:
                    del self.busy[connection]
                yield news
        for connection in self.busy:
            # A process that its env started may hold the pipe open.
            if not self._processes[connection].is_alive() and not connection.poll():
                raise self._death(connection)

    def close(self) -> None:
        """Each closes its envs. One that is stuck in a step is killed, but no idle one is hurried."""
        for connection, process in self._processes.items():
            with suppress(OSError):
                connection.send(None)
            if connection in self.busy:
                process.terminate()
            connection.close()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            for connection, process in self._processes.items():
                process.join(max(0, deadline - time.monotonic()) if connection in self.busy else None)
        finally:
            for process in self._processes.values():
                process.kill()
                process.join()

    def _death(self, connection: Connection) -> RunFailure:
        process = self._processes[connection]
        process.join(GRACE_SECONDS)
        return RunFailure(
            f"A process that was playing episodes died, with exit code {process.exitcode}.\n"
            "With --workers 1 the env runs in the command's own process."
        )


def _claims(counter: Any, episodes: int | None) -> Iterator[int]:
    while True:
        with counter.get_lock():
            index = counter.get_obj().value
            if episodes is not None and index >= episodes:
                return
            counter.get_obj().value = index + 1
        yield index


def _help(
    connection: Connection,
    inherited: Sequence[Connection],
    player: Player,
    subjects: Sequence[Subject],
    request: Request,
    counter: Any,
) -> None:
    for other in inherited:
        other.close()  # Or the pipes would stay open when the command is killed.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, _leave)
    torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError), closing(player):
        while (index := connection.recv()) is not None:
            for news in _play(player, subjects[index], request, counter):
                connection.send(news)


def _play(player: Player, subject: Subject, request: Request, counter: Any) -> Iterator[News | Exception]:
    envs = None
    try:
        envs = player.open(subject.trial)
        yield from player.play(subject, envs, _claims(counter, request.episodes))
    except Exception as error:
        if envs is None and request.workers is None:
            yield News(notices=(no_more_envs(error),), done=True)
        else:
            yield error if isinstance(error, UserError) else RunFailure(failure_text(error))


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()
