"""Shows a run as it goes: a live table on a terminal, and plain lines elsewhere."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rlrun.api.training import Watcher
from rlrun.budget.plan import Plan
from rlrun.budget.spelling import counted, params_as_text
from rlrun.cli.output import err, exit_if_strict, print_notices
from rlrun.cli.plan_view import print_summary
from rlrun.cli.trial_progress import TrialProgress
from rlrun.notices import Notice
from rlrun.report.summary import score_as_text
from rlrun.runs.ledger import Ledger
from rlrun.runs.reading import Exploit, Run

_REDRAW_SECONDS = 0.25
_LINES_SECONDS = (5, 60)
"""Plain lines come this often at first, and this seldom in a long run."""
_LAST_EXPLOITS = 3
_ORDER = ("running", "failed", "interrupted", "finished", "pending")
_STYLES = {"running": "cyan", "finished": "green", "failed": "red", "interrupted": "yellow", "pending": "dim"}


class ProgressView(Watcher):
    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        self._trials: dict[str, TrialProgress] = {}
        self._exploits: deque[str] = deque(maxlen=_LAST_EXPLOITS)
        self._step_keys: dict[str, str | None] = {}
        self._score_name = "return"
        self._live: Live | None = None
        self._began = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def planned(self, plan: Plan) -> None:
        self._step_keys = {one.trial.id: one.trial.env_steps_key for one in plan.trials}
        print_summary(plan)
        print_notices(plan.notices)
        exit_if_strict(plan.notices, self._strict)

    def started(self, run: Run) -> None:
        for record in run.trials:
            ledger = (
                record.ledger
                if record.ledger.status == "finished"
                else replace(record.ledger, status="pending")
            )
            self._trials[record.id] = TrialProgress(record, ledger, self._step_keys.get(record.id))
        if any(experiment.metric != "episode_reward_mean" for experiment in run.experiments.values()):
            self._score_name = "score"
        err.print(f"Run folder: {run.path}", soft_wrap=True)
        if err.is_terminal and not err.is_dumb_terminal:
            self._live = Live(
                self.table(),
                console=err,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def progressed(self, trial: str, ledger: Ledger) -> None:
        self._trials[trial].update(ledger)
        if not self._live and ledger.status != "running":
            self._print_line(self._trials[trial])

    def exploited(self, exploit: Exploit) -> None:
        self._exploits.append(
            f"{exploit.trial} copied {exploit.donor} at {exploit.at:,.0f}: {params_as_text(exploit.params)}"
        )
        if not self._live:
            err.print(self._exploits[-1], soft_wrap=True)

    def noticed(self, notice: Notice) -> None:
        print_notices([notice])

    def stopping(self) -> None:
        err.print(
            "Stopping: every trial takes a checkpoint. A second signal ends the run at once.", soft_wrap=True
        )

    def ticked(self) -> None:
        now, (often, seldom) = time.monotonic(), _LINES_SECONDS
        if now - self._shown < (
            _REDRAW_SECONDS if self._live else min(seldom, max(often, (now - self._began) / 10))
        ):
            return
        self._shown = now
        if self._live:
            self._live.update(self.table(), refresh=True)
            return
        for progress in self._trials.values():
            if progress.ledger.status == "running":
                self._print_line(progress)
        if len(self._trials) > 1:
            err.print(self._totals(), soft_wrap=True)

    def table(self) -> RenderableType:
        """As many trials as the screen holds, the running ones first."""
        trials = list(self._trials.values())
        room = max(1, err.height - 4 - len(self._exploits))
        shown = sorted(trials, key=_priority)[:room] if len(trials) > room else trials
        name_width = min(max(len("trial"), *(len(one.record.id) for one in trials)), max(8, err.width - 60))
        table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
        columns = {"trial": name_width, "budget": min(40, max(9, err.width - name_width - 44)), "steps": 11}
        for head, width in (columns | {self._score_name: 7, "trend": 8, "steps/s": 7, "left": 5}).items():
            justify = "left" if head in ("trial", "budget", "trend") else "right"
            table.add_column(head, width=width, justify=justify, no_wrap=True)  # type: ignore[arg-type]
        for one in shown:
            ledger, left = one.ledger, one.seconds_left
            table.add_row(
                Text(_tail(one.record.id, name_width)),
                _bar(one, columns["budget"]),
                _whole(ledger.count("env_steps")),
                score_as_text(ledger.score) if ledger.score is not None else "",
                _spark(one.trend),
                _whole(one.steps_per_second),
                "" if left is None else _duration(left),
            )
        lines = [self._totals()] * (len(trials) > 1) + list(self._exploits)
        return Group(table, *(Text(line, style="dim", no_wrap=True, overflow="ellipsis") for line in lines))

    def _totals(self) -> str:
        states = Counter(one.ledger.status for one in self._trials.values())
        words = {"pending": "waiting", "interrupted": "stopped"}
        parts = ", ".join(f"{states[state]} {words.get(state, state)}" for state in _ORDER if states[state])  # type: ignore[index]
        steps = sum(one.ledger.counts.env_steps for one in self._trials.values())
        spent = f"{counted(steps, 'step')} in " * bool(steps)
        return f"{len(self._trials)} trials: {parts}; {spent}{_duration(time.monotonic() - self._began)}"

    def _print_line(self, one: TrialProgress) -> None:
        ledger, steps = one.ledger, one.ledger.count("env_steps")
        parts = [
            ledger.status
            if ledger.status != "running"
            else one.fraction is not None and f"{one.fraction:.0%}",
            counted(ledger.counts.iterations, "iteration") if steps is None else counted(steps, "step"),
            ledger.score is not None and f"{self._score_name} {score_as_text(ledger.score)}",
            one.steps_per_second is not None and f"{_whole(one.steps_per_second)} steps/s",
            one.seconds_left is not None and f"{_duration(one.seconds_left)} left",
        ]
        err.print(f"{one.record.id}: {', '.join(part for part in parts if part)}", soft_wrap=True)


def _priority(one: TrialProgress) -> tuple[int, int]:
    """Of those that have finished, the latest."""
    status = one.ledger.status
    return _ORDER.index(status), -one.record.index if status == "finished" else one.record.index


def _bar(one: TrialProgress, width: int) -> Text:
    status, fraction = one.ledger.status, one.fraction
    if status in ("pending", "failed") or one.ledger.stopped_by == "asha" or fraction is None:
        word = (
            "stopped early"
            if one.ledger.stopped_by == "asha"
            else "waiting"
            if status == "pending"
            else status
        )
        return Text(word, style=_STYLES[status])
    full, empty = "━─" if err.encoding.startswith("utf") else "#-"
    done = int(fraction * (width - 5))
    rest = (empty * (width - 5 - done), "dim")
    return Text.assemble((full * done, _STYLES[status]), rest, f" {int(fraction * 100):3d}%")


def _spark(values: Sequence[float]) -> str:
    marks = "▁▂▃▄▅▆▇█" if err.encoding.startswith("utf") else "__..--^^"
    low, high = min(values, default=0), max(values, default=0)
    return "".join(marks[int((value - low) / (high - low or 1) * 7)] for value in values)


def _tail(name: str, width: int) -> str:
    """The ids of a run differ at their ends."""
    return name if len(name) <= width else ".." + name[2 - width :]


def _whole(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


def _duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.0f}s"
