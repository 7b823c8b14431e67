"""Scalars in TensorBoard's event format. Its own writers import torch, which the driver does without."""

import struct
import time
from collections.abc import Iterable
from pathlib import Path

import google_crc32c

from rlrun.runs.files import Row


class EventFile:
    """One for each start of a trial. It tells TensorBoard to forget what earlier files have past `kept`."""

    def __init__(self, trial_folder: Path, kept: Row | None) -> None:
        self._path = trial_folder / f"events.out.tfevents.{time.time():.6f}.rlrun"
        self._last_step = _step(kept) if kept else -1
        restart = _field(7, b"\x08\x01")  # session_log {status: START}
        self._head = _event(0, _field(3, b"brain.Event:2")) + _event(self._last_step + 1, restart)

    def add(self, rows: Iterable[Row]) -> None:
        if events := b"".join(_event(_step(row), _field(5, _summary(row))) for row in rows):
            with self._path.open("ab") as file:
                file.write(self._head + events)
            self._head = b""


def _step(row: Row) -> int:
    return int(row.get("timesteps_total") or row.get("training_iteration") or 0)


def _summary(row: Row) -> bytes:
    scalars = ((name, value) for name, value in row.items() if value is not None and abs(value) < 3e38)
    return b"".join(
        _field(1, _field(1, name.encode()) + b"\x15" + struct.pack("<f", value)) for name, value in scalars
    )


def _event(step: int, content: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(max(step, 0)) + content
    size = struct.pack("<Q", len(event))
    return size + _checksum(size) + event + _checksum(event)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
