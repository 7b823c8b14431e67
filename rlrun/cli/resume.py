"""`rlrun resume`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import options
from rlrun.cli.train import Address, watch_and_report


def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN", show_default=False, help="The run folder.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a stop or max_total_timesteps. Repeatable."),
    ] = None,
    address: Address = None,
    as_json: options.Json = False,
) -> None:
    """Go on with a run, with what is left of its budget or a raised one.

    Each trial goes on from its last checkpoint. Trials that failed are tried again.

    \b
    Example:
      rlrun resume runs/first --set stop.timesteps_total=200000
    """
    from rlrun.api import training

    work = partial(training.resume, run, overrides=overrides or (), address=address)
    watch_and_report(work, strict=False, as_json=as_json)
