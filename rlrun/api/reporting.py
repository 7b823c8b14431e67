"""Reports on run folders, finished or still going."""

from collections.abc import Iterable
from pathlib import Path

from rlrun.notices import UserError
from rlrun.report.summary import Report, make_report
from rlrun.runs.reading import read_runs


def report(*runs: str | Path, metric: str | None = None, mode: str | None = None) -> Report:
    """Ranks the runs' trials by each experiment's own metric, or by this result key and `max` or `min`."""
    if not runs:
        raise UserError("Name at least one run folder.")
    if mode not in (None, "max", "min"):
        raise UserError(f"The mode is max or min, not {mode}.")
    return make_report(read_runs(_each_once(runs)), metric=metric, mode=mode)


def write_html(report: Report, file: str | Path) -> None:
    """One page that needs no network."""
    from rlrun.report.page import render_page

    page = render_page(report)
    try:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"{file} cannot be written: {error.strerror}.") from None


def _each_once(runs: Iterable[str | Path]) -> list[Path]:
    paths = [Path(run).expanduser() for run in runs]
    return list({path.resolve(): path for path in paths}.values())
