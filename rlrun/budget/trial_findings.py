"""What the plan has to say about one trial."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rlrun.budget.cadence import ceil_div
from rlrun.budget.findings import Finding
from rlrun.budget.forecast import Forecast, forecast_of
from rlrun.budget.overshoot import Changes, changed, overshoots
from rlrun.budget.resources import PROCESS_BYTES, Machine, Resources, evaluation_envs
from rlrun.budget.sizes import Sizes
from rlrun.budget.spelling import counted, in_bytes, offered, set_options, shown, shown_stop, typed_name
from rlrun.budget.updates import has_many_agents, steps_to_first_update
from rlrun.experiment.trial import Trial

# Not limits that rlrun holds to the step, but they only ever rise.
_RISING_KEYS = ("gradient_updates", "num_env_steps_trained")
EPISODE_OBJECT_KEYS = (
    "env_to_module_connector",
    "module_to_env_connector",
    "callbacks",
    "callback_functions",
)


def trial_findings(trial: Trial, forecast: Forecast, needs: Resources, machine: Machine) -> Iterator[Finding]:
    yield from overshoots(trial, forecast)
    if _is_unbounded(trial, forecast):
        yield Finding("warning", "unbounded", "stop", partial(_unbounded, trial, forecast))
    if (sizes := forecast.sizes) is None:
        return
    cadence = sizes.cadence
    if _learns_nothing(forecast):
        first = _first_limit(forecast)
        yield Finding("warning", "no-learning", first, partial(_no_learning, trial, forecast, sizes))
    whole_rounds = cadence.cycle == "on-policy" and "count_steps_by" not in sizes.causes
    if whole_rounds and cadence.training_step_steps != cadence.batch_steps:
        yield Finding("warning", "batch-size", "config.train_batch_size", partial(_batch_size, trial, sizes))
    if needs.cpus_asked > machine.cpus:
        yield Finding("info", "cpus", "config.num_env_runners", partial(_cpus, trial, needs, machine))
    if needs.gpus_asked > machine.gpus:
        yield Finding("warning", "no-gpu", "config.num_gpus", partial(_gpus, trial, machine))
    if needs.memory_bytes - needs.replay_bytes + (needs.full_replay_bytes or 0) > machine.memory_bytes:
        setting = "config.replay_buffer_config.capacity" if needs.replay_bytes else "config.num_env_runners"
        fits = needs.memory_bytes <= machine.memory_bytes
        yield Finding(
            "info" if fits else "warning", "memory", setting, partial(_memory, trial, needs, machine)
        )
    yield from _instance_errors(trial, forecast, needs)
    if key := next(filter(trial.config.get, EPISODE_OBJECT_KEYS), None):
        yield Finding("info", "slower-actor", f"config.{key}", partial(_slower_actor, trial, key))


def _is_unbounded(trial: Trial, forecast: Forecast) -> bool:
    scheduler = forecast.terms.scheduler
    if scheduler and scheduler.type == "asha" and scheduler.options["stop_last_trials"]:
        return False
    if forecast.terms.step_cap is not None and forecast.trained_samples is None:
        return False
    if forecast.sizes is None:
        # Any other key of a user's own class may be a counter.
        return all("reward" in key or "return" in key for key in trial.stop)
    return not any(stop.is_limit or stop.key in _RISING_KEYS for stop in forecast.stops)


def _unbounded(trial: Trial, forecast: Forecast) -> str:
    targets = " and ".join(shown_stop(trial, key) for key in trial.stop)
    problem = f"{targets} may never be reached, and nothing else" if targets else "There is no stop: nothing"
    cure = {"stop.training_iteration": 100}
    if forecast.sizes and (size := forecast.sizes.iteration.exact):
        key = "timesteps_total" if forecast.trained_samples is None else "trained_samples_total"
        cure = {f"stop.{key}": ceil_div(100_000, size) * size}
    return f"{problem} ends the run.\nAdd a limit:\n{set_options(trial, cure)}"


def _learns_nothing(forecast: Forecast) -> bool:
    return forecast.gradient_updates.likely == 0


def _first_limit(forecast: Forecast) -> str:
    limits = [stop for stop in forecast.stops if stop.is_limit and (stop.steps.likely or stop.steps.high)]
    first = min(limits, key=lambda stop: stop.steps.likely or stop.steps.high or 0, default=None)
    return "max_total_timesteps" if first is None else f"stop.{first.key}"


def _no_learning(trial: Trial, forecast: Forecast, sizes: Sizes) -> str:
    cadence, needed = sizes.cadence, steps_to_first_update(sizes.cadence)
    env = forecast.terms.env
    by_policy = has_many_agents(trial, env) and cadence.cycle != "replay"
    if cadence.cycle == "replay":
        why = f"the training step that reaches {shown(trial, 'num_steps_sampled_before_learning_starts')}"
    elif cadence.cycle == "own-loop":
        why = "a replay buffer that holds one batch"
    else:
        why = shown(trial, "minibatch_size" if cadence.minibatch_steps else "train_batch_size")
    lines = [
        f"The run ends after {counted(forecast.env_steps, 'step')}, before its first gradient update.",
        f"That takes {counted(needed, 'step')}{' of one policy' * by_policy}, for {why}.",
    ]
    if by_policy and env.moves_one_agent:
        needed *= env.agents or 1
    steps = ceil_div(needed, cadence.iteration_steps) * cadence.iteration_steps
    targets = {stop.key: stop.limit for stop in forecast.stops if not stop.is_limit}
    candidates: list[Changes] = [{"stop": {"timesteps_total": steps, **targets}}]
    if set(trial.stop) - set(targets) == {"timesteps_total"}:
        candidates = [{"stop.timesteps_total": steps}]
    terms, cap = forecast.terms, {}
    if terms.step_cap is not None and terms.step_cap < needed:
        terms, cap = replace(terms, step_cap=steps), {"max_total_timesteps": steps * terms.trials}
        if not _learns_nothing(forecast_of(trial, terms)):
            candidates = [{}]
    cures = [
        set_options(trial, changes | cap)
        for changes in candidates
        if not _learns_nothing(forecast_of(changed(trial, changes), terms))
    ]
    sooner = {"config.num_steps_sampled_before_learning_starts": (forecast.env_steps.likely or 0) // 2}
    if cadence.cycle == "replay" and not _learns_nothing(forecast_of(changed(trial, sooner), forecast.terms)):
        cures.append(set_options(trial, sooner))
    return "\n".join(
        [*lines, *offered("To learn", cures)] if cures else [*lines, "Raise the scheduler's max_t."]
    )


def _batch_size(trial: Trial, sizes: Sizes) -> str:
    cadence = sizes.cadence
    lines = [
        f"{shown(trial, 'train_batch_size')} is no multiple of the round of {cadence.round_steps:,} steps, "
        f"so each batch will have {cadence.training_step_steps:,}.",
        "To make the two agree, use one of:",
        set_options(trial, {"config.rollout_fragment_length": "auto"}),
        set_options(trial, {"config.train_batch_size": cadence.training_step_steps}),
    ]
    return "\n".join(lines)


def _cpus(trial: Trial, needs: Resources, machine: Machine) -> str:
    learners = shown(trial, "num_learners") if trial.config["num_learners"] > 1 else "the learner"
    problem = f"{shown(trial, 'num_env_runners')} and {learners} ask for {needs.cpus_asked:g} CPUs"
    return (
        f"{problem}, and {machine.cpus} can be used here. They will share those, and take the same samples."
    )


def _gpus(trial: Trial, machine: Machine) -> str:
    there, outcome = (f"only {machine.gpus:g}", "those") if machine.gpus else ("no GPU", "the CPU")
    cure = set_options(trial, {"config.num_gpus": machine.gpus})
    return (
        f"{shown(trial, 'num_gpus')}, but this machine has {there}: the learner will use {outcome}.\n{cure}"
    )


def _slower_actor(trial: Trial, key: str) -> str:
    hooks = " with an on_episode_* hook" if key.startswith("callback") else ""
    name = typed_name(trial, f"config.{key}")
    return f"For {name}{hooks}, sampling keeps RLlib's episode objects, which is slower."


def _memory(trial: Trial, needs: Resources, machine: Machine) -> str:
    processes = needs.memory_bytes - needs.replay_bytes
    have = f"the {in_bytes(machine.memory_bytes)} that can be used here"
    if not needs.full_replay_bytes or processes >= machine.memory_bytes:
        workers = max(0, (machine.memory_bytes - needs.replay_bytes) // PROCESS_BYTES - 1)
        problem = (
            f"{needs.worker_processes + 1} processes take about {in_bytes(processes)}, more than {have}."
        )
        return f"{problem}\n{set_options(trial, {'config.num_env_runners': workers})}"
    row = needs.full_replay_bytes // trial.config["replay_buffer_config"]["capacity"]
    problem = (
        f"{shown(trial, 'replay_buffer_config.capacity')} x {row:,} bytes a step is "
        f"{in_bytes(needs.full_replay_bytes)} of replay, which with {in_bytes(processes)} for processes "
        f"will not fit in {have}."
    )
    if needs.memory_bytes <= machine.memory_bytes:
        return f"{problem} This run stops after filling {in_bytes(needs.replay_bytes)} of it."
    capacity = int(float(f"{0.8 * (machine.memory_bytes - processes) / row:.1g}") // 2) or 1
    return f"{problem}\n{set_options(trial, {'config.replay_buffer_config.capacity': capacity})}"


def _instance_errors(trial: Trial, forecast: Forecast, needs: Resources) -> Iterator[Finding]:
    cap, env = trial.max_env_instances, forecast.terms.env
    explicit = "config.evaluation_num_env_runners" in trial.places
    evaluating = needs.evaluation_envs
    if explicit:
        evaluating = max(
            evaluating, min(evaluation_envs(trial, env), trial.config["evaluation_num_env_runners"])
        )
    if cap is None or needs.training_envs + evaluating <= cap:
        return

    def describe() -> str:
        factors = f"{shown(trial, 'num_env_runners')}, {shown(trial, 'num_envs_per_env_runner')}"
        parts = f"{needs.training_envs} to train ({factors})"
        if evaluating:
            cause = "evaluation_num_env_runners" if explicit else "evaluation_interval"
            parts += f" and {evaluating} to evaluate ({shown(trial, cause)})"
        lines = [
            f"max_env_instances: {cap} is too few for {parts}.",
            f"Lower those settings, or use --set max_env_instances={needs.training_envs + evaluating}",
        ]
        if env.kind is None and trial.config["num_envs_per_env_runner"] > 1:
            lines.append(
                "A VectorEnv counts once. If the env is one, derive its class from VectorEnv in its own file."
            )
        return "\n".join(lines)

    yield Finding("error", "env-instances", "max_env_instances", describe)
