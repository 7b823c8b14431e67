"""Files that a crash leaves whole: JSON that is replaced in one move, and logs that grow by lines."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlrun.experiment.trial import from_json_keys, to_json_keys
from rlrun.notices import UserError

FORMAT = 1
PARTIAL = ".partial"
"""Ends the name of whatever is still being written."""

Row = dict[str, Any]


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. What is `durable` also outlasts a power cut."""
    if path.is_file() and path.read_bytes() == content:
        return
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
    replace_file(path, json.dumps(to_json_keys(data), indent=1).encode() + b"\n", durable=durable)


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes(), object_hook=from_json_keys)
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


def read_rows(path: Path, *, at_most: int | None = None) -> Iterator[Row]:
    """With `at_most`, only so many are parsed: evenly spaced, the first and the last among them."""
    if at_most is None:
        return (_parsed(path, index, line) for index, line in enumerate(_whole_lines(path)))
    last = sum(1 for _ in _whole_lines(path)) - 1
    wanted = {last - last * step // max(1, at_most - 1) for step in range(at_most)}
    return (_parsed(path, index, line) for index, line in enumerate(_whole_lines(path)) if index in wanted)


def rewind_rows(path: Path, keep: Callable[[int, Row], bool]) -> Row | None:
    """Cuts the log before the first row that fails `keep(index, row)`. Returns the last one kept."""
    size, last = 0, None
    for index, line in enumerate(_whole_lines(path)):
        # A power cut can leave zeros in place of rows that no checkpoint has needed yet.
        if b"\0" in line or not keep(index, row := _parsed(path, index, line)):
            break
        size, last = size + len(line), row
    if path.exists():
        os.truncate(path, size)
    return last


def _whole_lines(path: Path) -> Iterator[bytes]:
    """The last line may still be being written, or have been cut by a crash."""
    if path.exists():
        with path.open("rb") as log:
            yield from (line for line in log if line.endswith(b"\n"))


def _parsed(path: Path, index: int, line: bytes) -> Row:
    try:
        return json.loads(line)
    except ValueError as error:
        raise UserError(f"{path} is damaged at line {index + 1}: {error}") from None
