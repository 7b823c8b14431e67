"""Evaluations and comparisons as text."""

import math
from collections.abc import Mapping

from rich.text import Text

from rlrun.budget.spelling import counted, params_as_text
from rlrun.cli.output import out, plain_table
from rlrun.evaluation.comparison import Comparison
from rlrun.evaluation.results import Evaluation, Group

_MOST_CASES = 30
_MOST_LISTED = 12


def print_evaluation(evaluation: Evaluation) -> None:
    groups, checkpoints = evaluation.groups, evaluation.checkpoints
    if len(groups) > 1:
        _print_groups(evaluation)
    elif groups[0].cases:
        _print_cases(groups[0])
    lines = {"Checkpoint": str(checkpoints[0].path)} if len(checkpoints) == 1 else {}
    lines |= _played(evaluation)
    if len(groups) == 1 and groups[0].return_mean is not None:
        lines |= _summary(groups[0])
    if evaluation.request.record:
        lines["Recorded"] = str(evaluation.request.record)
    if evaluation.request.video:
        lines["Videos"] = str(evaluation.request.video)
    _print_lines(lines)


def print_comparison(comparison: Comparison) -> None:
    lines = _played(comparison.evaluation)
    if comparison.difference_mean is not None:
        for name, group in (("A", comparison.a), ("B", comparison.b)):
            first, seeds = group.checkpoints[0], len(group.checkpoints)
            what = first.path if seeds == 1 else f"{seeds} seeds in {first.path.parent.parent}"
            success = "" if group.success_rate is None else f", success {group.success_rate:.1%}"
            lines[name] = f"return {_number(group.return_mean)}{success}  {what}"
        interval = comparison.difference_ci95
        lines["A - B"] = _number(comparison.difference_mean) + _over(interval, comparison.interval_over)
        lines["Episodes"] = (
            f"A wins {comparison.wins:,}, ties {comparison.ties:,}, loses {comparison.losses:,}"
        )
        if interval and not comparison.evaluation.partial:
            better = "A" if interval[0] > 0 else "B" if interval[1] < 0 else None
            lines["Verdict"] = (
                f"{better} is better" if better else "the interval includes 0: no clear difference"
            )
    _print_lines(lines)


def _played(evaluation: Evaluation) -> dict[str, str]:
    request, episodes, checkpoints = evaluation.request, evaluation.episodes, len(evaluation.checkpoints)
    asked = request.episodes and request.episodes * checkpoints
    count = counted(len(episodes), "episode")
    if asked and len(episodes) < asked:
        count = f"ONLY {len(episodes):,} of {counted(asked, 'episode')}"
    elif checkpoints > 1 and request.episodes:
        count = f"{checkpoints} checkpoints x {counted(request.episodes, 'episode')}"
    parts = [
        count,
        request.cases and counted(len(request.cases), "case"),
        "exploring" if request.explore else "greedy",
        f"seed {request.seed}",
        counted(evaluation.env_steps, "step"),
        evaluation.discarded_env_steps and f"{evaluation.discarded_env_steps:,} more discarded",
    ]
    lines = {"Played": f"{', '.join(part for part in parts if part)}, in {evaluation.seconds:.1f} s"}
    if evaluation.partial:
        lines["PARTIAL"] = "Interrupted. Short episodes finish first, so these figures may be biased."
    if capped := sum(episode.ended_by == "step_cap" for episode in episodes):
        lines["Cut"] = f"{counted(capped, 'episode')} at --max-episode-steps {request.max_episode_steps}"
    return lines


def _summary(group: Group) -> dict[str, str]:
    returns = [episode.return_ for episode in group.episodes]
    lines = {"Return": _number(group.return_mean) + _over(group.return_ci95, group.interval_over)}
    if group.return_std is not None:
        lines["Spread"] = (
            f"standard deviation {_number(group.return_std)} over {group.interval_over}; "
            f"episodes from {_number(min(returns))} to {_number(max(returns))}"
        )
    if group.interval_over == "seeds":
        lines["Trials"] = _listed({one.trial: one.return_mean for one in group.checkpoints})
    lines["Length"] = f"{_number(group.length_mean)} steps"
    if group.success_rate is not None:
        lines["Success"] = f"{group.success_rate:.1%}"
    if group.agent_return_mean:
        lines |= {"Agents": _listed(group.agent_return_mean), "Policies": _listed(group.policy_return_mean)}
    if len(group.cases) > 1:
        lines["Worst"] = _listed({case.name: case.return_mean for case in group.worst_cases()})
    return lines


def _print_groups(evaluation: Evaluation) -> None:
    groups = evaluation.groups
    several = len({group.experiment for group in groups}) > 1
    rows = [
        {
            "settings": " ".join(filter(None, [group.experiment * several, params_as_text(group.params)])),
            "seeds": str(len(group.checkpoints)),
            "return": _number(group.return_mean),
            "95% interval": _range(group.return_ci95),
            "over": group.interval_over,
            "success": "" if group.success_rate is None else f"{group.success_rate:.1%}",
            "policies": _listed(group.policy_return_mean),
            "worst case": _listed({case.name: case.return_mean for case in group.worst_cases(1)}),
        }
        for group in groups
    ]
    _print_table(rows, words=("settings", "over", "policies", "worst case"))


def _print_cases(group: Group) -> None:
    cases = group.cases if len(group.cases) <= _MOST_CASES else group.worst_cases(_MOST_CASES)
    head = "case" if cases is group.cases else f"worst {len(cases)} cases"
    repeated = any(case.episodes > 1 for case in cases)
    rows = [
        {
            head: case.name,
            "episodes": str(case.episodes) * repeated,
            "return": _number(case.return_mean),
            "length": _number(case.length_mean),
            "success": "" if case.success_rate is None else f"{case.success_rate:.0%}",
        }
        for case in cases
    ]
    _print_table(rows, words=(head,))


def _print_table(rows: list[dict[str, str]], *, words: tuple[str, ...]) -> None:
    """Leaves out empty columns."""
    heads = [head for head in rows[0] if any(row[head] for row in rows)]
    table = plain_table(heads, words=[place for place, head in enumerate(heads) if head in words])
    for row in rows:
        table.add_row(*(Text(row[head]) for head in heads))
    out.print(table)
    out.print()


def _print_lines(lines: Mapping[str, str]) -> None:
    for head, text in lines.items():
        style = "bold yellow" if head in ("PARTIAL", "Cut") else "bold"
        out.print(Text.assemble((f"{head:<12}", style), text), soft_wrap=True)


def _listed(values: Mapping[str, float | None]) -> str:
    shown = [f"{name} {_number(value)}" for name, value in list(values.items())[:_MOST_LISTED]]
    return ", ".join(shown) + f" and {len(values) - len(shown)} more" * (len(values) > len(shown))


def _over(interval: tuple[float, float] | None, over: str) -> str:
    if interval is None:
        return f"  (no interval from one {over.removesuffix('s')})"
    return f"  (95% interval {_range(interval)}, over {over})"


def _range(interval: tuple[float, float] | None) -> str:
    return "-" if interval is None else " to ".join(map(_number, interval))


def _number(value: float | None) -> str:
    """Four significant digits, or all of those before the point."""
    if value is None or not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
