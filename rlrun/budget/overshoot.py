"""The `overshoot` notice: where Tune alone would stop, what rlrun will do, and what lines the two up."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from rlrun.budget.arithmetic import iteration_in_words
from rlrun.budget.cadence import ceil_div
from rlrun.budget.findings import Finding
from rlrun.budget.forecast import Forecast, forecast_of
from rlrun.budget.limits import StopPlan
from rlrun.budget.sizes import Sizes
from rlrun.budget.spelling import counted, offered, set_options, shown_stop
from rlrun.experiment.trial import Trial

Changes = dict[str, Any]
"""By dotted name. `stop` replaces all the stops."""

TOLERATED_EXCESS = 0.01
NOUNS = {
    "timesteps_total": "step",
    "agent_timesteps_total": "agent step",
    "episodes_total": "episode",
    "trained_samples_total": "sample",
    "training_iteration": "iteration",
}
_STEADY_VALUES = {
    "min_time_s_per_iteration": 0,
    "min_train_timesteps_per_iteration": 0,
    "batch_mode": "truncate_episodes",
    "count_steps_by": "env_steps",
    "num_env_runners": 0,
}


def overshoots(trial: Trial, forecast: Forecast) -> Iterator[Finding]:
    limits = [stop for stop in forecast.stops if stop.is_limit]
    soonest = min((stop.steps.high for stop in limits if stop.steps.high is not None), default=math.inf)
    for stop in limits:
        if stop.excess > 0 and stop.steps.low <= soonest:
            describe = partial(_describe, trial, forecast, stop)
            # The margin keeps an excess of exactly 1% from becoming more through rounding.
            serious = stop.excess > TOLERATED_EXCESS + 1e-12
            yield Finding("warning" if serious else "info", "overshoot", f"stop.{stop.key}", describe)


def changed(trial: Trial, changes: Changes) -> Trial:
    config, stop = dict(trial.config), dict(trial.stop)
    for setting, value in changes.items():
        block, _, key = setting.partition(".")
        if key:
            (config if block == "config" else stop)[key] = value
        else:
            stop = value
    return replace(trial, config=config, stop=stop)


def _describe(trial: Trial, forecast: Forecast, stop: StopPlan) -> str:
    asked, sizes = shown_stop(trial, stop.key), forecast.sizes
    if sizes is None:
        lines = [
            f"{asked} is looked at between the steps of {trial.run}, whose size rlrun cannot know.",
            "A Trainable may pass it by less than one such step; an RLlib Algorithm is held to a limit on "
            "steps or episodes. A limit on iterations is exact for both:",
            set_options(trial, _instead_of(trial, stop, "training_iteration", 100)),
        ]
        return "\n".join(lines)
    if stop.steps.high is not None and stop.steps.high < sizes.iteration.low:
        verdict = "is less than one iteration"
    elif stop.at_boundary.exact is not None or stop.at_boundary.low > stop.limit:
        verdict = "does not fall on the end of an iteration"
    else:
        verdict = "may be reached long before an iteration ends"
    lines = [f"{asked} {verdict}.", iteration_in_words(trial, sizes)]
    lines += [_tune_alone(forecast, sizes, stop), _outcome(trial, stop)]
    cures = [
        set_options(trial, changes)
        for changes in _candidates(trial, sizes, stop, forecast)
        if _cures(trial, forecast, changes, stop)
    ]
    cures = list(dict.fromkeys(cures))[:3]
    if not cures:
        iterations = ceil_div(stop.steps.likely or stop.steps.high or 1, sizes.iteration.low)
        cures = [set_options(trial, _instead_of(trial, stop, "training_iteration", iterations))]
    return "\n".join([*lines, *offered("To line the two up", cures)])


def _tune_alone(forecast: Forecast, sizes: Sizes, stop: StopPlan) -> str:
    text = "Tune alone would look at the limit only when an iteration ends"
    reached, env = stop.at_boundary, forecast.terms.env
    if stop.key == "episodes_total":
        outcome = f"{counted(reached, 'episode')} and {counted(stop.boundary_steps, 'step')}"
        if env.fixed:
            return f"{text}: after {outcome}, with episodes of {env.longest:,} steps ({env.length_source})."
        if reached.about is not None:
            return f"{text}: after {outcome}, if episodes last about {env.typical:,.0f} steps."
        if reached.low > stop.limit:
            outcome = f"at least {counted(reached.low, 'episode')}"
            return f"{text}: after {outcome}, as none is over {env.longest:,} steps ({env.length_source})."
        sub_envs = sizes.cadence.sub_envs
        break_even = sizes.iteration.low // (sub_envs * ceil_div(math.ceil(stop.limit), sub_envs))
        if not break_even:
            return f"{text}. By how much it would pass it depends on the episodes' length: try --probe."
        return (
            f"{text}. The break-even length is {counted(break_even, 'step')}: "
            "shorter episodes pass the limit in the first iteration (--probe measures them)."
        )
    if reached.high is None:
        return f"{text}, and pass it by an amount that cannot be known beforehand."
    over = f"{'' if reached.exact else 'up to '}{reached.high - math.ceil(stop.limit):,}"
    return f"{text}: after {counted(reached, NOUNS[stop.key])}, {over} ({stop.excess:,.1%}) over."


def _outcome(trial: Trial, stop: StopPlan) -> str:
    if trial.stop_mode == "iteration":
        return "With stop_mode: iteration, rlrun will do the same."
    if stop.key == "time_total_s":
        return "rlrun will end sampling at the deadline."
    asked = counted(math.ceil(stop.limit), NOUNS[stop.key])
    if stop.key == "episodes_total":
        return f"rlrun will start {asked} and stop when {'it ends' if stop.limit == 1 else 'they end'}."
    if stop.key == "trained_samples_total":
        return f"rlrun will stop with the update that reaches {asked}."
    if stop.steps.exact is None:
        return f"rlrun will stop with the joint step that reaches {asked}."
    return f"rlrun will take exactly {asked}."


def _cures(trial: Trial, forecast: Forecast, changes: Changes, stop: StopPlan) -> bool:
    """Whether the notice goes, or at least falls to the level `info`, and no warning takes its place."""
    after = changed(trial, changes)
    others = {f"stop.{key}" for key in trial.stop if key != stop.key}
    tolerated = ("info",) if stop.excess > TOLERATED_EXCESS else ()
    found = overshoots(after, forecast_of(after, forecast.terms))
    return all(finding.setting in others or finding.level in tolerated for finding in found)


def _candidates(trial: Trial, sizes: Sizes, stop: StopPlan, forecast: Forecast) -> Iterator[Changes]:
    steady = {f"config.{key}": _STEADY_VALUES[key] for key in sizes.causes if key in _STEADY_VALUES}
    with_workers = {key: value for key, value in steady.items() if key != "config.num_env_runners"}
    if with_workers and _cures(trial, forecast, with_workers, stop):
        yield with_workers
        return
    if steady:
        yield steady
    cadence = forecast_of(changed(trial, steady), forecast.terms).sizes.cadence  # type: ignore[union-attr]
    iteration, step = cadence.iteration_steps, cadence.training_step_steps
    limit, setting, env = math.ceil(stop.limit), f"stop.{stop.key}", forecast.terms.env
    if stop.steps.exact == limit:
        if limit % step == 0 and limit % iteration:
            fewer = min(iteration // step, 10_000)
            size = step * next(n for n in range(fewer, 0, -1) if limit // step % n == 0)
            minimum = "train" if cadence.cycle == "offline" else "sample"
            yield {**steady, f"config.min_{minimum}_timesteps_per_iteration": size}
        if limit % iteration:
            yield from ({**steady, setting: count} for count in _multiples_around(limit, iteration))
        return
    if stop.key == "episodes_total" and env.fixed and env.longest:
        aligned = math.lcm(iteration, cadence.sub_envs * env.longest) // env.longest
        yield from ({**steady, setting: count} for count in _multiples_around(limit, aligned))
    steps = _multiples_around(stop.steps.likely or stop.steps.high or 1, iteration)[0]
    key = "trained_samples_total" if cadence.cycle == "offline" else "timesteps_total"
    if stop.key == "time_total_s":
        steps = _multiples_around(100_000, iteration)[0]
    yield {**steady, **_instead_of(trial, stop, key, steps)}


def _multiples_around(count: int, size: int) -> list[int]:
    return [multiple * size for multiple in (ceil_div(count, size), count // size) if multiple]


def _instead_of(trial: Trial, stop: StopPlan, key: str, limit: int) -> Changes:
    return {"stop": {key: limit} | {name: value for name, value in trial.stop.items() if name != stop.key}}
