"""Draws places in proportion to their priority."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FAN_OUT = 32
"""Wide, since each level costs a few numpy calls whatever its width."""
TOP_WIDTH = 2048


class Priorities:
    def __init__(self, capacity: int) -> None:
        widths = [capacity]
        while widths[-1] > TOP_WIDTH or len(widths) == 1:
            widths.append(-(-widths[-1] // FAN_OUT))
        self._sums = [np.zeros(width * FAN_OUT) for width in widths[1:]] + [np.zeros(widths[-1])]
        self._least = [np.full(len(level), np.inf) for level in self._sums[1:]]
        self._changed: list[NDArray[Any]] = []
        self.values = self._sums[0]
        """Zero for a place that is not to be drawn."""

    def set(self, places: NDArray[Any], values: Any) -> None:
        self.values[places] = values
        self._changed.append(places)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
        """Places, and for each its priority over the least of all."""
        self._sum_up()
        running = self._sums[-1].cumsum()
        places = running.searchsorted(rng.random(count) * running[-1], side="right")
        for level in reversed(self._sums[:-1]):
            running = level.reshape(-1, FAN_OUT)[places].cumsum(axis=1)
            # A fresh draw at each level: one carried down would, by rounding, at times hit an empty place.
            places = places * FAN_OUT + (running > rng.random((count, 1)) * running[:, -1:]).argmax(axis=1)
        return places, self.values[places] / self._least[-1].min()

    def _sum_up(self) -> None:
        if not self._changed:
            return
        nodes, self._changed = np.concatenate(self._changed), []
        for depth, least in enumerate(self._least):
            nodes = nodes // FAN_OUT
            nodes = np.unique(nodes) if len(nodes) > 1024 else nodes
            children = self._sums[depth].reshape(-1, FAN_OUT)[nodes]
            self._sums[depth + 1][nodes] = children.sum(axis=1)
            below = (
                self._least[depth - 1].reshape(-1, FAN_OUT)[nodes]
                if depth
                else np.where(children > 0, children, np.inf)
            )
            least[nodes] = below.min(axis=1)
