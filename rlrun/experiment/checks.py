"""The types and ranges of values. Each check also describes itself, for messages, docs and the schema."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from rlrun.experiment import limits
from rlrun.experiment.blocks import plain
from rlrun.experiment.findings import Invalid, suggestion
from rlrun.experiment.values import read_scalar


@dataclass(frozen=True)
class Check:
    expected: str
    schema: dict[str, Any]
    convert: Callable[[Any], Any]
    """Gives the value in its canonical form. Raises ValueError, whose message if any is a hint."""

    def __call__(self, value: Any) -> Any:
        try:
            return self.convert(value)
        except ValueError as hint:
            raise Invalid(f"must be {self.expected}.{hint}") from None


def _unquoted(value: Any) -> Any:
    return read_scalar(value.strip()) if isinstance(value, str) else value


def _numeric(value: Any) -> float:
    value = _unquoted(value)
    if isinstance(value, str):
        if re.fullmatch(r"[-+]?[0-9]+([,. ][0-9]+)+", value):
            raise ValueError(" Write thousands as in 100_000, and fractions as in 0.5.")
        value = {"inf": math.inf, "infinity": math.inf}.get(value.lower())
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise ValueError
    if isinstance(value, int) and abs(value) > limits.WHOLE_NUMBER:
        raise ValueError(" It is too large.")
    return value


def number(
    low: float | None = None, high: float | None = None, *, above: bool = False, infinite: bool = False
) -> Check:
    """With `above`, the lower bound itself is left out."""

    def convert(value: Any) -> float:
        value = float(_numeric(value))
        too_low = low is not None and (value <= low if above else value < low)
        if too_low or (high is not None and value > high) or not (infinite or math.isfinite(value)):
            raise ValueError
        return value

    bounds = {"exclusiveMinimum" if above else "minimum": low, "maximum": high}
    schema = {"type": "number", **{name: bound for name, bound in bounds.items() if bound is not None}}
    return Check(f"a number{_bounds_in_words(low, high, above)}", schema, convert)


def whole(low: int = 0, high: int | None = None) -> Check:
    def convert(value: Any) -> int:
        value = _numeric(value)
        if not low <= value <= (limits.WHOLE_NUMBER if high is None else high) or value != int(value):
            raise ValueError(" It is too large." if value > limits.WHOLE_NUMBER else "")
        return int(value)

    schema = {"type": "integer", "minimum": low, **({} if high is None else {"maximum": high})}
    return Check(f"a whole number{_bounds_in_words(low, high, False)}", schema, convert)


def _bounds_in_words(low: float | None, high: float | None, above: bool) -> str:
    if low is None:
        return ""
    if high is None:
        return f" above {low:,}" if above else f" of {low:,} or more"
    return f" above {low:,}, up to {high:,}" if above else f" from {low:,} to {high:,}"


def one_of(*options: str) -> Check:
    by_lower = {option.lower(): option for option in options}

    def convert(value: Any) -> str:
        if not isinstance(value, str) or value.strip().lower() not in by_lower:
            raise ValueError(suggestion(value, options) if len(options) > 1 else "")
        return by_lower[value.strip().lower()]

    return Check(" or ".join(options), {"enum": list(options)}, convert)


def either(*checks: Check) -> Check:
    def convert(value: Any) -> Any:
        hint = ""
        for check in checks:
            try:
                return check.convert(value)
            except ValueError as error:
                hint = hint or str(error)
        raise ValueError(hint)

    expected = ", or ".join(check.expected for check in checks)
    return Check(expected, {"anyOf": [check.schema for check in checks]}, convert)


def optional(check: Check) -> Check:
    return either(check, NULL)


def list_of(item: Check, expected: str, *, least: int = 0, single: bool = False) -> Check:
    """With `single`, one item may stand without a list around it."""

    def convert(value: Any) -> list[Any]:
        if single and not isinstance(value, list):
            value = [] if value is None else [value]
        if not isinstance(value, list) or len(value) < least:
            raise ValueError
        return [item.convert(entry) for entry in value]

    schema = {"type": "array", "items": item.schema}
    return Check(expected, {"anyOf": [schema, item.schema]} if single else schema, convert)


def then(check: Check, change: Callable[[Any], Any]) -> Check:
    """The same check, with one more step for values that pass it."""
    return replace(check, convert=lambda value: change(check.convert(value)))


def schedule_of(check: Check) -> Check:
    """Pairs of env steps and values, between which the value moves in a straight line."""

    def convert(value: Any) -> list[list[Any]]:
        if not (value and isinstance(value, list)):
            raise ValueError
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in value):
            raise ValueError(" To try several values, write {grid_search: [...]}.")
        pairs = [[COUNT.convert(step), check.convert(level)] for step, level in value]
        if any(first[0] >= second[0] for first, second in pairwise(pairs)):
            raise ValueError(" Its steps must rise.")
        return pairs

    pair = {"type": "array", "minItems": 2, "maxItems": 2}
    return Check("a schedule [[step, value], ...]", {"type": "array", "items": pair}, convert)


def scheduled(check: Check) -> Check:
    def from_the_start(pairs: list[list[Any]]) -> Any:
        if pairs[0][0] != 0:
            raise ValueError(" A schedule starts at step 0.")
        return pairs if len(pairs) > 1 else pairs[0][1]

    return either(check, then(schedule_of(check), from_the_start))


def _null(value: Any) -> None:
    if _unquoted(value) is not None:
        raise ValueError


def _flag(value: Any) -> bool:
    value = _unquoted(value)
    if value not in (True, False):
        raise ValueError
    return bool(value)


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError
    if not str(value).strip().isprintable():
        raise ValueError(" It holds a character that cannot be printed.")
    return str(value).strip()


def mapping_hint(value: Any) -> str:
    return " Is the space after a colon missing?" if isinstance(value, str) and ":" in value else ""


def _mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict | None):
        raise ValueError(mapping_hint(value))
    return plain(value) or {}


def _import_path(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["type"]:
        value = value["type"]
    if not isinstance(value, str) or not _IMPORT_PATH.fullmatch(value.strip()):
        raise ValueError(" No text is run as code." if "lambda" in str(value) else "")
    return value.strip()


def _with_keywords(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and len(value) == 1:
        [(path, keywords)] = value.items()
        return {_import_path(path): _mapping(keywords)}
    if isinstance(value, dict):
        raise ValueError(" Indent the keywords further than the path.")
    return {_import_path(value): {}}


_NAME = r"[^\W\d]\w*"
_IMPORT_PATH = re.compile(rf"(?:[^\x00-\x1f]+\.py:|{_NAME}(?:\.{_NAME})*[:.]){_NAME}(?:\.{_NAME})*")

ANYTHING = Check("anything", {}, plain)
NULL = Check("null", {"type": "null"}, _null)
FLAG = Check("true or false", {"type": "boolean"}, _flag)
TEXT = Check("text", {"type": "string"}, _text)
MAPPING = Check("a mapping", {"type": ["object", "null"]}, _mapping)
NUMBER = number()
NON_NEGATIVE = number(0)
POSITIVE = number(0, above=True)
FRACTION = number(0, 1)
THRESHOLD = number(0, above=True, infinite=True)
COUNT = whole(0)
SIZE = whole(1)
SEED = whole(0, 2**32 - 1)
IMPORT_PATH = Check(
    "an import path, as in package.module:name or file.py:name", {"type": ["string", "object"]}, _import_path
)
IMPORT_PATHS = list_of(IMPORT_PATH, "one or more import paths, as in package.module:name", single=True)
CALLS = list_of(
    Check("", {"type": ["string", "object"]}, _with_keywords),
    "a list of import paths, each bare or as `path: {keywords}`",
    single=True,
)
