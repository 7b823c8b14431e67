"""A count that is known exactly, within bounds, or not at all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    low: int = 0
    high: int | None = None
    """None where there is no upper bound."""
    about: int | None = None
    """An estimate, where there is one and the count is not exact."""

    @classmethod
    def of(cls, count: int) -> "Span":
        return cls(count, count)

    @property
    def exact(self) -> int | None:
        return self.low if self.low == self.high else None

    @property
    def likely(self) -> int | None:
        return self.low if self.low == self.high else self.about

    def map(self, rising: Callable[[int], int]) -> "Span":
        """The span of a quantity that never falls as this one rises."""
        low = rising(self.low)
        if self.low == self.high:
            return Span(low, low)
        high = None if self.high is None else rising(self.high)
        return Span(low, high, None if self.about is None else rising(self.about))

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.low:,}"
        if self.about is not None:
            return f"about {self.about:,}"
        if self.high is None:
            return f"at least {self.low:,}" if self.low else "unknown"
        return f"{self.low:,} to {self.high:,}" if self.low else f"at most {self.high:,}"


UNKNOWN = Span()
ZERO = Span.of(0)


def least(spans: Iterable[Span]) -> Span:
    """The smallest of several counts, such as the steps to each of a trial's limits."""
    spans = list(spans)
    high = min((span.high for span in spans if span.high is not None), default=None)
    about = min((span.about for span in spans if span.about is not None), default=None)
    if about is not None and high is not None:
        about = min(about, high)
    return Span(min((span.low for span in spans), default=0), high, about)


def covering(spans: Iterable[Span]) -> Span:
    """Bounds that hold whichever of these applies."""
    spans = list(spans)
    if len(spans) == 1:
        return spans[0]
    highs = [span.high for span in spans if span.high is not None]
    return Span(min(span.low for span in spans), max(highs) if len(highs) == len(spans) else None)


def total(spans: Iterable[Span]) -> Span:
    spans = list(spans)
    high, about = _sum([span.high for span in spans]), _sum([span.likely for span in spans])
    low = sum(span.low for span in spans)
    return Span(low, high, None if low == high else about)


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
