"""Lets a blocking function wait for generators, so that a trial can be left in the middle of it."""

from collections.abc import Callable, Generator
from queue import SimpleQueue
from threading import Thread, current_thread
from typing import Any

_DONE, _GIVE_UP = object(), object()


class Abandoned(BaseException):
    """Unwinds the function. It is no Exception, so that the function's own handlers let it pass."""


class Aside:
    """The function has a thread of its own, but only one of the two threads runs at any time."""

    def __init__(self) -> None:
        self._thread: Thread | None = None
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()

    @property
    def is_inside(self) -> bool:
        return current_thread() is self._thread

    def run(self, function: Callable[[], Any]) -> Generator[None, None, None]:
        """Raises what the function or a job raises. A job that raises also ends the function."""
        self._jobs, self._answers = SimpleQueue(), SimpleQueue()
        self._thread = thread = Thread(target=self._call, args=(function,), daemon=True)
        thread.start()
        try:
            while (job := self._jobs.get()) is not _DONE:
                if isinstance(job, BaseException):
                    raise job
                self._answers.put((yield from job))
        finally:
            self._answers.put(_GIVE_UP)
            thread.join()
            self._thread = None

    def wait_for(self, job: Generator[None, None, Any]) -> Any:
        """For the function to call. Returns what the job returns."""
        self._jobs.put(job)
        if (answer := self._answers.get()) is _GIVE_UP:
            self._answers.put(_GIVE_UP)
            raise Abandoned
        return answer

    def _call(self, function: Callable[[], Any]) -> None:
        try:
            function()
        except BaseException as error:
            self._jobs.put(error)
        else:
            self._jobs.put(_DONE)
