"""The options that commands share, and the experiment that they name."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlrun.notices import UserError

if TYPE_CHECKING:
    from rlrun.experiment.records import Experiments

Files = Annotated[
    list[str] | None, typer.Argument(metavar="FILE", show_default=False, help="The experiment file.")
]
FileOption = Annotated[
    str | None, typer.Option("-f", "--file", "--config-file", metavar="FILE", help="The same as FILE.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in config.lr=1e-4. Repeatable."),
]
Experiment = Annotated[
    str | None, typer.Option("--experiment", metavar="NAME", help="Take only this experiment of the file.")
]
Imports = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="Import this wherever an env is built. Repeatable."),
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with code 3 if there is a warning.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Run = Annotated[
    str | None, typer.Option("--run", "--algo", metavar="NAME", help="The algorithm; needs no file.")
]
Env = Annotated[str | None, typer.Option("--env", metavar="ENV", help="A Gymnasium id or an import path.")]
Stop = Annotated[
    str | None, typer.Option("--stop", metavar="JSON", help="The stops; they replace those of a file.")
]
Config = Annotated[
    str | None, typer.Option("--config", metavar="JSON", help="Settings; they go over those of a file.")
]


def experiments_from_options(
    files: Sequence[str] | None,
    *,
    file_option: str | None = None,
    overrides: Sequence[str] | None = None,
    experiment: str | None = None,
    imports: Sequence[str] | None = None,
    run: str | None = None,
    env: str | None = None,
    stop: str | None = None,
    config: str | None = None,
) -> "Experiments":
    """The experiments of `FILE`, `file FILE`, `-f FILE`, or `--run` and `--env` with no file."""
    from rlrun.experiment.load import load_experiments

    file = _named_file(list(files or ()), file_option)
    options = {
        "run": run,
        "env": env,
        "stop": json_object("--stop", stop, example='{"timesteps_total": 100000}'),
        "config": json_object("--config", config, example='{"lr": 0.0001}'),
    }
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    if file is None and not (run and env):
        raise UserError("Name an experiment file, or give both --run and --env.")
    changes = []
    if file is not None:
        given |= {f"config.{key}": value for key, value in given.pop("config", {}).items()}
        changes = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]
    return load_experiments(
        file,
        overrides=[*changes, *(overrides or ())],
        only=experiment,
        imports=imports or (),
        inline=given if file is None else None,
    )


def _named_file(names: list[str], file_option: str | None) -> Path | None:
    if len(names) > 1 and names[0] == "file":
        names = names[1:]
    if file_option is not None:
        names = [*names, file_option]
    if len(names) > 1:
        hint = " Each setting needs a --set of its own." if any("=" in name for name in names) else ""
        raise UserError(f"Give one experiment file, not {len(names)}: {', '.join(names)}.{hint}")
    return Path(names[0]).expanduser() if names else None


def json_object(option: str, text: str | None, *, example: str) -> dict[str, Any] | None:
    if text is None:
        return None
    advice = f"Write it like this: {option} '{example}'"
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{option} is no valid JSON: {error}.\n{advice}") from None
    if not isinstance(value, dict):
        raise UserError(f"{option} must be a JSON object.\n{advice}")
    return value
