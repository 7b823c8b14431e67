"""A plan as tables for `explain-stop`, and in a few lines for `train`."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from rlrun.budget.plan import Plan, TrialPlan
from rlrun.budget.rows import plan_rows
from rlrun.budget.span import total
from rlrun.budget.spelling import counted, params_as_text
from rlrun.cli.output import err, out, plain_table

_FULL_TABLES = 3
"""With more different plans than this, one is shown in full and all get a line each."""
_LISTED = 12


def print_plan(plan: Plan) -> None:
    for members in _by_experiment(plan):
        groups = _identical_plans(members)
        if len(members) > 1:
            out.print(Text(f"{members[0].trial.experiment}: {len(members):,} trials", style="bold"))
            _print_trials(groups)
        for group in groups if len(groups) <= _FULL_TABLES else groups[:1]:
            _print_arithmetic(plan, group, alone=len(members) == 1)
    out.print(Text(f"Total: {_totals(plan.trials)}.", style="bold"))


def print_summary(plan: Plan) -> None:
    """One line for each experiment, on standard error. The plan's notices are left to the caller."""
    for members in _by_experiment(plan):
        runs = ", ".join(dict.fromkeys(_what_runs(member) for member in members))
        text = Text.assemble(
            (f"{members[0].trial.experiment}: ", "bold"), f"{runs}. Plan: {_totals(members)}."
        )
        err.print(text, soft_wrap=True)


def _by_experiment(plan: Plan) -> Iterator[list[TrialPlan]]:
    experiments: dict[str, list[TrialPlan]] = {}
    for planned in plan.trials:
        experiments.setdefault(planned.trial.experiment, []).append(planned)
    yield from experiments.values()


def _identical_plans(members: Sequence[TrialPlan]) -> list[list[TrialPlan]]:
    groups: dict[int, list[TrialPlan]] = {}
    for planned in members:
        groups.setdefault(id(planned.forecast), []).append(planned)
    return list(groups.values())


def _what_runs(planned: TrialPlan) -> str:
    return planned.trial.run + (f" on {planned.trial.env}" if planned.trial.env else "")


def _totals(members: Sequence[TrialPlan]) -> str:
    forecasts = [member.forecast for member in members]
    parts = [counted(len(members), "trial"), counted(total(one.env_steps for one in forecasts), "env step")]
    for noun, span in (
        ("episode", total(one.episodes for one in forecasts)),
        ("trained sample", total(one.trained_samples for one in forecasts if one.trained_samples)),
    ):
        if span.likely:
            parts.append(counted(span, noun))
    if (evaluation := total(one.evaluation_env_steps for one in forecasts)).high != 0:
        parts.append(counted(evaluation, "evaluation step"))
    if (updates := total(one.gradient_updates for one in forecasts)).low or updates.high is not None:
        parts.append(counted(updates, "gradient update"))
    targets = any(not stop.is_limit for one in forecasts for stop in one.stops)
    return ", ".join(parts) + ", unless a target is reached first" * targets


def _print_trials(groups: list[list[TrialPlan]]) -> None:
    """A line for each trial if there are few, else one for each group with the same plan."""
    if sum(map(len, groups)) <= _LISTED:
        groups = [[planned] for group in groups for planned in group]
    table = plain_table(("trial", "settings", "env steps", "updates"), words=(0, 1))
    for group in groups[:_LISTED]:
        first = group[0]
        more = f" and {len(group) - 1:,} more" if len(group) > 1 else ""
        counts = first.forecast.env_steps, first.forecast.gradient_updates
        table.add_row(first.trial.id + more, _settings(group), *map(str, counts))
    out.print(table)
    if len(groups) > _LISTED:
        out.print(f"... and {counted(sum(map(len, groups[_LISTED:])), 'more trial')}; --json lists them all.")
    out.print()


def _settings(group: Sequence[TrialPlan]) -> str:
    """The settings that these trials share, and how many values each of the others takes."""
    parts = []
    for key, value in {**group[0].trial.params, "seed": group[0].trial.seed}.items():
        values = {repr(one.trial.seed if key == "seed" else one.trial.params.get(key)) for one in group}
        if len(values) > 1:
            parts.append(f"{key}: {len(values):,} values")
        elif value is not None or key != "seed":
            parts.append(params_as_text({key: value}))
    return ", ".join(parts)


def _print_arithmetic(plan: Plan, group: Sequence[TrialPlan], *, alone: bool) -> None:
    first = group[0]
    name = first.trial.experiment if alone else first.trial.id
    if len(group) > 1:
        name = f"Each of {len(group):,} trials from {name}"
    out.print(Text.assemble((f"{name}: ", "bold"), _what_runs(first)))
    table = plain_table(("", "count", "how"), words=(0, 2))
    table.columns[0].style = "bold"
    for row in plan_rows(first, plan.machine):
        table.add_row(*row)
    out.print(table)
    out.print()
