"""Plotly figures, as plain data."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from rlrun.report.curves import TIME, band_of
from rlrun.report.summary import Group, Ranking

Figure = dict[str, Any]

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#555555")
_SINGLE_LINES = 12
"""A group with more trials than this shows only its band."""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def label(text: str) -> str:
    """Plotly reads a few HTML tags and its own `%{...}` in every text."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def figure(traces: Sequence[dict[str, Any]], *, x: str, y: str, **layout: Any) -> Figure:
    axes: Figure = {"xaxis": {"title": {"text": label(x)}}, "yaxis": {"title": {"text": label(y)}}}
    for name in axes:
        axes[name] |= {"automargin": True, "zeroline": False, **layout.pop(name, {})}
    frame = {"margin": {"l": 55, "r": 10, "t": 25, "b": 45}, "height": 340, "showlegend": False}
    return {"data": list(traces), "layout": {**frame, "hovermode": "closest", **axes, **layout}}


def line(
    x: Iterable[Any], y: Iterable[Any], shade: str, *, width: float, name: str | None, **more: Any
) -> Figure:
    """`name` is shown under the pointer."""
    hover = (
        {"hovertemplate": f"{label(name)}<br>%{{x}}: %{{y}}<extra></extra>"}
        if name
        else {"hoverinfo": "skip"}
    )
    style = {"color": shade, "width": width, **more.pop("line", {})}
    return {
        "type": "scatter",
        "mode": "lines",
        "x": _short(x),
        "y": _short(y),
        "line": style,
        **hover,
        **more,
    }


def curve_figures(ranking: Ranking) -> list[Figure]:
    """One for each unit of progress, and one against time. A trace's `meta` is its group's place."""
    drawn = [(index, group) for index, group in enumerate(ranking.groups) if group.curves]
    axes = dict.fromkeys(group.curves[0][1].unit for _, group in drawn)
    return [
        figure(
            [
                {**trace, "meta": index, "visible": index < len(COLOURS)}
                for index, group in drawn
                if axis in group.curves[0][1].axes
                for trace in _group_traces(group, axis, colour(index))
            ],
            x=axis,
            y=ranking.metric,
        )
        for axis in ([*axes, TIME] if axes else ())
    ]


def _group_traces(group: Group, axis: str, shade: str) -> list[Figure]:
    band, traces = band_of([curve for _, curve in group.curves], axis), []
    if band.interval is not None:
        low, high = band.interval
        outline = [*band.x, *band.x[::-1]], [*high, *low[::-1]]
        traces.append(line(*outline, shade, width=0, name=None, fill="toself", fillcolor=f"{shade}2e"))
    if 1 < len(group.trials) <= _SINGLE_LINES:
        singles = group.curves_of(group.trials) if group.source.is_population else group.curves
        traces += [
            line(curve.axes[axis], curve.values, shade, width=1, name=trial.id, opacity=0.3)
            for trial, curve in singles
            if axis in curve.axes
        ]
    mode = "lines" if len(band.x) > 1 else "markers"
    return [*traces, line(band.x, band.middle, shade, width=2.5, name=group.name, mode=mode)]


def _short(values: Iterable[Any]) -> list[Any]:
    """Seven digits are more than a picture shows, and make the page far smaller."""
    return [float(f"{value:.7g}") if isinstance(value, float) else value for value in values]
