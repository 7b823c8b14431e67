"""Sums the increases of a user's own step counter, and leaves out its jumps at exploits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any


@dataclass
class StepCounter:
    value: float = 0
    """As it was last reported."""
    last_increase: int = 0
    largest_increase: int = 0
    possible: list[float] = field(default_factory=list)
    """After an exploit: what the counter may now stand at."""

    def advance_to(self, value: float) -> int:
        """The steps taken since the last result."""
        increases = [round(value - start) for start in self.possible or [self.value] if start <= value]
        increase = min(increases, key=lambda steps: abs(steps - self.last_increase), default=round(value))
        self.value, self.possible, self.last_increase = value, [], increase
        self.largest_increase = max(self.largest_increase, increase)
        return increase

    @contextmanager
    def following(self, owner: Any, *, donor_value: float) -> Iterator[None]:
        """Sees whether `load_checkpoint` copies the counter, from the attributes that hold its value."""
        held = [path for path, value in _numbers(owner.instance) if value == self.value]
        yield
        after = dict(_numbers(owner.instance))
        self.possible = [float(after[path]) for path in held if path in after] or [self.value, donor_value, 0]


def _numbers(holder: Any, depth: int = 3) -> Iterator[tuple[tuple[Any, ...], Any]]:
    members = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    for name, value in list(members.items())[:1000]:
        if isinstance(value, Real):
            yield (name,), value
        elif depth > 1 and name != "_last_result" and not isinstance(value, type):
            yield from (((name, *path), number) for path, number in _numbers(value, depth - 1))
