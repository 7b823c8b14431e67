"""What rlrun tells users about their input: notices, and the errors that end a command."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Level = Literal["info", "warning", "error"]


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a setting was typed, and how it was spelt there."""

    key: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Notice:
    """One finding. The message gives the value, the consequence and the fix; it may have several lines."""

    level: Level
    code: str
    message: str
    place: Place | None = None


class UserError(Exception):
    """Bad input, found before anything was spent. Shown without a traceback."""

    def __init__(self, problems: str | Iterable[Notice]) -> None:
        if isinstance(problems, str):
            problems = [Notice(level="error", code="input", message=problems)]
        self.notices = tuple(problems)
        super().__init__(self.notices)

    def __str__(self) -> str:
        return "\n".join(notice.message for notice in self.notices)


class RunFailure(Exception):
    """An env or other user code failed. The message is all that is shown, the user's traceback included."""


def failure_text(error: BaseException) -> str:
    """What to show for a failure: rlrun's own message, or the traceback from where it left rlrun's code."""
    if isinstance(error, UserError | RunFailure):
        return str(error)
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("rlrun."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
