"""Sets the stepping loop to play given episodes, each to its end."""

from collections.abc import Iterable
from dataclasses import replace

from rlrun.budget.allowance import Allowance
from rlrun.envs.interface import Start, SubEnvs
from rlrun.experiment.trial import Trial
from rlrun.rollout.lanes import Actor, Observer
from rlrun.rollout.loop import Loop


def for_evaluation(trial: Trial) -> Trial:
    """The trial with `evaluation_config`'s env settings over those of training."""
    env_config = {**trial.config["env_config"], **(trial.config["evaluation_config"].get("env_config") or {})}
    return replace(trial, config={**trial.config, "env_config": env_config})


def evaluation_loop(
    trial: Trial,
    envs: SubEnvs,
    actor: Actor,
    starts: Iterable[Start],
    *,
    max_episode_steps: int | None = None,
    observer: Observer | None = None,
) -> Loop:
    """Whichever sub-env is free takes the next episode. Only their number limits it."""
    waiting, horizon = iter(starts), trial.config["horizon"]
    capped = max_episode_steps is not None and (horizon is None or max_episode_steps < horizon)
    loop = Loop(
        envs,
        actor,
        lambda sub_env: next(waiting, None),
        horizon=max_episode_steps if capped else horizon,
        horizon_ending="step_cap" if capped else "truncated",
        observer=observer,
    )
    loop.allow(Allowance.unlimited(envs.count))
    return loop
