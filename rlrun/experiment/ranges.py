"""The values that a sampled or mutated setting may take."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

# Tune's names, each with the arguments that it needs.
DISTRIBUTIONS = {
    "uniform": ("lower", "upper"),
    "loguniform": ("lower", "upper"),
    "randint": ("lower", "upper"),
    "lograndint": ("lower", "upper"),
    "randn": ("mean", "sd"),
    "quniform": ("lower", "upper", "q"),
    "qloguniform": ("lower", "upper", "q"),
    "qrandint": ("lower", "upper", "q"),
    "qlograndint": ("lower", "upper", "q"),
    "qrandn": ("mean", "sd", "q"),
}


@dataclass(frozen=True)
class Range:
    """`choice` with its options, or one of DISTRIBUTIONS with its arguments.

    As in Tune, `randint` and `lograndint` leave out the upper bound, and their `q` forms include it.
    """

    kind: str
    values: tuple[Any, ...]

    @property
    def is_whole(self) -> bool:
        return self.kind.endswith("randint")

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value of a distribution."""
        if self.kind.endswith("randn"):
            return -math.inf, math.inf
        lower, upper = self.values[:2]
        if self.kind.startswith("q"):
            step = self.values[2]
            return _tidy(math.ceil(lower / step - 1e-9) * step), _tidy(math.floor(upper / step + 1e-9) * step)
        return lower, upper - self.is_whole

    def sample(self, rng: Random) -> Any:
        if self.kind == "choice":
            return rng.choice(self.values)
        first, second = self.values[:2]
        if self.kind.endswith("randn"):
            value = rng.gauss(first, second)
        elif "log" in self.kind:
            value = math.exp(rng.uniform(math.log(first), math.log(second)))
        else:
            value = rng.uniform(first, second)
        return self.clamp(math.floor(value) if self.is_whole and len(self.values) == 2 else value)

    def clamp(self, value: Any) -> Any:
        """The nearest value that `sample` could have given."""
        if self.kind == "choice":
            if value in self.values:
                return self.values[self.values.index(value)]
            if all(isinstance(item, int | float) for item in (value, *self.values)):
                return min(self.values, key=lambda option: abs(option - value))
            return self.values[0]
        if self.kind.startswith("q"):
            value = _tidy(round(value / self.values[2]) * self.values[2])
        lower, upper = self.bounds
        value = min(max(value, lower), upper)
        return round(value) if self.is_whole else value

    def as_data(self) -> dict[str, list[Any]]:
        return {self.kind: list(self.values)}


def _tidy(multiple: float) -> float:
    """3 x 0.1 is 0.3."""
    return multiple if isinstance(multiple, int) else float(f"{multiple:.12g}")
