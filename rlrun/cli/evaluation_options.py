"""What `evaluate`, `compare` and `export` share: their options, and how they run and end."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from rlrun.notices import UserError

_ECHO_SECONDS = 0.5

Checkpoint = Annotated[
    Path,
    typer.Argument(metavar="CKPT", show_default=False, help="A checkpoint, a trial folder or a run folder."),
]
Episodes = Annotated[
    int | None,
    typer.Option("--episodes", metavar="N", help="For each checkpoint. Default: 100, or each case once."),
]
Cases = Annotated[
    Path | None, typer.Option("--cases", metavar="FILE", help="A YAML or JSON list of {name, seed, options}.")
]
Seed = Annotated[int, typer.Option("--seed", metavar="S", help="Fixes which episodes are played.")]
Explore = Annotated[bool, typer.Option("--explore", help="Draw actions as training does, not greedily.")]
MaxEpisodeSteps = Annotated[
    int | None, typer.Option("--max-episode-steps", metavar="M", help="Cut each episode after M steps.")
]
NumEnvs = Annotated[
    int | None, typer.Option("--num-envs", metavar="K", help="Envs in each process. Default: as many as pay.")
]
Workers = Annotated[
    int | None, typer.Option("--workers", metavar="W", help="Processes. Default: up to one for each CPU.")
]
Trial = Annotated[
    str | None,
    typer.Option("--trial", metavar="ID", help="Only this trial of a run: an id, an index or `best`."),
]
Best = Annotated[
    bool,
    typer.Option("--best", help="The checkpoint with the best evaluation during training, not the last."),
]
Env = Annotated[
    str | None, typer.Option("--env", metavar="ENV", help="Play this env: a Gymnasium id or an import path.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="As in config.env_config.gravity=3.7. Repeatable."),
]
Csv = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write a row for each episode.")]


def check_writable(file: Path | None) -> None:
    """So that no evaluation is played for nothing."""
    if file is None:
        return
    nearest = next(path for path in (file, *file.absolute().parents) if os.path.lexists(path))
    if nearest.is_dir() == (nearest is file) or not os.access(nearest, os.W_OK):
        raise UserError(f"{file} cannot be written. Name a file in a folder that you may write to.")


def play_and_report(
    work: Callable[..., Any],
    *,
    as_json: bool,
    as_data: Callable[[Any], dict[str, Any]],
    print_text: Callable[[Any], None],
    csv: Path | None,
    rows: Callable[[Any], Iterable[Mapping[str, Any]]],
) -> None:
    """Calls `work(on_progress=...)`. SIGINT and SIGTERM print what was finished."""
    import signal

    from rlrun.api.evaluation import EvaluationInterrupted
    from rlrun.cli.evaluate_progress import ProgressLine
    from rlrun.cli.output import err, notice_as_json, print_json, print_notices, stdout_to_stderr
    from rlrun.spreadsheets import write_csv

    heard: dict[float, int] = {}

    def interrupt(number: int, _frame: object) -> None:
        # `timeout` and batch systems deliver one request twice; closing the envs must not be cut by that.
        if time.monotonic() - max(heard, default=-_ECHO_SECONDS) >= _ECHO_SECONDS:
            heard[time.monotonic()] = number
            raise KeyboardInterrupt

    check_writable(csv)
    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with stdout_to_stderr(), ProgressLine() as show:
            result, stopped = work(on_progress=show), False
    except EvaluationInterrupted as interruption:
        result, stopped = interruption.result, True
    except KeyboardInterrupt:
        result, stopped = None, True
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if result is not None:
        notices = getattr(result, "evaluation", result).notices
        if as_json:
            print_json(as_data(result) | {"notices": [notice_as_json(notice) for notice in notices]})
        else:
            print_text(result)
        print_notices(notices)
        if csv:
            write_csv(csv, rows(result))
            err.print(f"Wrote {csv}", soft_wrap=True)
    if stopped:
        raise typer.Exit(143 if signal.SIGTERM in heard.values() else 130)
