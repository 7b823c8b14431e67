"""Where commands write: results to standard output, all else to standard error."""

import json
import math
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from rlrun.notices import Notice

if TYPE_CHECKING:
    from rich.table import Table

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LEVEL_STYLES = {"info": "bold cyan", "warning": "bold yellow", "error": "bold red"}


class _TextConsole(Console):
    """Reads no markup in strings and passes on no control character. Style comes from `Text` objects."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            if segment.control is None and _CONTROL_CHARACTERS.search(segment.text):
                segment = Segment(_CONTROL_CHARACTERS.sub("", segment.text), segment.style)
            yield segment


out = _TextConsole(stderr=False)
err = _TextConsole(stderr=True)


def plain_table(heads: Iterable[str], *, words: Container[int]) -> "Table":
    """The columns at the places in `words` hold text, and the others numbers. No cell is ever cut short."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for place, head in enumerate(heads):
        table.add_column(head, justify="left" if place in words else "right", overflow="fold")
    return table


def print_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        first, *rest = notice.message.split("\n")
        head = Text.assemble((f"{notice.level}[{notice.code}]", _LEVEL_STYLES[notice.level]), " ")
        if notice.place and notice.place.file:
            line = "" if notice.place.line is None else f":{notice.place.line}"
            head.append(f"{notice.place.file}{line}  ", style="dim")
        _print_line(head.append(first), indent="")
        for line in rest:
            _print_line(Text(line), indent="  ")


def _print_line(line: Text, *, indent: str) -> None:
    # A log or a pipe gets whole lines, and so does a command to copy: a break would spoil grep and paste.
    if not err.is_terminal or line.plain.lstrip().startswith(("--set ", "rlrun ")):
        err.print(Text(indent) + line, soft_wrap=True)
        return
    for part in line.wrap(err, err.width - 2):
        part.rstrip()
        err.print(Text(indent) + part, soft_wrap=True)
        indent = "  "


def exit_if_strict(notices: Iterable[Notice], strict: bool) -> None:
    """Ends the command with exit code 3 if `--strict` was given and there is a warning."""
    warnings = sum(notice.level == "warning" for notice in notices)
    if strict and warnings:
        err.print(f"--strict: {warnings} warning{'s' * (warnings > 1)}, so nothing was started.")
        raise typer.Exit(3)


def notice_as_json(notice: Notice) -> dict[str, Any]:
    place = notice.place
    return {
        "level": notice.level,
        "code": notice.code,
        "key": place.key if place else None,
        "message": notice.message,
        "file": place.file if place else None,
        "line": place.line if place else None,
    }


def print_json(document: Any) -> None:
    """Writes one JSON document to standard output, with `null` for NaN and infinities."""
    # Indenting is for people, and takes Python's slow encoder.
    indent = 2 if sys.stdout.isatty() else None
    try:
        text = json.dumps(document, indent=indent, allow_nan=False)
    except ValueError:
        text = json.dumps(_finite(document), indent=indent)
    print(text, flush=True)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends to standard error whatever Python code, C code or child processes write to standard output."""
    flush_stdout()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        import ctypes

        flush_stdout()
        ctypes.CDLL(None).fflush(None)  # C's own buffer would otherwise be emptied into the result at exit.
        os.dup2(saved, 1)
        os.close(saved)


def flush_stdout() -> None:
    for stream in (sys.stdout, sys.__stdout__):
        if stream is not None:
            stream.flush()
