"""RLlib's mean-std observation filter, on whole batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Moments = NDArray[np.float64]
"""Three rows: the count, the mean and the sum of squared deviations of each feature."""

CLIP = 10.0


def merged(first: Moments, second: Moments) -> Moments:
    count = first[0] + second[0]
    shift = second[1] - first[1]
    share = second[0] / np.maximum(count, 1.0)
    return np.array(
        [count, first[1] + shift * share, first[2] + second[2] + shift * shift * first[0] * share]
    )


class MeanStdFilter:
    def __init__(self, features: int) -> None:
        self._news: Moments | None = None
        self.load(np.zeros((3, features)))

    def load(self, moments: Moments) -> None:
        self.moments = moments
        count, self.mean, squares = moments
        variance = squares / (count - 1) if count[0] > 1 else self.mean**2
        self.scale = np.sqrt(variance) + 1e-6

    def observe(self, batch: NDArray[Any]) -> None:
        batch = batch.astype(np.float64)
        mean = batch.sum(axis=0) / len(batch)
        seen = np.array([np.full_like(mean, len(batch)), mean, np.square(batch - mean).sum(axis=0)])
        self.load(merged(self.moments, seen))
        if self._news is not None:
            self._news = merged(self._news, seen)

    def take_news(self) -> Moments:
        """The moments of what was observed since the last call. They are kept only from the first call on."""
        news, self._news = self._news, np.zeros_like(self.moments)
        return np.zeros_like(self.moments) if news is None else news

    def apply(self, batch: NDArray[Any]) -> NDArray[Any]:
        return np.minimum(np.maximum((batch - self.mean) / self.scale, -CLIP), CLIP)
