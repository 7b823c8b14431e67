"""The `rlrun` program: picks the command, and turns errors into messages and exit codes."""

import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import rlrun
from rlrun.cli.output import err, flush_stdout, print_notices
from rlrun.notices import RunFailure, UserError

# Each is the function of that name in the module of that name, imported only to be run or listed.
COMMANDS = (
    "init",
    "explain-stop",
    "train",
    "resume",
    "evaluate",
    "compare",
    "export",
    "report",
    "resolve",
    "schema",
)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    # The result is complete. What an env prints while Python shuts down must not follow it.
    flush_stdout()
    os.dup2(2, 1)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit code."""
    app = typer.Typer(
        add_completion=True,
        no_args_is_help=True,
        # Typer's rich help imports a Markdown parser and Pygments, which take longer than a whole plan.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_program)
    for command in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        name = command.replace("-", "_")
        app.command(command)(getattr(importlib.import_module(f"rlrun.cli.{name}"), name))
    try:
        typer.main.get_command(app).main(list(arguments), prog_name="rlrun")
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            raise
        return ending.code or 0
    except UserError as error:
        print_notices(error.notices)
        return 2
    except RunFailure as failure:
        err.print(str(failure), soft_wrap=True)
        return 1
    return 0


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rlrun {rlrun.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Reinforcement-learning runs on RLlib and Tune that spend exactly what they planned.

    \b
    Example:
      rlrun explain-stop configs/cartpole-ppo.yaml
      rlrun train configs/cartpole-ppo.yaml --out runs/first
      rlrun evaluate runs/first --episodes 100
    """
