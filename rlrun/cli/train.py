"""`rlrun train`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlrun.cli import options

if TYPE_CHECKING:
    from rlrun.api.training import Outcome

Address = Annotated[
    str | None,
    typer.Option(
        "--address", metavar="ADDR", help="Run on this Ray cluster: HOST:PORT or auto. Or set RAY_ADDRESS."
    ),
]


def train(
    files: options.Files = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="The run folder, new or empty. Default: one under runs/."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, if there is one.")
    ] = False,
    trial: Annotated[
        str | None, typer.Option("--trial", metavar="ID", help="Run only this trial, by id or index.")
    ] = None,
    address: Address = None,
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
    """Train, and spend exactly what the plan says.

    Ctrl-C checkpoints every trial and stops; `rlrun resume` goes on from there.

    \b
    Example:
      rlrun train configs/cartpole-ppo.yaml --out runs/first
    """
    from rlrun.api import training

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
    work = partial(training.train, experiments, out=out, resume=resume, trial=trial, address=address)
    watch_and_report(work, strict=strict, as_json=as_json)


def watch_and_report(work: Callable[..., "Outcome"], *, strict: bool, as_json: bool) -> None:
    """Calls `work(watcher=...)`, prints its outcome, and exits with the code for it."""
    import gc
    import signal

    from rlrun.api.training import Interrupted
    from rlrun.cli.output import print_json, stdout_to_stderr
    from rlrun.cli.train_progress import ProgressView
    from rlrun.cli.train_view import outcome_as_json, print_outcome, print_problems

    try:
        with stdout_to_stderr(), ProgressView(strict=strict) as view:
            outcome = work(watcher=view)
        code = 0 if outcome.run.status == "finished" else 1
    except Interrupted as interruption:
        outcome, code = interruption.outcome, 130 if interruption.signal == signal.SIGINT else 143
    if as_json:
        print_json(outcome_as_json(outcome))
    else:
        print_outcome(outcome)
    print_problems(outcome.run)
    gc.freeze()  # Or Python would search Tune's modules for garbage on its way out.
    raise typer.Exit(code)
