"""Results by evaluation case."""

from statistics import fmean

from rlrun.report.curves import is_number
from rlrun.report.summary import Group
from rlrun.runs.reading import TrialRecord


def returns_by_case(group: Group) -> dict[str, float]:
    """Each case's return in the latest evaluation during training, as a mean over seeds, worst first."""
    by_case: dict[str, list[float]] = {}
    for repeat in group.repeats:
        if repeat.trial.ledger.status != "failed":
            for case, returns in _latest(repeat.trial).items():
                by_case.setdefault(case, []).append(fmean(returns))
    return dict(sorted(((case, fmean(means)) for case, means in by_case.items()), key=lambda item: item[1]))


def _latest(trial: TrialRecord) -> dict[str, list[float]]:
    iteration, latest = None, dict[str, list[float]]()
    for row in trial.evaluations():
        if row.get("case") is None:
            return {}
        if row["iteration"] != iteration:
            iteration, latest = row["iteration"], {}
        if is_number(row["return"]):
            latest.setdefault(str(row["case"]), []).append(row["return"])
    return latest
