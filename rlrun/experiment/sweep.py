"""Expands an experiment's grids, distributions and listed trials into its members."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from rlrun.experiment import checks, limits
from rlrun.experiment.blocks import Block, Source, plain
from rlrun.experiment.findings import Findings
from rlrun.experiment.points import Point, PointReader, value_at
from rlrun.experiment.schedulers import Mutations, canonical_name
from rlrun.experiment.search import Axis, GridPoint, count_points, draw, find_axes, grid_points, item_at
from rlrun.experiment.settings import Settings

_MOST_FAILURES = 50
"""A mistake that all trials share is not worth finding in thousands."""


class Member(NamedTuple):
    """A trial, but for its seed."""

    point: Point
    params: dict[str, Any]
    repeat: int


class _Start(NamedTuple):
    """The whole experiment, or one entry of its `trials`."""

    tree: Block
    axes: list[Axis]
    params: Block
    repeat: int


class Room:
    """What the limits leave for the rest of a file. A sweep past them is refused before any is expanded."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._trials, self._values = limits.TRIALS, limits.TRIAL_VALUES

    def take(self, trials: int, tree: Block, source: Source) -> None:
        """For so many trials, each the size of this tree."""
        self._trials -= trials
        if self._trials < 0:
            total = f"{limits.TRIALS - self._trials:,} or more" if trials < 1e18 else "far more"
            message = f"A file may have up to {limits.TRIALS:,} trials, and this one has {total}."
            raise self._findings.fatal("limit", message, source)
        self._values -= trials and trials * _size(tree)
        if self._values < 0:
            message = f"All trials together may hold up to {limits.TRIAL_VALUES:,} values; these hold more."
            raise self._findings.fatal("limit", message, source)


class Sweep:
    def __init__(self, entries: list[tuple[Block, Block]], options: Settings, reader: PointReader) -> None:
        """Each entry is a trial's settings, and the item of `trials` that they came from, if any."""
        self._reader, self._findings = reader, reader.findings
        self._samples = options.values.get("num_samples", 1)
        self._seed = options.values.get("search_seed", 0)
        self._starts = [self._start(tree, entry, options) for tree, entry in entries]
        self._failures = 0

    def reserve(self, room: Room, seeds: int) -> None:
        """Room for the first trial of each entry has been taken."""
        for start in self._starts:
            room.take(
                count_points(start.axes) * self._samples * seeds - 1, start.tree, self._reader.experiment
            )

    def members(self, mutations: Mutations) -> list[Member]:
        """In order of sample, then of grid point. A mutated key that config lacks is drawn from its range."""
        kept = self._distinct_points(mutations)
        stride = 1 + max(start.repeat for start in self._starts)
        members = []
        for sample in range(self._samples):
            for index, (start, grid_point, first) in enumerate(kept):
                drawn = (grid_point.draws or mutations) and (sample, index) != (0, 0)
                member = self._member(start, grid_point, mutations, sample, index) if drawn else first
                if member:
                    members.append(member._replace(repeat=start.repeat + sample * stride))
        return members

    def _start(self, tree: Block, entry: Block, options: Settings) -> _Start:
        axes = find_axes(tree, (), self._reader.experiment, self._findings)
        params, repeat = entry.get("params"), entry.get("repeat", 0)
        if "params" in entry:
            options.checked(checks.MAPPING, params, entry.sources["params"])
        if "repeat" in entry:
            repeat = options.checked(checks.whole(0, limits.TRIALS), repeat, entry.sources["repeat"]) or 0
        return _Start(tree, axes, params if isinstance(params, Block) else Block(), repeat)

    def _distinct_points(self, mutations: Mutations) -> list[tuple[_Start, GridPoint, Member]]:
        """Compares grid points under the same draws."""
        kept: dict[str, tuple[_Start, GridPoint, Member]] = {}
        twins: list[tuple[_Start, Member, Member]] = []
        for start in self._starts:
            for grid_point in grid_points(start.tree, start.axes):
                if member := self._member(start, grid_point, mutations, 0, 0):
                    identity = json.dumps([start.repeat, member.point.seed, member.point.fields])
                    first = kept.setdefault(identity, (start, grid_point, member))[2]
                    if first is not member:
                        twins.append((start, first, member))
        if twins:
            self._forget_idle_axes(twins, [member for _, _, member in kept.values()])
        return list(kept.values())

    def _forget_idle_axes(self, twins: list[tuple[_Start, Member, Member]], members: list[Member]) -> None:
        start, first, twin = twins[0]
        differing = [axis for axis in start.axes if first.params.get(axis.name) != twin.params.get(axis.name)]
        cause = f", whatever {' and '.join(axis.name for axis in differing)} is" if differing else ""
        message = (
            f"{len(twins) + len(members)} grid points come to {len(members)}: the others are the same{cause}."
        )
        source = next((axis.source for axis in differing + start.axes), self._reader.experiment)
        self._findings.add("info", "identical", f"{message} Each runs once.", source)
        grids = {axis.name for start in self._starts for axis in start.axes if axis.range is None}
        idle = {name for name in grids if all(m.params.get(name) == first.params.get(name) for m in members)}
        for start in self._starts:
            start.axes[:] = [axis for axis in start.axes if axis.name not in idle]
        for member in members:
            for name in idle:
                member.params.pop(name, None)

    def _member(
        self,
        start: _Start,
        grid_point: GridPoint,
        mutations: Mutations,
        *stream: int,
    ) -> Member | None:
        if self._failures >= _MOST_FAILURES:
            return None
        tree = grid_point.drawn(self._seed, *stream)
        fallbacks = {
            name: (draw(values, name, self._seed, *stream), source)
            for name, (values, source) in mutations.items()
        }
        point = self._reader.read(tree, fallbacks)
        if point is None:
            self._failures += 1
            return None
        params = dict(_params(start, tree, point))
        if mutations:
            run, config = point.fields["run"], point.fields["config"]
            params = {
                name: value for name, value in params.items() if canonical_name(name, run) not in mutations
            }
            params |= {name: value_at(config, name) for name in mutations}
        return Member(point, params, start.repeat)


def _params(start: _Start, tree: Block, point: Point) -> Iterator[tuple[str, Any]]:
    """Under the names that were typed. Where one is a setting of its own, with the value that holds."""
    typed = [(str(name), value) for name, value in start.params.items()]
    typed += [(axis.name, item_at(tree, axis.path)) for axis in start.axes]
    for name, value in typed:
        setting = canonical_name(name, point.fields["run"])
        if name in ("run", "env"):
            yield name, point.fields[name]
        elif f"config.{setting}" in point.places and not name.endswith("_per_learner"):
            if setting != "seed":
                yield name, value_at(point.fields["config"], setting)
        else:
            yield name, plain(value)


def _size(value: Any) -> int:
    if isinstance(value, str):
        return 1 + len(value) // limits.CHARACTERS_IN_A_VALUE
    if isinstance(value, dict) and isinstance(options := value.get("grid_search"), list):
        return max(map(_size, options), default=1)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_size, items))
