"""`rlrun init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import options
from rlrun.cli.output import out, print_json, print_notices
from rlrun.notices import UserError


def init(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Where to write; by default ENV-ALGORITHM.yaml.")
    ] = None,
    env: Annotated[
        str, typer.Option("--env", metavar="ENV", help="A Gymnasium id or an import path.")
    ] = "CartPole-v1",
    run: Annotated[str, typer.Option("--run", "--algo", metavar="NAME", help="The algorithm.")] = "PPO",
    imports: options.Imports = None,
    as_json: options.Json = False,
) -> None:
    """Write a commented experiment file to start from. It never overwrites one.

    \b
    Example:
      rlrun init pendulum.yaml --env Pendulum-v1 --run SAC
    """
    from rlrun.experiment.load import load_experiments
    from rlrun.experiment.starters import check_has_starter, starter_notices, starter_text

    path = Path(file).expanduser() if file else None
    if path and path.suffix not in (".yaml", ".yml"):
        raise UserError(f"{file} must end in .yaml. An env is given with --env, and an algorithm with --run.")
    check_has_starter(run)
    folder = (path.parent if path else Path()).resolve()
    inline = {"run": run, "env": env}
    checked = load_experiments(None, inline=inline, imports=imports or (), search_path=[str(folder)])
    path = path or Path(f"{checked.name}.yaml")
    quoted = shlex.quote(str(path))
    text = starter_text(checked.trials[0], name=checked.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError as error:
        raise UserError(
            f"{error.filename} exists already, and is left as it is. Name another file."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    print_notices([*checked.notices, *starter_notices(checked.trials[0])])
    if as_json:
        print_json({"schema": 1, "file": str(path)})
    else:
        out.print(
            f"Wrote {path}. Next:\n  rlrun explain-stop {quoted}\n  rlrun train {quoted}", soft_wrap=True
        )
