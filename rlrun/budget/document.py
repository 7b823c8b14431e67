"""A trial's plan as plain data, for `--json` and the run folder."""

from typing import Any

from rlrun.budget.experiment_findings import perturbations
from rlrun.budget.plan import Plan, TrialPlan
from rlrun.budget.span import Span


def trials_as_data(plan: Plan) -> list[dict[str, Any]]:
    known: dict[int, dict[str, Any]] = {}
    documents = []
    for planned in plan.trials:
        trial = planned.trial
        if id(planned.forecast) not in known:
            known[id(planned.forecast)] = _costs(planned)
        own = {
            "id": trial.id,
            "experiment": trial.experiment,
            "params": dict(trial.params),
            "seed": trial.seed,
        }
        documents.append(own | known[id(planned.forecast)])
    return documents


def _costs(planned: TrialPlan) -> dict[str, Any]:
    trial, forecast, needs = planned.trial, planned.forecast, planned.resources
    sizes, scheduler, probe = forecast.sizes, forecast.terms.scheduler, forecast.terms.env.probe
    spans = {
        "env_steps_per_round": sizes.round if sizes else Span(),
        "env_steps_per_training_step": sizes.training_step if sizes else Span(),
        "env_steps_per_iteration": sizes.iteration if sizes else Span(),
    }
    if forecast.trained_samples is not None:
        spans = dict.fromkeys(spans, Span.of(0)) | {"trained_samples": forecast.trained_samples}
    spans |= {
        "env_steps": forecast.env_steps,
        "episodes": forecast.episodes,
        "iterations": forecast.iterations,
        "gradient_updates": forecast.gradient_updates,
        "evaluation_env_steps": forecast.evaluation_env_steps,
    }
    if scheduler and scheduler.type == "pbt":
        spans["perturbations"] = perturbations(trial, forecast)
    unsure = {name: span for name, span in spans.items() if span.exact is None}
    estimates: dict[str, float] = {
        name: span.about for name, span in unsure.items() if span.about is not None
    }
    if probe and forecast.env_steps.likely is not None:
        estimates["sampling_seconds"] = forecast.env_steps.likely * probe.seconds_per_step
    return {
        "run": trial.run,
        "env": trial.env,
        "stop_mode": trial.stop_mode,
        **{name: span.exact for name, span in spans.items()},
        "bounds": {name: [span.low, span.high] for name, span in unsure.items()},
        "estimates": estimates,
        "stops": [
            {
                "key": stop.key,
                "limit": stop.limit,
                "at_iteration_boundary": stop.at_boundary.likely,
                "overshoot": stop.overshoot,
                "is_target": not stop.is_limit,
                "is_estimate": stop.at_boundary.about is not None,
            }
            for stop in forecast.stops
        ],
        "step_cap": planned.step_cap,
        "env_instances": needs.env_instances if sizes else None,
        "worker_processes": needs.worker_processes,
        "cpus": needs.cpus_asked,
        "gpus": needs.gpus_asked,
        "replay_bytes": needs.full_replay_bytes,
        "probe": probe
        and {
            name: getattr(probe, name)
            for name in ("env_steps", "episodes", "mean_episode_length", "seconds_per_step")
        },
    }
