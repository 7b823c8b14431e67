"""The process-wide random streams, which envs and RLlib's distributions draw from."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rlrun.runs.records import State


def seed_process(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _python_streams(others: Sequence[random.Random]) -> list[Any]:
    return [random, *others]


def streams_state(others: Sequence[random.Random] = ()) -> State:
    _, key, *position = np.random.get_state()
    python = [stream.getstate() for stream in _python_streams(others)]
    arrays: dict[str, Any] = {
        "torch": torch.get_rng_state().numpy(),
        "numpy": key,
        "python": np.array([words for _, words, _ in python], dtype=np.int64),
    }
    if torch.cuda.is_initialized():
        arrays["cuda"] = torch.cuda.get_rng_state().numpy()
    return State(values={"numpy": position, "python": [gauss for _, _, gauss in python]}, arrays=arrays)


def load_streams(state: State, others: Sequence[random.Random] = ()) -> None:
    torch.set_rng_state(torch.tensor(state.arrays["torch"]))
    if "cuda" in state.arrays and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(torch.tensor(state.arrays["cuda"]))
    position, has_gauss, gauss = state.values["numpy"]
    np.random.set_state(("MT19937", state.arrays["numpy"], position, has_gauss, gauss))
    for stream, words, gauss in zip(
        _python_streams(others), state.arrays["python"].tolist(), state.values["python"], strict=True
    ):
        stream.setstate((3, tuple(words), gauss))


@contextmanager
def streams_left_alone(others: Sequence[random.Random] = ()) -> Iterator[None]:
    state = streams_state(others)
    try:
        yield
    finally:
        load_streams(state, others)
