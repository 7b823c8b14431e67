"""What the plan has to say about an experiment as a whole: its cap and its populations."""

import math
from collections.abc import Iterator, Sequence

from rlrun.budget.forecast import Forecast
from rlrun.budget.limits import LIMIT_KEYS
from rlrun.budget.resources import PROCESS_BYTES, Machine, Resources
from rlrun.budget.span import Span, total
from rlrun.budget.spelling import counted, in_bytes
from rlrun.experiment.records import Experiment
from rlrun.experiment.trial import Trial
from rlrun.notices import Level, Notice, Place

Members = Sequence[tuple[Trial, Forecast, Resources]]


def experiment_findings(experiment: Experiment, members: Members, machine: Machine) -> Iterator[Notice]:
    if experiment.max_total_timesteps is not None:
        yield from _cap(experiment, experiment.max_total_timesteps, members)
    if experiment.scheduler and experiment.scheduler.type == "pbt":
        yield from _population_fit(experiment, members, machine)
        yield from _no_perturbation(experiment, members)


def concurrent_trials(experiment: Experiment, members: Members, machine: Machine) -> int:
    limits = [len(members), experiment.max_concurrent_trials or len(members)]
    for trial, _, needs in members:
        limits.append(machine.memory_bytes // needs.memory_bytes)
        if trial.max_env_instances is not None and needs.env_instances:
            limits.append(trial.max_env_instances // needs.env_instances)
    return max(1, min(limits))


def perturbations(trial: Trial, forecast: Forecast) -> Span:
    """How often a member of a population meets the others. One that has reached its stop does not."""
    scheduler, sizes = forecast.terms.scheduler, forecast.sizes
    assert scheduler is not None
    interval, key = scheduler.options["perturbation_interval"], scheduler.time_attr
    step: int | None = 1
    if key == "training_iteration":
        end = forecast.iterations
    elif key == "timesteps_total" and sizes:
        end, step = forecast.env_steps, sizes.training_step.exact
    elif key in trial.stop:
        end, step = Span.of(math.ceil(trial.stop[key])), None
    else:
        return Span()
    first = max(1, math.ceil(scheduler.options["burn_in_period"] / interval)) * interval

    def meetings(stop: int, size: int) -> int:
        """The training steps before the stop that reach a further multiple of the interval."""
        earliest, latest, gap = math.ceil(first / size) * size, (stop - 1) // size * size, max(interval, size)
        return int(1 + latest // gap - earliest // gap) if earliest <= latest else 0

    if step is None:
        return Span(0, None if end.high is None else meetings(end.high, 1))
    return end.map(lambda stop: meetings(stop, step))


def _notice(experiment: Experiment, level: Level, code: str, setting: str, *lines: str) -> Notice:
    place = experiment.places.get(setting, Place(key=setting))
    return Notice(level=level, code=code, message="\n".join(lines), place=place)


def _cap(experiment: Experiment, cap: int, members: Members) -> Iterator[Notice]:
    setting, trials = "max_total_timesteps", len(members)
    if cap < trials:
        problem = f"{setting}: {cap} leaves no step for each of {trials:,} trials. Raise it."
        yield _notice(experiment, "error", "cap", setting, problem)
        return
    # A trial with no limit of its own is meant to run to the cap.
    wanted = [
        forecast.uncapped_env_steps
        for trial, forecast, _ in members
        if any(key in LIMIT_KEYS or key == trial.env_steps_key for key in trial.stop)
    ]
    most = max((span.high or span.low for span in wanted), default=0)
    if most > cap // trials:
        sure = any(span.low > cap // trials for span in wanted)
        shares = f" gives each of {trials:,} trials {counted(cap // trials, 'step')}, which" * (trials > 1)
        yield _notice(
            experiment,
            "warning" if sure else "info",
            "cap",
            setting,
            f"{setting}: {cap}{shares} {'is' if sure else 'may be'} too few: "
            f"the stops ask for {counted(total(wanted), 'step')} in all, evaluation included.",
            f"The cap wins, with stopped_by: {setting}. To let every trial reach its stop:",
            f"--set {setting}={most * trials}",
        )


def _population_fit(experiment: Experiment, members: Members, machine: Machine) -> Iterator[Notice]:
    """All members stay in memory, each with its envs, for the whole run."""
    by_id = {trial.id: needs for trial, _, needs in members}
    populations = ([by_id[name] for name in population] for population in experiment.populations)
    largest = max(populations, key=lambda population: sum(needs.memory_bytes for needs in population))
    memory, size = sum(needs.memory_bytes for needs in largest), len(largest)
    if memory > machine.memory_bytes:
        processes = sum(1 + needs.worker_processes for needs in largest)
        replay = sum(needs.replay_bytes for needs in largest)
        parts = (
            f"{processes:,} processes x {in_bytes(PROCESS_BYTES)}"
            + f" + {in_bytes(replay)} of replay" * (replay > 0)
        )
        yield _notice(
            experiment,
            "error",
            "memory",
            "num_samples",
            f"A population of {size:,} stays in memory as a whole: {parts} = {in_bytes(memory)}, "
            f"and {in_bytes(machine.memory_bytes)} can be used here.",
            f"There is room for {counted(machine.memory_bytes * size // memory, 'member')} like these. "
            "Lower num_samples, the number of workers or the replay capacity.",
        )
    cap, instances = members[0][0].max_env_instances, sum(needs.env_instances for needs in largest)
    if cap is not None and instances > cap:
        yield _notice(
            experiment,
            "error",
            "env-instances",
            "max_env_instances",
            f"max_env_instances: {cap} is too few for a population of {size:,}, "
            f"whose {instances:,} envs are all alive at once.",
            f"Lower num_samples, or use --set max_env_instances={instances}",
        )


def _no_perturbation(experiment: Experiment, members: Members) -> Iterator[Notice]:
    assert experiment.scheduler is not None
    options, key = experiment.scheduler.options, experiment.scheduler.time_attr
    if all(len(population) < 2 for population in experiment.populations):
        problem = "A population of 1 has no other member to copy from, so nothing will be perturbed."
        yield _notice(experiment, "warning", "no-perturbation", "num_samples", problem, "--set num_samples=4")
    trial, forecast, _ = members[0]
    if any(perturbations(trial, forecast).high != 0 for trial, forecast, _ in members):
        return
    counts = {"training_iteration": forecast.iterations.high, "timesteps_total": forecast.env_steps.high}
    end, setting = counts.get(key) or int(trial.stop.get(key, 0)), "scheduler.perturbation_interval"
    step = forecast.sizes.training_step.low if forecast.sizes and key == "timesteps_total" else 1
    cure = f"Use a shorter interval:\n--set {setting}={max(step, end // 10)}"
    if options["burn_in_period"]:
        cure += " --set scheduler.burn_in_period=0"
    yield _notice(
        experiment,
        "warning",
        "no-perturbation",
        setting,
        f"With perturbation_interval: {options['perturbation_interval']:.15g}, members would first meet "
        f"at or after their stop at {key}: {end}, so nothing will be perturbed.",
        cure if end > step else "Raise the stop: the run is no longer than one training step.",
    )
