"""Files that a crash leaves whole: JSON that is replaced in one move, and logs that grow by lines."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlrun.notices import UserError

FORMAT = 1
PARTIAL = ".partial"
"""Ends the name of whatever is still being written."""

Row = dict[str, Any]


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. What is `durable` also outlasts a power cut."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.write_bytes(content)
        if durable:
            flush_to_disk(partial)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, data: Mapping[str, Any], *, durable: bool = True) -> None:
    replace_file(path, json.dumps(data, indent=1).encode() + b"\n", durable=durable)


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} is damaged or cannot be read: {error}") from None
    if not isinstance(data, dict):
        raise UserError(f"{path} is damaged: it holds no JSON object.")
    return data


def read_versioned(path: Path) -> dict[str, Any]:
    data = read_json(path)
    version = data.get("format")
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by rlrun: it names no format.")
    if version > FORMAT:
        raise UserError(
            f"{path.parent} has format {version}, and this rlrun reads up to format {FORMAT}.\n"
            "Upgrade rlrun to open it."
        )
    return data


def append_rows(path: Path, rows: Iterable[Row]) -> None:
    if text := "".join(json.dumps(row) + "\n" for row in rows):
        with path.open("a") as log:
            log.write(text)


def read_rows(path: Path) -> Iterator[Row]:
    return (row for row, _ in _rows_and_sizes(path))


def rewind_rows(path: Path, keep: Callable[[int, Row], bool]) -> Row | None:
    """Cuts the log before the first row that fails `keep(index, row)`. Returns the last one kept."""
    size, last = 0, None
    for index, (row, row_size) in enumerate(_rows_and_sizes(path)):
        if not keep(index, row):
            break
        size, last = size + row_size, row
    if path.exists():
        os.truncate(path, size)
    return last


def _rows_and_sizes(path: Path) -> Iterator[tuple[Row, int]]:
    if not path.exists():
        return
    with path.open("rb") as log:
        for number, line in enumerate(log, 1):
            if not line.endswith(b"\n"):  # Still being written, or cut by a crash.
                return
            try:
                row = json.loads(line)
            except ValueError as error:
                raise UserError(f"{path} is damaged at line {number}: {error}") from None
            yield row, len(line)
