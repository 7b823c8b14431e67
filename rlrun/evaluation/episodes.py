"""Which episodes an evaluation plays. They are fixed before any runs."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from rlrun.envs.interface import Start
from rlrun.seeds import nth_seed


def episode_start(index: int, *, seed: int, stream: str, cases: Sequence[Mapping[str, Any]] | None) -> Start:
    """Cases take turns. A case's own seed serves its first playing; repeats get fresh ones."""
    fresh = nth_seed(seed, stream, index)
    if not cases:
        return Start(id=fresh, seed=fresh, index=index)
    repeat, position = divmod(index, len(cases))
    case = cases[position]
    own_seed = case.get("seed") if repeat == 0 else None
    return Start(
        id=fresh,
        seed=fresh if own_seed is None else own_seed,
        options=deepcopy(case.get("options")),
        case=case.get("name") or f"case {position + 1}",
        index=index,
    )
