"""Shows an evaluation as it goes: a bar on a terminal, and plain lines elsewhere."""

import time
from typing import Self

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlrun.budget.spelling import counted
from rlrun.cli.output import err, print_notices
from rlrun.evaluation.results import Progress
from rlrun.notices import Notice

_REDRAW_SECONDS = 0.2
_LINES_SECONDS = (5, 60)
"""Plain lines come this often at first, and this seldom in a long evaluation."""


class ProgressLine:
    """It starts no thread, as the evaluation forks."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._began = self._shown = 0.0
        self._has_hinted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, progress: Progress) -> None:
        now, (often, seldom) = time.monotonic(), _LINES_SECONDS
        if not self._began:
            self._began = self._shown = now
            if err.is_terminal and not err.is_dumb_terminal:
                self._live = Live(
                    console=err,
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
        if progress.may_never_end and not self._has_hinted:
            self._has_hinted = True
            message = (
                f"An episode has gone on for {counted(progress.longest_running, 'step')}, and the env has no "
                "known time limit.\nIf it may never end, press Ctrl-C and add --max-episode-steps M."
            )
            print_notices([Notice(level="warning", code="long-episode", message=message)])
        pause = _REDRAW_SECONDS if self._live else min(seldom, max(often, (now - self._began) / 10))
        if now - self._shown < pause:
            return
        self._shown = now
        if not self._live:
            err.print(_line(progress), soft_wrap=True)
            return
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=progress.episodes, completed=progress.episodes_finished, width=16)
        row.add_row(bar, Text(_line(progress)))
        self._live.update(row, refresh=True)


def _line(progress: Progress) -> str:
    of = f" of {progress.episodes:,}" if progress.episodes else ""
    mean = "" if progress.return_mean is None else f", return {progress.return_mean:.4g}"
    longest = f"longest running: {progress.longest_running:,} steps"
    return f"{progress.episodes_finished:,}{of} episodes{mean}; {longest}"
