"""The sizes of a round, a training step and an iteration, with bounds where they vary."""

from dataclasses import dataclass
from itertools import product

from rlrun.budget.cadence import Cadence, cadence_of, ceil_div
from rlrun.budget.span import Span, covering
from rlrun.budget.terms import EnvView, Terms
from rlrun.experiment.trial import Trial


@dataclass(frozen=True, kw_only=True)
class Sizes:
    cadence: Cadence
    extremes: tuple[Cadence, ...]
    """The cadence at each corner of what mutations may do; without them, `cadence` alone."""
    round: Span
    training_step: Span
    iteration: Span
    causes: tuple[str, ...]
    """The config keys that keep a size from being exact; `mutations` and `run` stand for themselves."""

    @property
    def is_regular(self) -> bool:
        """Every training step has the size that the cadence gives."""
        return self.training_step.exact is not None and len(self.extremes) == 1

    def at_boundary(self, steps: Span) -> Span:
        """The steps taken by the end of the iteration in which this many are reached."""
        size = self.iteration
        if size.exact is not None:
            return steps.map(lambda count: max(1, ceil_div(count, size.low)) * size.low)
        high = None if steps.high is None or size.high is None else steps.high + size.high - 1
        return Span(max(steps.low, size.low), high)


def sizes_of(trial: Trial, terms: Terms) -> Sizes:
    cadence = cadence_of(trial)
    extremes = {cadence: None}
    corners = [_extreme_values([trial.config.get(key), *values]) for key, values in terms.varied.items()]
    if corners:
        for corner in product(*corners):
            extremes[cadence_of(trial.with_config(dict(zip(terms.varied, corner, strict=True))))] = None
    causes = _causes(trial, cadence, terms.env)
    if len({extreme.training_step_steps for extreme in extremes}) > 1:
        causes.append("mutations")
    rounds, steps = zip(*(_round_and_step(trial, one, causes, terms.env) for one in extremes), strict=True)
    step, minimum = covering(steps), cadence.min_iteration_steps
    if step.exact is not None:
        iteration = Span.of(step.low * max(1, ceil_div(minimum, step.low)))
    else:
        low = step.low if "count_steps_by" in causes else max(step.low, minimum)
        iteration = Span(low, None if step.high is None else max(minimum - 1, 0) + step.high)
    if {"min_time_s_per_iteration", "min_train_timesteps_per_iteration"}.intersection(causes):
        iteration = Span(iteration.low)
    return Sizes(
        cadence=cadence,
        extremes=tuple(extremes),
        round=covering(rounds),
        training_step=step,
        iteration=iteration,
        causes=tuple(causes),
    )


def _extreme_values(values: list[object]) -> list[object]:
    numbers = [value for value in values if isinstance(value, int | float)]
    others = [value for value in values if not isinstance(value, int | float)]
    return [*others, *({min(numbers), max(numbers)} if numbers else ())]


def _causes(trial: Trial, cadence: Cadence, env: EnvView) -> list[str]:
    config, online = trial.config, cadence.cycle != "offline"
    width_unknown = (
        env.kind == "vector" and not env.width and "config.num_envs_per_env_runner" not in trial.places
    )
    whole_batch = (
        cadence.cycle in ("on-policy", "asynchronous") and config["rollout_fragment_length"] == "auto"
    )
    applies = {
        "num_envs_per_env_runner": online and width_unknown and not whole_batch,
        "min_time_s_per_iteration": config["min_time_s_per_iteration"],
        "min_train_timesteps_per_iteration": online and config["min_train_timesteps_per_iteration"],
        "batch_mode": online and config["batch_mode"] == "complete_episodes",
        "count_steps_by": online and config["count_steps_by"] == "agent_steps" and not env.moves_one_agent,
        "num_env_runners": cadence.cycle == "asynchronous" and config["num_env_runners"],
        "run": cadence.cycle == "own-loop",
    }
    return [key for key, value in applies.items() if value]


def _round_and_step(trial: Trial, cadence: Cadence, causes: list[str], env: EnvView) -> tuple[Span, Span]:
    size, low, high = cadence.round_steps, cadence.training_step_steps, cadence.training_step_steps
    smallest_round = size
    if "num_envs_per_env_runner" in causes:
        return Span(size), Span(size)
    if "count_steps_by" in causes:
        # One joint step of many agents may fill a sub-env's share.
        low = smallest_round = min(size, cadence.sub_envs)
    if "num_env_runners" in causes:
        # One worker's fragment, or those of all and the ones that they have begun since.
        low, high = max(1, low // cadence.sub_envs * trial.config["num_envs_per_env_runner"]), 2 * high
    if "run" in causes:
        high += cadence.learning_starts + size
    if "batch_mode" not in causes:
        return Span(smallest_round, size), Span(low, high)
    if env.longest is None:
        return Span(smallest_round), Span(low)
    # Each sub-env may have begun an episode with the last step of its share.
    extra = cadence.sub_envs * (env.longest - 1)
    return Span(smallest_round, size + extra), Span(low, high + extra * (1 + ("num_env_runners" in causes)))
