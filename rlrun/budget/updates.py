"""The number of gradient updates in a run of so many steps, summed over the policies that learn."""

from dataclasses import replace

from rlrun.budget.cadence import Cadence, ceil_div
from rlrun.budget.sizes import Sizes
from rlrun.budget.span import Span, covering
from rlrun.budget.terms import EnvView
from rlrun.experiment.trial import Trial


def gradient_updates(trial: Trial, steps: Span, sizes: Sizes, env: EnvView) -> Span:
    overrides = (trial.config["algorithm_config_overrides_per_module"] or {}).values()
    if any(key in own for own in overrides for key in ("num_epochs", "minibatch_size")):
        return Span()
    if sizes.cadence.cycle == "offline" or not has_many_agents(trial, env):
        return _of_one_agent(steps, sizes)
    return _of_many_agents(trial, steps, sizes, env)


def has_many_agents(trial: Trial, env: EnvView) -> bool:
    return bool(env.is_multi_agent or trial.config["policies"])


def steps_to_first_update(cadence: Cadence) -> int:
    if cadence.cycle in ("on-policy", "asynchronous"):
        return cadence.minibatch_steps or cadence.batch_steps
    size = cadence.training_step_steps
    return max(1, ceil_div(cadence.learning_starts, size)) * size


def _of_one_agent(steps: Span, sizes: Sizes) -> Span:
    cadence = sizes.cadence
    # Asynchronous batches are cut to size, however the steps arrive.
    cut = cadence.cycle in ("asynchronous", "offline") and len(sizes.extremes) == 1
    # DreamerV3's first training step is longer, but its rounds are all alike.
    even = cadence.cycle == "own-loop" and sizes.round.exact is not None
    if cut or even or sizes.is_regular:
        return steps.map(cadence.gradient_updates)
    bounds = covering(_bounds(extreme, steps, sizes) for extreme in sizes.extremes)
    if bounds.exact is not None or steps.likely is None or len(sizes.extremes) > 1:
        return bounds
    return replace(bounds, about=max(bounds.low, cadence.gradient_updates(steps.likely)))


def _of_many_agents(trial: Trial, steps: Span, sizes: Sizes, env: EnvView) -> Span:
    """Agents may come and go, and a policy with too few rows sits a batch out, so these are bounds."""
    config, cadence = trial.config, sizes.cadence
    named = config["policies_to_train"] or config["policies"]
    policies = 1 if named == "shared" else len(named) if isinstance(named, list | tuple) else env.agents
    rows = 1 if env.moves_one_agent else env.agents
    by_agent_steps = "count_steps_by" in sizes.causes
    if cadence.cycle == "replay":
        each = _of_one_agent(steps, sizes)
        if by_agent_steps:
            return Span()
        if named == "shared" or each.high == 0:
            return each
        about = each.likely * policies if each.likely and policies and named else None
        return Span(0, each.high and policies and each.high * policies, about)
    if rows is None:
        return Span(min(1, cadence.gradient_updates(steps.low)) if named == "shared" else 0)
    all_rows = steps.map(lambda count: count * rows)
    most = covering(_bounds(extreme, all_rows, sizes) for extreme in sizes.extremes).high
    if most == 0:
        return Span.of(0)
    if policies is None:
        # However the rows are shared out, a batch that rounds up has filled a minibatch.
        return Span(
            0, most and most + cadence.repeats * (all_rows.high or 0) // steps_to_first_update(cadence)
        )
    about = None
    if steps.likely and not by_agent_steps and not config["policies_to_train"]:
        # With no `policies`, agents whose spaces agree share one.
        sharing = policies if named else 1
        share = max(1, cadence.training_step_steps * rows // sharing)
        # Rows that do not fill a minibatch wait for those of the next training step.
        batch = share * ceil_div(steps_to_first_update(cadence), share)
        even = replace(cadence, round_steps=batch, rounds_per_training_step=1)
        about = sharing * even.gradient_updates(steps.likely * rows // sharing)
    return Span(0, most and most + (policies - 1) * _batches(all_rows.high or 0, sizes), about)


def _bounds(cadence: Cadence, steps: Span, sizes: Sizes) -> Span:
    if cadence.cycle in ("replay", "own-loop"):
        longest = sizes.training_step.high
        learning = max(0, steps.low - cadence.learning_starts)
        low = cadence.repeats * (learning // longest) if longest else 0
        if steps.high is None:
            return Span(low)
        if steps.high < cadence.learning_starts:
            return Span.of(0)
        shortest = sizes.training_step.low
        return Span(low, cadence.repeats * ((steps.high - cadence.learning_starts) // shortest + 1))
    minibatch, passes = steps_to_first_update(cadence), cadence.epochs * cadence.repeats
    # At most the last, short batch goes unlearned, and each batch rounds its minibatches up.
    low = max(passes * (steps.low - minibatch + 1) // minibatch, int(steps.low >= minibatch))
    if steps.high is None:
        return Span(low)
    if steps.high < minibatch:
        return Span.of(0)
    return Span(low, passes * steps.high // minibatch + _batches(steps.high, sizes))


def _batches(rows: int, sizes: Sizes) -> int:
    return sizes.cadence.repeats * ceil_div(rows, min(extreme.batch_steps for extreme in sizes.extremes))
