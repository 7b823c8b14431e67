"""Fixed starting conditions for evaluation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.blocks import Block, Source, as_blocks
from rlrun.experiment.document import read_file
from rlrun.experiment.findings import Findings, Invalid, shown, suggestion

_FIELDS = {
    "name": checks.optional(checks.TEXT),
    "seed": checks.optional(checks.COUNT),
    "options": checks.either(checks.NULL, checks.MAPPING),
}


@dataclass(frozen=True)
class Case:
    name: str
    """Unique among its cases; `case-3` for the fourth if none was given."""
    seed: int | None = None
    options: Mapping[str, Any] | None = None


def read_cases(path: Path) -> list[Case]:
    findings = Findings()
    return _checked(read_file(path, findings), Source(key="cases", file=str(path)), findings)


def cases_from(entries: Iterable[Mapping[str, Any]]) -> list[Case]:
    source = Source(key="cases")
    return _checked(as_blocks(list(entries), source), source, Findings())


def _checked(entries: Any, source: Source, findings: Findings) -> list[Case]:
    cases = check_cases(entries, source, findings)
    findings.finish()
    return [Case(**case) for case in cases]


def check_cases(entries: Any, source: Source, findings: Findings) -> list[dict[str, Any]]:
    """The cases as plain data, each with all its fields."""
    if not isinstance(entries, list) or not entries:
        message = "Cases must be a list of one or more {name, seed, options}, each field optional."
        findings.error("cases", message, source)
        return []
    cases: dict[str, dict[str, Any]] = {}
    for index, entry in enumerate(entries):
        if not isinstance(entry, Block):
            message = f"Case {index + 1} is {shown(entry)}, but must be a mapping: {{name, seed, options}}."
            findings.error("cases", message, source)
            continue
        case = _fields(entry, findings)
        name = case["name"] = case["name"] or f"case-{index}"
        if name in cases:
            message = f"Two cases are named {shown(name)}. Results are told apart by name, so rename one."
            findings.error("cases", message, entry.sources.get("name", source))
        cases[name] = case
    return list(cases.values())


def _fields(entry: Block, findings: Findings) -> dict[str, Any]:
    case = dict.fromkeys(_FIELDS)
    for key, value, source in entry.entries():
        if key not in _FIELDS:
            hint = suggestion(key, _FIELDS) or " What the env's reset takes goes under options."
            findings.error("unknown-key", f"A case has no field {shown(key)}.{hint}", source)
            continue
        try:
            case[key] = _FIELDS[key](value)
        except Invalid as problem:
            findings.error(problem.code, f"{key}: {shown(value)} {problem}", source)
    return case
