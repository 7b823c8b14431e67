"""`rlrun evaluate`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import evaluation_options as shared
from rlrun.cli import options


def evaluate(
    checkpoint: shared.Checkpoint,
    episodes: shared.Episodes = None,
    cases: shared.Cases = None,
    seed: shared.Seed = 0,
    explore: shared.Explore = False,
    max_episode_steps: shared.MaxEpisodeSteps = None,
    num_envs: shared.NumEnvs = None,
    workers: shared.Workers = None,
    trial: shared.Trial = None,
    best: shared.Best = False,
    env: shared.Env = None,
    overrides: shared.Overrides = None,
    imports: options.Imports = None,
    csv: shared.Csv = None,
    video: Annotated[
        Path | None,
        typer.Option("--video", metavar="DIR", help="Write an MP4 of each episode; needs no screen."),
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option("--record", metavar="DIR", help="Write the steps as data for BC, MARWIL, CQL and IQL."),
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Show the episodes in the env's window.")] = False,
    as_json: options.Json = False,
    steps: Annotated[
        int | None,
        typer.Option("--steps", metavar="N", help="Stop after N steps, even if episodes are left."),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option("--run", "--algo", metavar="NAME", help="Only checked against the checkpoint."),
    ] = None,
    config: Annotated[
        str | None, typer.Option("--config", metavar="JSON", help="As --set, for env_config and horizon.")
    ] = None,
) -> None:
    """Play exactly N whole episodes, and score them.

    A run folder means every trial, with intervals over seeds. Ctrl-C prints what was finished.

    \b
    Example:
      rlrun evaluate runs/first --episodes 100
    """
    from rlrun.api import evaluation
    from rlrun.cli.evaluate_view import print_evaluation
    from rlrun.evaluation.document import episode_rows, evaluation_as_data

    settings = options.json_object("--config", config, example='{"env_config": {"gravity": 3.7}}') or {}
    work = partial(
        evaluation.evaluate,
        checkpoint,
        # To `rllib evaluate`, 0 meant no limit.
        episodes=None if episodes == 0 and steps else episodes,
        steps=steps or None,
        cases=cases,
        seed=seed,
        explore=explore,
        max_episode_steps=max_episode_steps,
        num_envs=num_envs,
        workers=workers,
        trial=trial,
        best=best,
        run=run,
        env=env,
        imports=imports or (),
        overrides=[
            *(f"config.{key}={json.dumps(value)}" for key, value in settings.items()),
            *(overrides or ()),
        ],
        video=video,
        record=record,
        render=render,
    )
    shared.play_and_report(
        work,
        as_json=as_json,
        as_data=evaluation_as_data,
        print_text=print_evaluation,
        csv=csv,
        rows=episode_rows,
    )
