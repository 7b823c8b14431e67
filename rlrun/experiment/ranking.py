"""An experiment's metric and scheduler, checked against the trials that they will rank."""

from typing import Any

from rlrun.experiment.algorithms import ALL, OFFLINE
from rlrun.experiment.blocks import Source
from rlrun.experiment.findings import Invalid, shown
from rlrun.experiment.points import Point, value_at
from rlrun.experiment.records import Scheduler
from rlrun.experiment.result_keys import COUNTERS, result_key
from rlrun.experiment.schedulers import OPTION_DEFAULTS, Mutations
from rlrun.experiment.settings import Settings

_NETWORK = (
    "model_config",
    "rl_module_spec",
    "observation_filter",
    "policies",
    "dueling",
    "num_atoms",
    "twin_q",
)


def settle_metric(options: Settings, points: list[Point]) -> str:
    if "metric" in options.values:
        return _result_key(options, "metric", points)
    offline = all(point.fields["run"] in OFFLINE for point in points)
    evaluated = offline and all(point.fields["config"]["evaluation_interval"] for point in points)
    return "evaluation/episode_reward_mean" if evaluated else "episode_reward_mean"


def settle_scheduler(typed: Settings, source: Source, mutations: Mutations, points: list[Point]) -> Scheduler:
    kind: Any = typed.algorithm
    run = points[0].fields["run"]
    if "time_attr" in typed.values:
        time_attr = _result_key(typed, "time_attr", points)
        if run in ALL and time_attr not in (*COUNTERS, "time_total_s"):
            typed.say_of(
                "time_attr", "error", "value", "must be a result that only rises, like timesteps_total."
            )
    else:
        time_attr = "timesteps_total" if kind == "pbt" and run in ALL else "training_iteration"
        typed.findings.add(
            "info", "default", f"The scheduler has no time_attr, and counts {time_attr}.", source
        )
    options = {name: typed.values.get(name, default) for name, default in OPTION_DEFAULTS[kind].items()}
    if kind == "asha":
        options["max_t"] = options["max_t"] or _longest(typed, source, time_attr, points)
        if options["grace_period"] > options["max_t"]:
            message = f"grace_period must not exceed max_t, which is {options['max_t']:,}."
            typed.findings.error("value", message, typed.sources.get("grace_period", source))
    elif run in ALL:
        _check_population(typed, mutations, points)
    ranges = {name: values for name, (values, _) in mutations.items()}
    return Scheduler(type=kind, time_attr=time_attr, options=options, mutations=ranges)


def _result_key(settings: Settings, name: str, points: list[Point]) -> str:
    key = typed = settings.values[name]
    for point in points:
        if point.fields["run"] in ALL:
            try:
                key = result_key(typed, point.fields["run"], point.fields["config"], point.fields["env"])
            except Invalid as problem:
                settings.say_of(name, "error", problem.code, str(problem))
                break
    return key


def _longest(typed: Settings, source: Source, time_attr: str, points: list[Point]) -> float:
    """Tune's own default of 100, whatever the unit, would cut a budget short without a word."""
    limits = [point.fields["stop"].get(time_attr) for point in points]
    if all(limits):
        return max(limits)
    message = f"An asha scheduler needs max_t, or a stop on its time_attr, {time_attr}."
    typed.findings.error("missing-key", message, source)
    return float("inf")


def _check_population(typed: Settings, mutations: Mutations, points: list[Point]) -> None:
    configs = [point.fields["config"] for point in points]
    for name in _NETWORK:
        if any(config.get(name) != configs[0].get(name) for config in configs):
            places = (place for key, place in points[0].places.items() if key.startswith(f"config.{name}"))
            message = f"{name} differs between the members, so they could not take each other's weights."
            typed.findings.error("immutable", message, next(places, None))
    for name, (_, source) in mutations.items():
        for config in configs:
            if not isinstance(value := value_at(config, name), int | float | None):
                message = f"{name} is {shown(value)} in config, which cannot be mutated. Make it a number."
                typed.findings.error("immutable", message, source)
    if sized := [name for name in ("minibatch_size", "train_batch_size") if name in mutations]:
        minibatch = max(_possible("minibatch_size", mutations, configs), default=0)
        batch = min(_possible("train_batch_size", mutations, configs))
        if minibatch > batch:
            message = f"A minibatch could be {minibatch:,} and its batch only {batch:,}. Narrow the ranges."
            typed.findings.error("value", message, mutations[sized[0]][1])


def _possible(name: str, mutations: Mutations, configs: list[Any]) -> list[float]:
    values = [config.get(name) for config in configs]
    if name in mutations:
        spread = mutations[name][0]
        values += spread.values if spread.kind == "choice" else spread.bounds
    return [value for value in values if value is not None]
