"""Collects notices, so that all errors come in one go and a sweep says each thing once."""

import json
import unicodedata
from collections.abc import Iterable
from typing import Any

from rlrun.notices import Level, Notice, Place, UserError

_ERRORS_AT_ONE_PLACE = 3
_MOST_ERRORS = 100
_LONGEST_VALUE = 80


class Invalid(Exception):
    """A value that cannot be used. The message goes on from `key: value`."""

    def __init__(self, message: str, code: str = "value") -> None:
        super().__init__(message)
        self.code = code


class Findings:
    def __init__(self) -> None:
        self.notices: list[Notice] = []
        self.errors_met = 0
        """Repeats included, so that a step can tell whether it went wrong."""
        self._errors_kept = 0
        self._seen: dict[tuple[Any, ...], set[str]] = {}

    def add(self, level: Level, code: str, message: str, place: Place | None) -> None:
        is_error = level == "error"
        self.errors_met += is_error
        where = (place.file, place.line, place.key) if place else message
        seen = self._seen.setdefault((level, code, where), set())
        if message in seen or len(seen) >= (_ERRORS_AT_ONE_PLACE if is_error else 1):
            return
        seen.add(message)
        self.notices.append(Notice(level=level, code=code, message=message, place=place))
        self._errors_kept += is_error
        if self._errors_kept >= _MOST_ERRORS:
            last = Notice(level="error", code="limit", message=f"Stopped after {_MOST_ERRORS} errors.")
            raise UserError([*self._errors(), last])

    def error(self, code: str, message: str, place: Place | None) -> None:
        self.add("error", code, message, place)

    def has_error_on(self, place: Place) -> bool:
        lines = ((notice.place.file, notice.place.line) for notice in self._errors() if notice.place)
        return (place.file, place.line) in lines

    def fatal(self, code: str, message: str, place: Place | None) -> UserError:
        """An error after which nothing more can be checked, for the caller to raise."""
        self.error(code, message, place)
        return UserError(self._errors())

    def finish(self) -> tuple[Notice, ...]:
        """The notices in the order of their lines; raises UserError if any is an error."""
        if self.errors_met:
            raise UserError(self._errors())
        return tuple(sorted(self.notices, key=_position))

    def _errors(self) -> list[Notice]:
        return sorted((notice for notice in self.notices if notice.level == "error"), key=_position)


def _position(notice: Notice) -> tuple[bool, str, int]:
    place = notice.place or Place(key="")
    return place.line is None, place.file or "", place.line or 0


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    bare = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    text = value if bare else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def located(place: Place) -> str:
    """Where another setting stands, for use inside a message."""
    if place.line is not None:
        return f"{place.key} (line {place.line})"
    return f"{place.key} ({place.file})" if place.file else place.key


def suggestion(name: Any, known: Iterable[str], closeness: float = 0.6) -> str:
    """` Did you mean ...?`, or nothing if no name is near."""
    from difflib import get_close_matches

    by_lower = {option.lower(): option for option in known}
    typed = unicodedata.normalize("NFKC", str(name)[:_LONGEST_VALUE]).lower()
    near = get_close_matches(typed, by_lower, n=1, cutoff=closeness)
    return f" Did you mean {by_lower[near[0]]}?" if near else ""
