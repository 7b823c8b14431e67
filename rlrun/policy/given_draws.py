"""Random numbers that each row of a batch brings along, so that its action does not depend on other rows."""

from collections.abc import Callable, Sequence
from hashlib import shake_128
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode


def uniform_draws(streams: Sequence[object], count: int) -> NDArray[np.float32]:
    """A row for each stream, fixed by its name alone. No number is 0 or 1."""
    noise = b"".join([shake_128(repr(stream).encode()).digest(4 * count) for stream in streams])
    kept_bits = np.frombuffer(noise, "<u4").reshape(len(streams), count) >> 9
    return ((kept_bits + 0.5) / 2**23).astype(np.float32)


class GivenDraws(TorchFunctionMode):
    """Within it, RLlib's action distributions use up these columns in place of torch's generator."""

    def __init__(self, draws: torch.Tensor) -> None:
        super().__init__()
        self._left = draws

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.normal:
            mean, deviation = args
            return mean + deviation * torch.special.ndtri(self._take(mean.shape[1]))
        if function is torch.multinomial:
            sums = args[0].cumsum(dim=1)
            return (sums < self._take(1) * sums[:, -1:]).sum(dim=1, keepdim=True)
        return function(*args, **(kwargs or {}))

    def _take(self, count: int) -> torch.Tensor:
        taken, self._left = self._left[:, :count], self._left[:, count:]
        return taken
