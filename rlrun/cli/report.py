"""`rlrun report`."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import options
from rlrun.cli.output import err, print_json


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, finished or still going.")
    ],
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write one page that needs no network.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="Write a row for each trial.")
    ] = None,
    metrics_csv: Annotated[
        Path | None, typer.Option("--metrics-csv", metavar="FILE", help="Write a row for each iteration.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option("--metric", metavar="KEY", help="Rank and draw this result key instead.")
    ] = None,
    mode: Annotated[
        str | None, typer.Option("--mode", metavar="max|min", help="Which end of the metric is better.")
    ] = None,
    every_row: Annotated[bool, typer.Option("--all", help="Print long tables in full.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the ranking, learning curves and ledger of runs.

    \b
    Example:
      rlrun report runs/first runs/second --html report.html
    """
    from rlrun.api import reporting
    from rlrun.report.document import metric_rows, report_as_data, trial_rows
    from rlrun.spreadsheets import write_csv

    found = reporting.report(*runs, metric=metric, mode=mode)
    if html:
        reporting.write_html(found, html)
    for file, rows in ((csv, trial_rows), (metrics_csv, metric_rows)):
        if file:
            write_csv(file, rows(found))
    if as_json:
        print_json(report_as_data(found))
    else:
        from rlrun.cli.report_view import print_report

        print_report(found, every_row=every_row)
    for file in filter(None, (html, csv, metrics_csv)):
        err.print(f"Wrote {file}", soft_wrap=True)
