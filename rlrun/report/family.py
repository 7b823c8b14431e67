"""A PBT population's family tree and the schedules of its mutated settings, as figures."""

from collections.abc import Sequence
from typing import Any

from rlrun.budget.spelling import params_as_text, value_as_text
from rlrun.report.curves import is_number
from rlrun.report.figures import Figure, colour, figure, label, line
from rlrun.report.groups import Repeat
from rlrun.runs.reading import Exploit, TrialRecord

_WINNER = "#111111"


def population_figures(population: Repeat) -> tuple[Figure, list[Figure]]:
    run, members = population.run, population.members
    key = str(run.experiments[population.trial.experiment].time_attr)
    names = {member.id for member in members}
    exploits = [exploit for exploit in run.exploits if exploit.trial in names]
    own = {member.id: [exploit for exploit in exploits if exploit.trial == member.id] for member in members}
    ends = {member.id: _end(member, key, own[member.id]) for member in members}
    lineage = run.lineage(population.trial)
    root = next(
        member for member in members if member.id == (lineage[0].donor if lineage else population.trial.id)
    )
    schedules = []
    for setting in dict.fromkeys(name for exploit in exploits for name in exploit.params):
        steps = [_schedule(member, own[member.id], setting, ends[member.id]) for member in members]
        steps.append(_schedule(root, lineage, setting, ends[population.trial.id]))
        styles = [(colour(index), 1.2, member.id) for index, member in enumerate(members)]
        traces = [
            line(x, y, shade, width=width, name=name, line={"shape": "hv"})
            for (x, y), (shade, width, name) in zip(
                steps, [*styles, (_WINNER, 3, "the winner's line")], strict=True
            )
        ]
        axis = {"type": _scale([value for _, y in steps for value in y]), "tickformat": "~g", "nticks": 6}
        schedules.append(figure(traces, x=key, y=setting, yaxis=axis, height=260))
    return _tree(population, exploits, lineage, ends, key), schedules


def _tree(
    population: Repeat,
    exploits: Sequence[Exploit],
    lineage: Sequence[Exploit],
    ends: dict[str, float],
    key: str,
) -> Figure:
    """A lane for each member, in the colour of the member that its weights go back to."""
    lanes = {member.id: lane for lane, member in enumerate(population.members)}
    ancestors, since = dict(lanes), dict.fromkeys(lanes, 0.0)
    paths: list[list[tuple[float | None, float | None]]] = [[] for _ in lanes]
    for exploit in exploits:
        lane, donor = lanes[exploit.trial], lanes[exploit.donor]
        paths[ancestors[exploit.trial]] += [(since[exploit.trial], lane), (exploit.at, lane), (None, None)]
        paths[ancestors[exploit.donor]] += [(exploit.at, donor), (exploit.at, lane), (None, None)]
        ancestors[exploit.trial], since[exploit.trial] = ancestors[exploit.donor], exploit.at
    for name, lane in lanes.items():
        paths[ancestors[name]] += [(since[name], lane), (ends[name], lane), (None, None)]
    winner = population.trial.id
    descent = [(0.0, lanes[lineage[0].donor if lineage else winner])]
    descent += [*((exploit.at, lanes[exploit.trial]) for exploit in lineage), (ends[winner], lanes[winner])]
    x, y = zip(*descent, strict=True)
    traces = [line(x, y, _WINNER, width=10, name=None, opacity=0.18, line={"shape": "hv"})]
    for lane, path in enumerate(paths):
        traces.append(
            line([at for at, _ in path], [to for _, to in path], colour(lane), width=2.5, name=None)
        )
    traces.append(
        {
            "type": "scatter",
            "mode": "markers",
            "x": [exploit.at for exploit in exploits],
            "y": [lanes[exploit.trial] for exploit in exploits],
            "text": [
                label(f"{one.trial} took from {one.donor}: {params_as_text(one.params)}") for one in exploits
            ],
            "hoverinfo": "text",
            "marker": {"size": 8, "color": _WINNER},
        }
    )
    axis = {"tickvals": list(lanes.values()), "ticktext": list(map(label, lanes)), "autorange": "reversed"}
    return figure(traces, x=key, y="", yaxis={**axis, "showgrid": False}, height=110 + 30 * len(lanes))


def _end(member: TrialRecord, key: str, exploits: Sequence[Exploit]) -> float:
    reached = [row[key] for row in member.metrics(at_most=2) if is_number(row.get(key))]
    return max([*reached, *(exploit.at for exploit in exploits)], default=0)


def _schedule(
    first: TrialRecord, exploits: Sequence[Exploit], setting: str, end: float
) -> tuple[list[float], list[Any]]:
    values = [first.params.get(setting), *(exploit.params.get(setting) for exploit in exploits)]
    values = [value if value is None or is_number(value) else label(value_as_text(value)) for value in values]
    return [0, *(exploit.at for exploit in exploits), end], [*values, values[-1]]


def _scale(values: Sequence[Any]) -> str:
    known = [value for value in values if value is not None]
    if not all(map(is_number, known)):
        return "category"
    return "log" if known and min(known) > 0 and max(known) > 10 * min(known) else "linear"
