"""Findings about trials, folded into one notice for all the trials that share one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rlrun.experiment.trial import Trial
from rlrun.notices import Level, Notice, Place


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    setting: str
    """The dotted name of the setting that it is about."""
    describe: Callable[[], str]
    """Called only for the finding that is shown: finding cures takes time."""


def as_notices(findings: Iterable[tuple[Trial, Finding]], *, trials: int, in_sweep: bool) -> list[Notice]:
    """`trials` is the size of their experiment, and `in_sweep` says that the file has other experiments."""
    groups: dict[tuple[str, str, str], list[tuple[Trial, Finding]]] = {}
    for trial, finding in findings:
        groups.setdefault((finding.level, finding.code, finding.setting), []).append((trial, finding))
    notices = []
    for group in groups.values():
        trial, finding = group[0]
        lines = [finding.describe()]
        whose = f" of {trial.experiment}" if in_sweep else ""
        if any(other is not finding for _, other in group):
            lines.append(f"{len(group):,} trials{whose} get this; it is shown for {trial.id}.")
        elif len(group) < trials:
            lines.append(
                f"This holds for {len(group):,} of the {trials:,} trials{whose}, first for {trial.id}."
            )
        elif in_sweep:
            lines.append(f"This holds for the experiment {trial.experiment}.")
        place = trial.places.get(finding.setting, Place(key=finding.setting))
        notices.append(Notice(level=finding.level, code=finding.code, message="\n".join(lines), place=place))
    return notices
