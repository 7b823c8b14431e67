"""Sampled experience: flat columns for each policy, divided into segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.rollout.lanes import Columns


class Ending(IntEnum):
    CUT = 0
    """The lane goes on, or was still running when sampling stopped."""
    TERMINATED = 1
    TRUNCATED = 2


class Segment(NamedTuple):
    """Consecutive rows of one lane."""

    lane: int
    first_step: int
    length: int
    ending: int


@dataclass(frozen=True, slots=True)
class Rows:
    """One policy's rows, segment after segment."""

    columns: Columns
    finals: Columns
    """For each segment, the network's inputs after its last row."""
    segments: Sequence[Segment]

    def __len__(self) -> int:
        return len(self.columns["rewards"])

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.array([segment.length for segment in self.segments], dtype=np.int64)

    @property
    def terminated(self) -> NDArray[np.bool_]:
        """For each segment."""
        return np.array([segment.ending == Ending.TERMINATED for segment in self.segments])

    def between(self, start: int, stop: int) -> "Rows":
        """These rows, with the segments that the bounds fall in cut there."""
        ends = np.cumsum(self.lengths)
        first, last = np.searchsorted(ends, [start, stop - 1], side="right").tolist()
        segments = list(self.segments[first : last + 1])
        finals = {name: column[first : last + 1].copy() for name, column in self.finals.items()}
        if beyond := int(ends[last]) - stop:
            segments[-1] = segments[-1]._replace(length=segments[-1].length - beyond, ending=Ending.CUT)
            for name, column in finals.items():
                column[-1] = self.columns[name][stop]
        before = start - (int(ends[first]) - self.segments[first].length)
        head = segments[0]
        segments[0] = head._replace(first_step=head.first_step + before, length=head.length - before)
        return Rows({name: column[start:stop] for name, column in self.columns.items()}, finals, segments)

    def as_arrays(self) -> Columns:
        return {
            "segments": np.array(self.segments, dtype=np.int64),
            **{f"columns/{name}": column for name, column in self.columns.items()},
            **{f"finals/{name}": column for name, column in self.finals.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Columns) -> "Rows":
        segments = [Segment(*values) for values in arrays["segments"].tolist()]
        return cls(under("columns/", arrays), under("finals/", arrays), segments)


Fragment = dict[str, Rows]


def join_columns(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return dict(parts[0])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def join_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return Rows(
        join_columns([part.columns for part in parts]),
        join_columns([part.finals for part in parts]),
        [segment for part in parts for segment in part.segments],
    )


def under(prefix: str, arrays: Columns) -> Columns:
    """The arrays whose names have this prefix, named without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: Columns) -> Columns:
    return {prefix + name: array for name, array in arrays.items()}
