"""`rlrun compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import evaluation_options as shared
from rlrun.cli import options


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A checkpoint, a trial folder or a run folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    episodes: shared.Episodes = None,
    cases: shared.Cases = None,
    seed: shared.Seed = 0,
    explore: shared.Explore = False,
    max_episode_steps: shared.MaxEpisodeSteps = None,
    num_envs: shared.NumEnvs = None,
    workers: shared.Workers = None,
    trial: shared.Trial = None,
    trial_a: Annotated[str | None, typer.Option("--trial-a", metavar="ID", help="As --trial, for A.")] = None,
    trial_b: Annotated[str | None, typer.Option("--trial-b", metavar="ID", help="As --trial, for B.")] = None,
    best: shared.Best = False,
    env: shared.Env = None,
    overrides: shared.Overrides = None,
    imports: options.Imports = None,
    csv: shared.Csv = None,
    as_json: options.Json = False,
) -> None:
    """Play the same episodes with A and B, and give the difference.

    \b
    Example:
      rlrun compare runs/first runs/second --episodes 200
    """
    from rlrun.api import evaluation
    from rlrun.cli.evaluate_view import print_comparison
    from rlrun.evaluation.document import comparison_as_data, pair_rows

    work = partial(
        evaluation.compare,
        a,
        b,
        episodes=episodes,
        cases=cases,
        seed=seed,
        explore=explore,
        max_episode_steps=max_episode_steps,
        num_envs=num_envs,
        workers=workers,
        trial_a=trial_a or trial,
        trial_b=trial_b or trial,
        best=best,
        env=env,
        imports=imports or (),
        overrides=overrides or (),
    )
    shared.play_and_report(
        work,
        as_json=as_json,
        as_data=comparison_as_data,
        print_text=print_comparison,
        csv=csv,
        rows=pair_rows,
    )
