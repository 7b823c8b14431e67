"""A trial's `stop`."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.algorithms import ALL, OFFLINE
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.findings import Findings, Invalid
from rlrun.experiment.result_keys import COUNTERS, result_key
from rlrun.experiment.rules import Vocabulary
from rlrun.experiment.settings import Settings

_NO_KEYS = Vocabulary(classic=[], last=[])
_TARGET = checks.then(
    checks.NUMBER, lambda value: int(value) if value.is_integer() and abs(value) < 1e15 else value
)
_SECONDS = checks.then(checks.POSITIVE, _TARGET.convert)


def read_stops(
    block: Block, run: str, env: str | None, config: Mapping[str, Any], findings: Findings
) -> Settings:
    """By canonical key; a user's Trainable has its own keys, which stay as written. Null lifts a stop."""
    stops = Settings(_NO_KEYS, run, findings)
    for typed, value, source in _flattened(block, ""):
        try:
            key = result_key(typed, run, config, env) if run in ALL else typed
            check = checks.SIZE if key in COUNTERS else _SECONDS if key == "time_total_s" else _TARGET
            stops.put(key, checks.optional(check)(value), source)
        except Invalid as problem:
            if value is not None:
                stops.say("error", problem.code, str(problem), value, source)
            continue
        if run in OFFLINE and key == "trained_samples_total" != typed and value is not None:
            message = f"is read as trained_samples_total, since {run} takes no env steps."
            stops.say("info", "translated", message, value, source)
    for key in [key for key, limit in stops.values.items() if limit is None]:
        stops.take(key)
    return stops


def _flattened(block: Block, prefix: str) -> Iterator[tuple[str, Any, Source]]:
    for key, value, source in block.entries():
        if isinstance(value, Block) and value:
            yield from _flattened(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value, source.spelt(f"stop.{prefix}{key}")
