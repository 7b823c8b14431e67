"""What one trial will spend: steps, episodes, iterations, updates and evaluation."""

import math
from dataclasses import dataclass, replace

from rlrun.budget.cadence import CYCLES, ceil_div
from rlrun.budget.limits import LIMIT_KEYS, STEP_KEYS, StopPlan, episodes_in, plan_stop
from rlrun.budget.sizes import Sizes, sizes_of
from rlrun.budget.span import UNKNOWN, ZERO, Span, least, total
from rlrun.budget.terms import EnvView, Terms
from rlrun.budget.updates import gradient_updates
from rlrun.experiment.trial import Trial


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The counts hold unless a target is reached first."""

    terms: Terms
    sizes: Sizes | None
    """None for a user's own class, whose steps are its own affair."""
    stops: tuple[StopPlan, ...]
    env_steps: Span
    uncapped_env_steps: Span
    """Training and evaluation together, were there no `max_total_timesteps`."""
    episodes: Span = UNKNOWN
    iterations: Span = UNKNOWN
    gradient_updates: Span = UNKNOWN
    trained_samples: Span | None = None
    """Set for offline algorithms."""
    evaluations: Span = ZERO
    evaluation_env_steps: Span = ZERO


def forecast_of(trial: Trial, terms: Terms) -> Forecast:
    if trial.run not in CYCLES:
        return _own_class(trial, terms)
    if terms.env.kind == "vector" and terms.env.width:
        trial = trial.with_config({"num_envs_per_env_runner": terms.env.width})
    sizes, env = sizes_of(trial, terms), terms.env
    stops = tuple(plan_stop(key, limit, sizes, env) for key, limit in trial.stop.items())
    limits = {
        stop.key: stop.steps if is_exact(trial) else stop.boundary_steps for stop in stops if stop.is_limit
    }
    if terms.scheduler and terms.scheduler.type == "asha":
        limits["asha"] = _asha_steps(terms, sizes)
    steps = least(limits.values())
    offline = sizes.cadence.cycle == "offline"
    evaluation = _evaluation(trial, _iterations(trial, steps, limits, sizes), env)[1]
    uncapped = evaluation if offline else total([steps, evaluation])
    if terms.step_cap is not None and (uncapped.high is None or uncapped.high > terms.step_cap):
        # Evaluation draws on the same cap.
        left = 0 if evaluation.high is None else max(0, terms.step_cap - evaluation.high)
        limits["cap"] = Span() if offline else Span(left, terms.step_cap)
        steps = least(limits.values())
    iterations = _iterations(trial, steps, limits, sizes)
    evaluations, evaluation = _evaluation(trial, iterations, env)
    if "cap" in limits and evaluation != ZERO:
        evaluation = least([evaluation, Span(0, terms.step_cap)])
    updates = gradient_updates(trial, steps, sizes, env)
    return Forecast(
        terms=terms,
        sizes=sizes,
        stops=stops,
        env_steps=ZERO if offline else steps,
        uncapped_env_steps=uncapped,
        episodes=ZERO if offline else _episodes(trial, steps, limits, sizes, env),
        iterations=iterations,
        gradient_updates=updates,
        trained_samples=updates.map(lambda count: count * sizes.cadence.batch_steps) if offline else None,
        evaluations=evaluations,
        evaluation_env_steps=evaluation,
    )


def is_exact(trial: Trial) -> bool:
    """Whether limits are known to be held to the step. A user's class may be a Trainable."""
    return trial.run in CYCLES and trial.stop_mode == "exact"


def evaluation_episodes(trial: Trial) -> int | None:
    """Episodes in one evaluation during training; None where its length is given in steps."""
    config = trial.config
    return config["evaluation_duration"] if config["evaluation_duration_unit"] == "episodes" else None


def _comes_first(key: str, limits: dict[str, Span]) -> bool:
    if key not in limits:
        return False
    high = limits[key].high
    return all(high is not None and high <= other.low for name, other in limits.items() if name != key)


def _iterations(trial: Trial, steps: Span, limits: dict[str, Span], sizes: Sizes) -> Span:
    asked = math.ceil(trial.stop.get("training_iteration", 0))
    if _comes_first("training_iteration", limits):
        return Span.of(asked)
    size = sizes.iteration
    if sizes.cadence.cycle == "asynchronous" and is_exact(trial) and "episodes_total" in limits:
        # Its rounds run short as sub-envs fall idle, and are not made up.
        size = Span(1, size.high)
    if size.exact is not None:
        iterations = steps.map(lambda count: ceil_div(count, size.low))
    else:
        low = ceil_div(steps.low, size.high) if size.high else min(steps.low, 1)
        iterations = Span(low, None if steps.high is None else ceil_div(steps.high, size.low))
    return least([iterations, Span.of(asked)]) if asked else iterations


def _episodes(trial: Trial, steps: Span, limits: dict[str, Span], sizes: Sizes, env: EnvView) -> Span:
    cadence, asked = sizes.cadence, math.ceil(trial.stop.get("episodes_total", 0))
    dealt_out = bool(asked) and is_exact(trial)
    if dealt_out and _comes_first("episodes_total", limits):
        return Span.of(asked)
    even = sizes.is_regular and not dealt_out
    longest, typical = env.longest, env.typical
    if env.fixed and longest and even:
        return steps.map(lambda count: episodes_in(count, cadence, longest))
    if longest is None:
        low = 0
    elif even:
        low = episodes_in(steps.low, cadence, longest)
    else:
        low = max(0, steps.low // longest - cadence.sub_envs + 1)
    high = steps.high // longest if env.fixed and longest and steps.high is not None else None
    about = episodes_in(steps.likely, cadence, typical) if typical and steps.likely else None
    if dealt_out:
        return least([Span(low, high, about), Span.of(asked)])
    if _comes_first("episodes_total", limits):
        return plan_stop("episodes_total", asked, sizes, env).at_boundary
    return Span(low, high, about)


def _evaluation(trial: Trial, iterations: Span, env: EnvView) -> tuple[Span, Span]:
    """How many evaluations there are, and their steps."""
    config = trial.config
    if not config["evaluation_interval"]:
        return ZERO, ZERO
    count = iterations.map(lambda done: done // config["evaluation_interval"])
    episodes = evaluation_episodes(trial)
    if config["evaluation_config"].get("env_config") and env.length_source != "--episode-length":
        env = EnvView()
    if episodes is None:
        each = Span.of(config["evaluation_duration"])
    elif env.fixed and env.longest:
        each = Span.of(episodes * env.longest)
    else:
        about = round(episodes * env.typical) if env.typical else None
        each = Span(episodes, env.longest and episodes * env.longest, about)
    if count == ZERO:
        return ZERO, ZERO
    high = None if count.high is None or each.high is None else count.high * each.high
    about = count.likely * each.likely if count.likely and each.likely else None
    return count, Span(count.low * each.low, high, None if high == count.low * each.low else about)


def _asha_steps(terms: Terms, sizes: Sizes) -> Span:
    """From the first rung, at which a trial may be stopped, to the last."""
    assert terms.scheduler is not None
    attribute, options = terms.scheduler.time_attr, terms.scheduler.options
    first, last = (
        plan_stop(attribute, options[name], sizes, terms.env) for name in ("grace_period", "max_t")
    )
    return Span(first.steps.low, last.boundary_steps.high if options["stop_last_trials"] else None)


def _own_class(trial: Trial, terms: Terms) -> Forecast:
    stops = []
    for key, limit in trial.stop.items():
        stop = StopPlan(key=key, limit=limit, is_limit=key in (*LIMIT_KEYS, trial.env_steps_key))
        if key == "training_iteration":
            stop = replace(stop, at_boundary=Span.of(math.ceil(limit)))
        elif key in (trial.env_steps_key, *STEP_KEYS):
            stop = replace(stop, steps=Span(math.ceil(limit)))
        stops.append(stop)
    limits = [stop for stop in stops if stop.is_limit]
    halved = terms.scheduler and terms.scheduler.type == "asha"
    steps = Span() if halved else least(stop.steps for stop in limits)
    iterations = least(stop.at_boundary for stop in limits)
    if terms.step_cap is not None or halved:
        iterations = Span(0, iterations.high)
    return Forecast(
        terms=terms,
        sizes=None,
        stops=tuple(stops),
        env_steps=steps if terms.step_cap is None else Span(0, terms.step_cap),
        uncapped_env_steps=steps,
        iterations=iterations,
    )
