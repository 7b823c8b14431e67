"""`rlrun explain-stop`."""

from contextlib import nullcontext
from typing import Annotated

import typer

from rlrun.cli import options
from rlrun.cli.output import exit_if_strict, notice_as_json, print_json, print_notices, stdout_to_stderr


def explain_stop(
    files: options.Files = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Build the env, and measure episodes and speed for a few seconds.")
    ] = False,
    episode_length: Annotated[
        float | None,
        typer.Option("--episode-length", metavar="N", help="Take every episode to last N steps."),
    ] = None,
    overrides: options.Overrides = None,
    experiment: options.Experiment = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    imports: options.Imports = None,
    file: options.FileOption = None,
    run: options.Run = None,
    env: options.Env = None,
    stop: options.Stop = None,
    config: options.Config = None,
) -> None:
    """Print what a run will spend and where it will stop.

    Nothing is trained, and no env is built without --probe.

    \b
    Example:
      rlrun explain-stop configs/cartpole-ppo.yaml --set stop.timesteps_total=50000
    """
    from rlrun.api.planning import plan_of

    experiments = options.experiments_from_options(
        files,
        file_option=file,
        overrides=overrides,
        experiment=experiment,
        imports=imports,
        run=run,
        env=env,
        stop=stop,
        config=config,
    )
    with stdout_to_stderr() if probe else nullcontext():
        plan = plan_of(experiments, episode_length=episode_length, probe=probe)
    if as_json:
        from rlrun.budget.document import trials_as_data

        steps = plan.env_step_bounds
        print_json(
            {
                "schema": 1,
                "total_env_steps": steps.exact,
                "total_env_steps_bounds": [steps.low, steps.high],
                "notices": [notice_as_json(notice) for notice in plan.notices],
                "trials": trials_as_data(plan),
            }
        )
    else:
        from rlrun.cli.plan_view import print_plan

        print_plan(plan)
    print_notices(plan.notices)
    exit_if_strict(plan.notices, strict)
