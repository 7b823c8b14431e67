"""The report as one HTML page that needs no network."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from rlrun.budget.spelling import value_as_text
from rlrun.report.cases import returns_by_case
from rlrun.report.family import population_figures
from rlrun.report.figures import COLOURS, colour, curve_figures
from rlrun.report.ledger import step_rows, time_rows
from rlrun.report.summary import Ranking, Report, interval_as_text, score_as_text


def render_page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("rlrun.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        colour=colour, interval=interval_as_text, score=score_as_text, value=value_as_text
    )
    return environment.get_template("page.html").render(
        report=report,
        drawn_at_first=len(COLOURS),
        rankings=[(ranking, curve_figures(ranking), _cases(ranking)) for ranking in report.rankings],
        differences=report.differences(),
        populations=[
            (repeat, *population_figures(repeat))
            for group in report.groups
            if group.source.is_population
            for repeat in group.repeats
        ],
        step_rows=step_rows(report),
        time_rows=time_rows(report),
        plotly=get_plotlyjs(),
    )


def _cases(ranking: Ranking) -> dict[str, Any] | None:
    """A table with a column for each group, and the cases in the best group's order, worst first."""
    columns = [(index, group, returns_by_case(group)) for index, group in enumerate(ranking.groups)]
    columns = [column for column in columns if column[2]]
    returns = [value for _, _, by_case in columns for value in by_case.values()]
    if not returns:
        return None
    low = min(0, *returns)
    names = dict.fromkeys(case for _, _, by_case in columns for case in by_case)
    return {"names": names, "columns": columns, "low": low, "width": (max(returns) - low) or 1}
