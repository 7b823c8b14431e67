"""`scheduler`, with PBT's mutations, and the `schedule` that replays a population's winner."""

from collections.abc import Iterator
from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.algorithms import ALL, DREAMER, OFFLINE
from rlrun.experiment.blocks import Block, Source, as_blocks, plain
from rlrun.experiment.config_keys import BLOCK, MUTABLE
from rlrun.experiment.findings import Findings, Invalid, shown, suggestion
from rlrun.experiment.ranges import Range
from rlrun.experiment.rules import Applied, Renamed, Table, Vocabulary, dropped, refused
from rlrun.experiment.search import is_search, read_range
from rlrun.experiment.settings import Settings
from rlrun.experiment.vocabulary import CONFIG

Mutations = dict[str, tuple[Range, Source]]
"""By canonical name."""

_PBT, _ASHA = ("pbt",), ("asha",)
_TYPES = {
    **dict.fromkeys(("pbt", "populationbasedtraining"), "pbt"),
    **dict.fromkeys(("asha", "ashascheduler", "asynchyperband", "asynchyperbandscheduler"), "asha"),
    **dict.fromkeys(("fifo", "fifoscheduler"), "fifo"),
}


def _whole_if_possible(value: float) -> float:
    return int(value) if value.is_integer() and value < 1e15 else value


def _two(factors: list[float]) -> list[float]:
    if len(factors) != 2:
        raise ValueError
    return factors


_SPAN = checks.then(checks.POSITIVE, _whole_if_possible)
_BOTH = _PBT + _ASHA
SCHEDULER: Table = [
    ("type", Applied(checks.TEXT, "pbt or asha.", _BOTH)),
    ("time_attr", Applied(checks.TEXT, "The result in which the times below are counted.", _BOTH)),
    ("metric", Applied(checks.TEXT, "The same as beside `scheduler`.", _BOTH)),
    ("mode", Applied(checks.one_of("max", "min"), "The same as beside `scheduler`.", _BOTH)),
    ("perturbation_interval", Applied(_SPAN, "Time between two rankings; it must be given.", _PBT)),
    ("hyperparam_mutations", Applied(BLOCK, "Each key's list of values, or its distribution.", _PBT)),
    (
        "burn_in_period",
        Applied(checks.then(checks.NON_NEGATIVE, _whole_if_possible), "Time before the first.", _PBT),
    ),
    ("quantile_fraction", Applied(checks.number(0, 0.5), "The share that gives, and that takes.", _PBT)),
    ("resample_probability", Applied(checks.FRACTION, "The chance of a fresh draw.", _PBT)),
    (
        "perturbation_factors",
        Applied(checks.then(checks.list_of(checks.POSITIVE, "two numbers above 0"), _two), "", _PBT),
    ),
    ("synch", Applied(checks.FLAG, "Whether members wait for each other to be ranked.", _PBT)),
    ("max_t", Applied(_SPAN, "Where trials end; by default their stop on `time_attr`.", _ASHA)),
    ("grace_period", Applied(_SPAN, "Time before a trial may be ended.", _ASHA)),
    ("reduction_factor", Applied(checks.number(1, above=True), "One in so many passes a rung.", _ASHA)),
    ("brackets", Applied(checks.whole(1, 100), "", _ASHA)),
    ("stop_last_trials", Applied(checks.FLAG, "Whether trials end at `max_t`.", _ASHA)),
    ("log_config require_attrs", dropped("rlrun records every exploit, and checks the metric", _PBT)),
    ("custom_explore_fn", refused("mutations already stay inside their ranges; remove this key", _PBT)),
]
SCHEDULER_KEYS = Vocabulary(SCHEDULER, classic=[], last=[])
OPTION_DEFAULTS: dict[str, dict[str, Any]] = {
    "pbt": {
        "perturbation_interval": None,
        "burn_in_period": 0,
        "quantile_fraction": 0.25,
        "resample_probability": 0.25,
        "perturbation_factors": [1.2, 0.8],
        "synch": True,
    },
    "asha": {
        "max_t": None,
        "grace_period": 1,
        "reduction_factor": 4.0,
        "brackets": 1,
        "stop_last_trials": True,
    },
}


def read_scheduler(value: Any, source: Source, findings: Findings) -> Settings | None:
    """The scheduler's keys, with its type for their `algorithm`."""
    block = value if isinstance(value, Block) else as_blocks({"type": value}, source)
    kind = _TYPES.get(str(block.get("type")).lower().replace("_", ""))
    if kind is None:
        message = f"The scheduler's type is {shown(block.get('type'))}, but must be pbt or asha."
        findings.error("value", message, block.sources.get("type", source))
    if kind in (None, "fifo"):
        return None
    settings = Settings(SCHEDULER_KEYS, kind, findings)
    settings.read(block, typed="scheduler.")
    settings.refuse_unknown()
    for name in ("perturbation_interval", "hyperparam_mutations") if kind == "pbt" else ():
        if block.get(name) in (None, {}):
            findings.error("missing-key", f"A pbt scheduler needs {name}.", source)
    return settings


def read_mutations(block: Block, run: str, findings: Findings) -> Mutations:
    mutations: Mutations = {}
    for typed, value, source in _leaves(block, ""):
        try:
            name = _changeable_name(typed, run)
            if not (isinstance(value, list) or is_search(value)):
                raise Invalid("must be a list of values, or a distribution such as {uniform: [low, high]}.")
            values = read_range({"choice": plain(value)} if isinstance(value, list) else plain(value))
            if name in mutations:
                raise Invalid(f"mutates {name} a second time. Remove one of the two.", "conflict")
            mutations[name] = _checked_range(values, name, run) if run in ALL else values, source
        except Invalid as problem:
            findings.error(problem.code, f"{source.key}: {shown(value)} {problem}", source)
    return mutations


def read_schedule(entries: list[Block], run: str, source: Source, findings: Findings) -> list[dict[str, Any]]:
    schedule: list[dict[str, Any]] = []
    for entry in entries:
        place = next(iter(entry.sources.values()), source)
        if entry.keys() != {"at", "config"} or not isinstance(entry["config"], Block):
            findings.error("value", "Each entry of a schedule must be {at: steps, config: {...}}.", place)
            continue
        step: dict[str, Any] = {"at": 0, "config": {}}
        for typed, value, place in [("", entry["at"], entry.sources["at"]), *_leaves(entry["config"], "")]:
            try:
                if not typed:
                    step["at"] = checks.COUNT(value)
                    if schedule and step["at"] < schedule[-1]["at"]:
                        raise Invalid("comes before the entry above it. Put the schedule in order.")
                else:
                    name = _changeable_name(typed, run)
                    step["config"][name] = _fixed_value(value, name, run) if run in ALL else plain(value)
            except Invalid as problem:
                findings.error(problem.code, f"{place.key}: {shown(value)} {problem}", place)
        schedule.append(step)
    return schedule


def canonical_name(typed: str, run: str) -> str:
    """The setting that a dotted key of `config` stands for, if it is only another spelling."""
    if run not in ALL:
        return typed
    first, _, rest = typed.partition(".")
    name = rest if first in CONFIG.groups and rest else typed
    if name.startswith("model."):
        name = f"model_config.{rest}"
    rule = CONFIG.rule(name, run)
    name = rule.to if isinstance(rule, Renamed) else name
    return "train_batch_size" if name == "train_batch_size_per_learner" else name


def _leaves(block: Block, prefix: str) -> Iterator[tuple[str, Any, Source]]:
    for key, value, source in block.entries():
        if isinstance(value, Block) and value and not is_search(value):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value, source.spelt(f"{prefix}{key}")


def _changeable_name(typed: str, run: str) -> str:
    name = canonical_name(typed, run)
    if run not in ALL:
        return name
    if run in DREAMER + OFFLINE:
        raise Invalid(f"cannot be changed: {run} keeps its settings for the whole run.", "immutable")
    mutable = [key for key in MUTABLE if isinstance(CONFIG.rule(key, run), Applied)]
    if name in mutable:
        return name
    choices = f"\nThese can change during a run of {run}: {', '.join(mutable)}."
    if name not in CONFIG.rules:
        raise Invalid(f"is no known key.{suggestion(typed, mutable)}{choices}", "unknown-key")
    if isinstance(CONFIG.rule(name, run), Applied):
        raise Invalid(f"cannot be changed in place.{choices}", "immutable")
    raise Invalid(f"would change nothing, as {run} does not read it while it runs.{choices}", "immutable")


def _fixed_value(value: Any, name: str, run: str) -> Any:
    checked = CONFIG.check_of(name, run)(value)
    if not isinstance(checked, int | float | None):
        raise Invalid("must be a single number.")
    return checked


def _checked_range(values: Range, name: str, run: str) -> Range:
    if values.kind == "choice":
        return Range("choice", tuple(_fixed_value(option, name, run) for option in values.values))
    try:
        ends = [_fixed_value(bound, name, run) for bound in values.bounds]
    except Invalid as problem:
        raise Invalid(f"reaches outside what {name} may be: it {problem}") from None
    if isinstance(ends[0], int) and not values.is_whole:
        raise Invalid("must draw whole numbers. Use randint, lograndint or a list.")
    return values
