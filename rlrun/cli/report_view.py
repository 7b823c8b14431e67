"""A report in the terminal."""

import plotille
from rich.text import Text

from rlrun.budget.spelling import counted
from rlrun.cli.output import out, plain_table
from rlrun.report.curves import band_of
from rlrun.report.ledger import Rows, step_rows, time_rows
from rlrun.report.summary import Ranking, Report, interval_as_text, score_as_text

_ROWS = 12
_COLOURS = ("cyan", "yellow", "green", "magenta")
_PLOT_HEIGHT = 10


def print_report(report: Report, *, every_row: bool) -> None:
    most = None if every_row else _ROWS
    for name, run in report.runs.items():
        steps = "" if run.total_env_steps is None else f", {counted(run.total_env_steps, 'env step')}"
        out.print(
            Text.assemble((name, "bold"), f": {run.status}, {counted(len(run.trials), 'trial')}{steps}")
        )
    for ranking in report.rankings:
        _print_table(ranking.title, _ranking_rows(ranking), words=(1, 5), most=most)
        _print_curves(ranking)
    out.print(Text(f"\n{report.note}", style="dim"))
    _print_table("Ledger, in env steps", step_rows(report), words=(0, 1, 2), most=most)
    _print_table("Where the time went, in seconds", time_rows(report), words=(0,), most=most)


def _ranking_rows(ranking: Ranking) -> Rows:
    rows = [["#", "group", "seeds", "IQM", "95% interval", "status"]]
    for rank, group in enumerate(ranking.groups, 1):
        figures = str(len(group.scores)), score_as_text(group.iqm), interval_as_text(group.ci95)
        rows.append([str(rank) if group.scores else "-", group.name, *figures, group.status])
    return rows


def _print_table(title: str, rows: Rows, *, words: tuple[int, ...], most: int | None) -> None:
    """A long table keeps its first rows and its last, which is the total or the worst."""
    heads, *body = rows
    table = plain_table(heads, words=words)
    hidden = 0 if most is None else max(0, len(body) - most - 1)
    for row in [*body[:most], ["..."], body[-1]] if hidden else body:
        table.add_row(*row)
    out.print(Text(f"\n{title}", style="bold"))
    out.print(table)
    if hidden:
        out.print(Text(f"{counted(hidden, 'more row')} with --all", style="dim"))


def _print_curves(ranking: Ranking) -> None:
    """The best few groups; without colours to tell them apart, the best alone."""
    count = len(_COLOURS) if out.is_terminal and not out.no_color else 1
    groups = [group for group in ranking.groups[:count] if group.curves]
    if not groups:
        return
    unit = groups[0].curves[0][1].unit
    groups = [group for group in groups if group.curves[0][1].unit == unit]
    bands = [band_of([curve for _, curve in group.curves], unit) for group in groups]
    drawn = [
        (group, band, shade)
        for group, band, shade in zip(groups, bands, _COLOURS, strict=False)
        if len(band.x)
    ]
    if not drawn:
        return
    end = max(band.x[-1] for _, band, _ in drawn) or 1
    low = min(band.middle.min() for _, band, _ in drawn)
    high = max(band.middle.max() for _, band, _ in drawn)
    labels = {0: score_as_text(high), _PLOT_HEIGHT - 1: score_as_text(low)}
    margin = max(map(len, labels.values()))
    width = max(20, min(out.width, 100) - margin - 3)
    # The canvas leaves out its own upper edges.
    canvas = plotille.Canvas(width, _PLOT_HEIGHT, xmax=1 + 0.5 / width, ymax=1 + 0.25 / _PLOT_HEIGHT)
    for _, band, shade in reversed(drawn):
        points = list(zip(band.x / end, (band.middle - low) / ((high - low) or 1), strict=True))
        for start, stop in zip([points[0], *points], points, strict=False):
            canvas.line(*start, *stop, color=shade)
    out.print()
    for index, line in enumerate(canvas.plot().splitlines()):
        out.print(
            Text(f"{labels.get(index, ''):>{margin}} │") + Text.from_ansi(line.replace("\u2800", " ")),
            soft_wrap=True,
        )
    out.print(
        f"{'':{margin}} └{'─' * width}\n{'':{margin}}  0{f'{end:,.0f} {unit}':>{width - 1}}", soft_wrap=True
    )
    for group, _, shade in drawn:
        out.print(Text.assemble(f"{'':{margin}}  ", ("⠒⠒ ", shade), group.name))
