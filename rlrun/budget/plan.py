"""Turns experiments into what they will spend."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rlrun.budget.experiment_findings import concurrent_trials, experiment_findings
from rlrun.budget.findings import Finding, as_notices
from rlrun.budget.forecast import Forecast, forecast_of
from rlrun.budget.resources import Machine, Resources, fitted_to_instances, resources_of
from rlrun.budget.span import Span, total
from rlrun.budget.terms import Measured, Terms, varied_values, view_of_env
from rlrun.budget.trial_findings import EPISODE_OBJECT_KEYS, trial_findings
from rlrun.experiment.records import Experiments
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, UserError

# Trials that agree in these share one forecast, which keeps a large grid quick to plan and short to read.
_BUDGET_KEYS = (
    *("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length", "train_batch_size"),
    *("batch_mode", "count_steps_by", "minibatch_size", "num_epochs"),
    *("policies", "policies_to_train", "algorithm_config_overrides_per_module"),
    *("min_sample_timesteps_per_iteration", "min_train_timesteps_per_iteration", "min_time_s_per_iteration"),
    *("n_step", "training_intensity", "num_steps_sampled_before_learning_starts", "burn_in"),
    *("use_circular_buffer", "circular_buffer_iterations_per_batch"),
    *("batch_size_B", "batch_length_T", "training_ratio"),
    *("evaluation_interval", "evaluation_duration", "evaluation_duration_unit", "evaluation_num_env_runners"),
    *("evaluation_config", "num_cpus_per_env_runner", "num_learners", "num_gpus"),
    *EPISODE_OBJECT_KEYS,
)


@dataclass(frozen=True, kw_only=True)
class TrialPlan:
    """A count that cannot be known is None here; `forecast` has its bounds."""

    trial: Trial
    """As it will run: `max_env_instances` may have lowered its default number of workers."""
    forecast: Forecast
    resources: Resources

    @property
    def env_steps(self) -> int | None:
        return self.forecast.env_steps.exact

    @property
    def episodes(self) -> int | None:
        return self.forecast.episodes.exact

    @property
    def gradient_updates(self) -> int | None:
        return self.forecast.gradient_updates.exact

    @property
    def step_cap(self) -> int | None:
        """Its share of `max_total_timesteps`."""
        return self.forecast.terms.step_cap

    @property
    def worker_processes(self) -> int:
        return self.resources.worker_processes

    @property
    def cpus(self) -> int:
        """What it can keep busy, and never more than there are."""
        return self.resources.cpus

    @property
    def gpus(self) -> float:
        """What it asked for, and never more than there are."""
        return self.resources.gpus


@dataclass(frozen=True, kw_only=True)
class Plan:
    experiments: Experiments
    trials: tuple[TrialPlan, ...]
    notices: tuple[Notice, ...]
    """Those from reading the file, then the plan's own."""
    machine: Machine
    concurrent_trials: dict[str, int]
    """By experiment: the most trials at once that `max_env_instances`, `max_concurrent_trials`
    and memory allow."""

    @property
    def env_step_bounds(self) -> Span:
        return total(trial.forecast.env_steps for trial in self.trials)

    @property
    def total_env_steps(self) -> int | None:
        return self.env_step_bounds.exact


def make_plan(
    experiments: Experiments,
    *,
    cpus: int,
    gpus: float,
    memory_bytes: int,
    episode_length: float | None = None,
    probe: Callable[[Trial], Measured | None] | None = None,
) -> Plan:
    """Raises UserError, with every cause, for what cannot run within its own caps or on this machine."""
    machine = Machine(cpus=cpus, gpus=gpus, memory_bytes=memory_bytes)
    plans: list[TrialPlan] = []
    notices, concurrent = list(experiments.notices), {}
    for experiment in experiments.experiments:
        cap, count = experiment.max_total_timesteps, len(experiment.trials)
        shared = Terms(
            step_cap=None if cap is None else cap // count,
            trials=count,
            scheduler=experiment.scheduler,
            varied=varied_values(experiment),
        )
        known: dict[object, tuple[Forecast, Resources, list[Finding]]] = {}
        members, findings = [], []
        for trial in experiment.trials:
            env = view_of_env(trial, episode_length, probe(trial) if probe else None)
            trial = fitted_to_instances(trial, env)
            key = env, _budget_settings(trial)
            if key not in known:
                terms = replace(shared, env=env)
                forecast = forecast_of(trial, terms)
                resources = resources_of(trial, forecast, machine)
                known[key] = forecast, resources, list(trial_findings(trial, forecast, resources, machine))
            forecast, resources, found = known[key]
            members.append((trial, forecast, resources))
            findings += [(trial, finding) for finding in found]
        notices += as_notices(findings, trials=len(members), in_sweep=len(experiments.experiments) > 1)
        notices += experiment_findings(experiment, members, machine)
        concurrent[experiment.name] = concurrent_trials(experiment, members, machine)
        plans += [TrialPlan(trial=trial, forecast=cost, resources=needs) for trial, cost, needs in members]
    if errors := [notice for notice in notices if notice.level == "error"]:
        raise UserError(errors)
    return Plan(
        experiments=experiments,
        trials=tuple(plans),
        notices=tuple(notices),
        machine=machine,
        concurrent_trials=concurrent,
    )


def _budget_settings(trial: Trial) -> str:
    config = trial.config
    nested = [
        block.get(key)
        for name, keys in (
            ("model_config", ("use_lstm", "max_seq_len")),
            ("replay_buffer_config", ("capacity",)),
        )
        if isinstance(block := config.get(name), dict)
        for key in keys
    ]
    own = trial.run, trial.env, trial.stop, trial.stop_mode, trial.max_env_instances, trial.env_steps_key
    return repr((own, nested, *map(config.get, _BUDGET_KEYS)))
