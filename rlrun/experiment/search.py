"""Finds `grid_search` and distributions in an experiment, and puts values in their place."""

import math
from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Any, NamedTuple

from rlrun.experiment import checks, limits
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.findings import Findings, Invalid, shown
from rlrun.experiment.ranges import DISTRIBUTIONS, Range
from rlrun.seeds import derive_seed

KeyPath = tuple[Any, ...]
GRID = "grid_search"
_CODE_AS_TEXT = ("eval", "sample_from")


class Axis(NamedTuple):
    path: KeyPath
    source: Source
    options: "list[tuple[Any, list[Axis]]]"
    """A grid's values, each with the axes inside it; none for a distribution."""
    range: Range | None = None

    @property
    def name(self) -> str:
        """Dotted, and within `config` if it stands there."""
        return ".".join(map(str, self.path)).removeprefix("config.")


class GridPoint(NamedTuple):
    tree: Block
    draws: list[Axis]

    def drawn(self, *stream: int) -> Block:
        tree = self.tree
        for axis in self.draws:
            assert axis.range is not None
            tree = with_item(tree, axis.path, draw(axis.range, axis.name, *stream))
        return tree


def draw(values: Range, name: str, seed: int, *stream: int) -> Any:
    """A stream for each setting and trial, so that adding another changes no draw."""
    return values.sample(Random(derive_seed(seed, name, *stream)))


def is_search(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if len(value) != 1:
        return GRID in value
    [(kind, arguments)] = value.items()
    if kind in _CODE_AS_TEXT:
        return isinstance(arguments, str)
    return kind == GRID or (
        (kind == "choice" or kind in DISTRIBUTIONS) and isinstance(arguments, list | dict)
    )


def find_axes(value: Any, path: KeyPath, source: Source, findings: Findings) -> list[Axis]:
    if is_search(value):
        try:
            return [_axis(value, path, source, findings)]
        except Invalid as problem:
            findings.error(problem.code, f"{source.key}: {shown(value)} {problem}", source)
            return []
    if isinstance(value, Block):
        children = list(value.entries())
    elif isinstance(value, list) and path[-1] != "evaluation_cases":
        children = [(index, item, source) for index, item in enumerate(value)]
    else:
        return []
    return [
        axis
        for key, item, place in children
        if isinstance(item, dict | list)
        for axis in find_axes(item, (*path, key), place, findings)
    ]


def _axis(block: Block, path: KeyPath, source: Source, findings: Findings) -> Axis:
    if GRID not in block:
        values = read_range(block)
        if values.kind == "choice" and any(find_axes(item, path, source, findings) for item in values.values):
            raise Invalid("cannot hold another search. Use grid_search for the outer one.")
        return Axis(path, source, [], values)
    if len(block) > 1 or not isinstance(block[GRID], list) or not block[GRID]:
        raise Invalid("must be {grid_search: [one or more values]}, with no other key beside it.")
    return Axis(path, source, [(item, find_axes(item, path, source, findings)) for item in block[GRID]])


def read_range(block: dict[str, Any]) -> Range:
    [(kind, arguments)] = block.items()
    if kind in ("choice", GRID):
        if not isinstance(arguments, list) or not arguments:
            raise Invalid("must list one or more values.")
        return Range("choice", tuple(arguments))
    if kind in _CODE_AS_TEXT:
        raise Invalid(
            "is refused: no text is run as code. Use grid_search, or a distribution.", "unsupported"
        )
    names = DISTRIBUTIONS[kind]
    if isinstance(arguments, dict) and arguments.keys() == set(names):
        arguments = [arguments[name] for name in names]
    if not isinstance(arguments, list) or len(arguments) != len(names):
        raise Invalid(f"must be {{{kind}: [{', '.join(names)}]}}.")
    check = checks.whole(-limits.WHOLE_NUMBER) if kind.endswith("randint") else checks.number(-1e300, 1e300)
    try:
        values = Range(kind, tuple(check(argument) for argument in arguments))
    except Invalid:
        raise Invalid(f"must hold {'whole ' * kind.endswith('randint')}numbers.") from None
    first, second, *step = values.values
    if any(size < 1e-12 * max(abs(first), abs(second), 1e-200) for size in step):
        raise Invalid("must have a step q above 0.")
    if ("log" in kind and first <= 0) or (kind.endswith("randn") and second <= 0):
        raise Invalid(f"must have {'bounds' if 'log' in kind else 'a deviation'} above 0.")
    if values.bounds[0] > values.bounds[1]:
        raise Invalid("leaves no value: its lower bound comes first, and must be below the upper.")
    return values


def count_points(axes: list[Axis]) -> int:
    return math.prod(sum(count_points(inner) for _, inner in axis.options) or 1 for axis in axes)


def grid_points(tree: Block, axes: list[Axis]) -> Iterator[GridPoint]:
    for choices in _combinations(axes):
        point = tree
        for axis, value in choices:
            if axis.range is None:
                point = with_item(point, axis.path, value)
        yield GridPoint(point, [axis for axis, _ in choices if axis.range])


def _combinations(axes: list[Axis]) -> Iterator[list[tuple[Axis, Any]]]:
    ways = [
        [[(axis, value), *rest] for value, inner in axis.options for rest in _combinations(inner)]
        or [[(axis, None)]]
        for axis in axes
    ]
    return ([choice for way in chosen for choice in way] for chosen in product(*ways))


def item_at(tree: Any, path: KeyPath) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def with_item(tree: Any, path: KeyPath, value: Any) -> Any:
    """A copy with one value changed; what did not change is shared."""
    if not path:
        return value
    changed = tree.copy()
    changed[path[0]] = with_item(tree[path[0]], path[1:], value)
    return changed
