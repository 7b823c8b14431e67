"""A trial's plan as rows of text: what is counted, the count, and how it comes about."""

from collections.abc import Iterator

from rlrun.budget.arithmetic import iteration_sum, round_sum, training_step_sum, update_sum
from rlrun.budget.cadence import CYCLES
from rlrun.budget.experiment_findings import perturbations
from rlrun.budget.forecast import evaluation_episodes, is_exact
from rlrun.budget.limits import StopPlan
from rlrun.budget.overshoot import NOUNS
from rlrun.budget.plan import TrialPlan
from rlrun.budget.resources import Machine
from rlrun.budget.sizes import Sizes
from rlrun.budget.spelling import counted, in_bytes, shown, typed_name
from rlrun.budget.terms import EnvView
from rlrun.budget.updates import has_many_agents
from rlrun.experiment.trial import Trial

Row = tuple[str, str, str]

_STEP_UNITS = {
    "turn-based": "a step is one agent's move (AEC)",
    "parallel": "a step moves all agents at once",
    "vector": "summed over the sub-envs of a VectorEnv; its surplus steps are counted apart, as discarded",
}


def plan_rows(planned: TrialPlan, machine: Machine) -> Iterator[Row]:
    trial, forecast = planned.trial, planned.forecast
    if (sizes := forecast.sizes) is not None:
        yield "round", str(sizes.round), round_sum(trial, sizes)
        yield "training step", str(sizes.training_step), training_step_sum(trial, sizes)
        yield "iteration", str(sizes.iteration), iteration_sum(trial, sizes)
    for stop in forecast.stops:
        yield "stop", f"{stop.limit:,.15g}", f"{typed_name(trial, f'stop.{stop.key}')}: {_stop(trial, stop)}"
    if planned.step_cap is not None:
        yield "cap", f"{planned.step_cap:,}", "this trial's equal share of max_total_timesteps"
    if sizes is None:
        key = trial.env_steps_key
        yield "env steps", str(forecast.env_steps), f"the rises of {key}" if key else _OWN_CLASS
    else:
        yield from _spend_rows(planned, sizes)
    yield from _scheduler_rows(planned)
    if sizes is not None:
        yield from _resource_rows(planned, sizes, machine)
    if probe := forecast.terms.env.probe:
        measured = f"{counted(probe.episodes, 'episode')} in {counted(probe.env_steps, 'random step')}"
        length = probe.mean_episode_length
        yield "episode length", f"about {length:,.0f}" if length else "unknown", f"--probe saw {measured}"
        steps = forecast.env_steps.likely
        seconds = (
            "unknown" if steps is None else f"about {float(f'{steps * probe.seconds_per_step:.2g}'):,g} s"
        )
        yield "sampling time", seconds, f"{probe.seconds_per_step * 1e3:.3g} ms a step, for the env alone"


_OWN_CLASS = (
    "a Trainable's are counted by the result key that env_steps_key names. An Algorithm's are rlrun's own, "
    "and its limits on steps and episodes are exact"
)


def _stop(trial: Trial, stop: StopPlan) -> str:
    if not stop.is_limit:
        return (
            f"a target, looked at each {'evaluation' if stop.key.startswith('evaluation/') else 'iteration'}"
        )
    if stop.key == "training_iteration":
        return "exact"
    if trial.run not in CYCLES and trial.stop_mode == "exact" and stop.key != trial.env_steps_key:
        return "looked at between a Trainable's steps; exact for an Algorithm"
    mode = "exact" if is_exact(trial) else "looked at each iteration"
    if stop.excess == 0:
        return f"{mode}, and the end of an iteration"
    if stop.at_boundary.likely is None and stop.at_boundary.low <= stop.limit:
        return mode
    reached = counted(stop.at_boundary, NOUNS[stop.key])
    return f"{mode}; {'Tune alone would stop' if is_exact(trial) else 'it stops'} at {reached}"


def _spend_rows(planned: TrialPlan, sizes: Sizes) -> Iterator[Row]:
    trial, forecast, env = planned.trial, planned.forecast, planned.forecast.terms.env
    if forecast.trained_samples is not None:
        yield "env steps", "0", "it learns from a data set, and takes no env steps but evaluation's"
        yield "trained samples", str(forecast.trained_samples), "the unit of the sizes above"
    else:
        yield "env steps", str(forecast.env_steps), _step_unit(trial, env)
        yield "episodes", str(forecast.episodes), _episode_length(env)
    yield "iterations", str(forecast.iterations), ""
    how = update_sum(trial, sizes)
    if has_many_agents(trial, env):
        how += "; each policy learns from its own agents' steps, and their updates are summed"
    yield "gradient updates", str(forecast.gradient_updates), how
    if trial.config["evaluation_interval"]:
        episodes = evaluation_episodes(trial)
        each = (
            counted(episodes, "episode") if episodes else counted(trial.config["evaluation_duration"], "step")
        )
        how = (
            f"{counted(forecast.evaluations, 'evaluation')} ({shown(trial, 'evaluation_interval')}) of {each}"
        )
        yield "evaluation steps", str(forecast.evaluation_env_steps), how


def _step_unit(trial: Trial, env: EnvView) -> str:
    if env.frames_per_step > 1:
        return f"one step is {env.frames_per_step} frames"
    if env.kind in _STEP_UNITS:
        return _STEP_UNITS[env.kind]
    if trial.config["policies"]:
        return "a step moves all agents of a parallel env, and is one agent's move in an AEC env"
    return "summed over sub-envs; resets are no steps"


def _episode_length(env: EnvView) -> str:
    if env.fixed:
        return f"of {counted(env.longest, 'step')} each ({env.length_source})"
    if env.typical:
        return f"if they last about {env.typical:,.0f} steps; that changes as the policy learns"
    if env.longest:
        return f"of at most {counted(env.longest, 'step')} each ({env.length_source})"
    return "their length is unknown; see --probe and --episode-length"


def _scheduler_rows(planned: TrialPlan) -> Iterator[Row]:
    if (scheduler := planned.forecast.terms.scheduler) is None:
        return
    options, key = scheduler.options, scheduler.time_attr
    if scheduler.type == "pbt":
        how = f"one each perturbation_interval: {options['perturbation_interval']:.15g} of {key}"
        yield "perturbations", str(perturbations(planned.trial, planned.forecast)), how
    else:
        span = f"{options['grace_period']:,.15g} to {options['max_t']:,.15g}"
        yield "asha", span, f"grace_period to max_t, in {key}: a trial that falls behind is stopped early"


def _resource_rows(planned: TrialPlan, sizes: Sizes, machine: Machine) -> Iterator[Row]:
    trial, needs = planned.trial, planned.resources
    how = f"{needs.training_envs:,} to train" + f", {needs.evaluation_envs:,} to evaluate" * (
        needs.evaluation_envs > 0
    )
    if trial.max_env_instances is not None:
        how += f"; max_env_instances: {trial.max_env_instances}, to which defaults are lowered"
    yield "env instances", f"{needs.env_instances:,}", how
    if sizes.cadence.cycle == "replay":
        capacity = shown(trial, "replay_buffer_config.capacity")
        if needs.full_replay_bytes is None:
            yield "replay memory", "unknown", f"{capacity}; --probe measures an observation"
        else:
            filled = f"; this run fills {in_bytes(needs.replay_bytes)}"
            how = f"{capacity} when full{filled * (needs.replay_bytes < needs.full_replay_bytes)}"
            yield "replay memory", in_bytes(needs.full_replay_bytes), how
    several = trial.config["num_learners"] > 1
    how = f"1 + {shown(trial, 'num_learners')}" if several else "1 to learn"
    if needs.worker_processes:
        how += f" + {shown(trial, 'num_env_runners')} x {shown(trial, 'num_cpus_per_env_runner')}"
    yield "CPUs", f"{needs.cpus_asked:g}", f"{how}; {machine.cpus} can be used here"
    yield "GPUs", f"{needs.gpus_asked:g}", f"{shown(trial, 'num_gpus')}; {machine.gpus:g} can be used here"
