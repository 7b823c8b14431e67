"""Judges the results against the targets, and writes them as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.speed.contenders import Sample
from benchmarks.speed.results import Results
from benchmarks.speed.targets import TARGETS, Target
from benchmarks.speed.workloads import RLLIB

FAILED, UNEQUAL = "failed", "unequal work"
TOLERANCE = 0.02
STOCK_TOLERANCE = 0.1
"""Stock RLlib pads a batch with a row for each piece of an episode, and samples past the batch size."""


def differences(ours: Sample, theirs: Sample, figure: str, *, stock: bool) -> list[str]:
    """The counts by which two contenders did not do the same work."""
    amounts = ("updates_per_step",) if figure == "steady" else ("env_steps", "updates")
    found = []
    for count in (*amounts, "minibatch", "parameters"):
        if count in ours or count in theirs:
            tolerance = STOCK_TOLERANCE if stock and count != "parameters" else TOLERANCE
            first, second = ours.get(count, 0), theirs.get(count, 0)
            if not first or abs(second / first - 1) > tolerance:
                found.append(f"{count} {first:.6g} and {second:.6g}")
    return found


def target_rows(results: Results, names: Sequence[str]) -> list[list[str]]:
    return [_target_row(target, results) for target in TARGETS if target.workload in names]


def _target_row(target: Target, results: Results) -> list[str]:
    name, labels = target.workload, (target.of, *target.against)
    figure = target.figure or results.workloads[name].figure
    samples = {label: results.samples(name, label) for label in labels}
    sign = "≥" if target.ratio == "speed" else "≤"
    bound = "" if target.bound is None else f"{sign} {_ratio(target, target.bound)}"
    ours = _figure(samples[target.of], figure)
    if any(results.has_failed(name, label) for label in labels):
        return [target.title, ours, ", ".join(target.against), "", bound, FAILED]
    if not all(samples.values()):
        return [target.title, ours, ", ".join(target.against), "", bound, "not measured"]
    their_figure = "seconds" if target.ratio == "part" else figure
    costs = {label: median(sample[their_figure] for sample in samples[label]) for label in target.against}
    rival = min(costs, key=costs.__getitem__)
    ratio = target.ratio_of(median(sample[figure] for sample in samples[target.of]), costs[rival])
    unequal = [
        difference
        for label in target.against
        for pair in zip(samples[target.of], samples[label], strict=False)
        for difference in differences(*pair, figure, stock=label == RLLIB)
    ]
    for label in labels:
        has_scheduler = "scheduler" in results.workloads[name].entries[label].job.get("experiment", {})
        if has_scheduler and not all(sample["exploits"] for sample in samples[label]):
            unequal.append(f"{label} made no exploit")
    verdict = "" if target.bound is None else "met" if target.is_met(ratio) else "missed"
    verdict = f"{UNEQUAL}: {unequal[0]}" if unequal else verdict
    theirs = f"{rival}: {_figure(samples[rival], their_figure)}"
    return [target.title, ours, theirs, _ratio(target, ratio), bound, verdict]


def _detail_rows(results: Results, names: Sequence[str]) -> Iterator[list[str]]:
    counts = ("env_steps", "updates", "minibatch", "parameters", "exploits")
    for name in names:
        workload = results.workloads[name]
        for label in workload.entries:
            if samples := results.samples(name, label):
                last = samples[-1]
                yield [
                    name,
                    label + "".join(f", {key}={value}" for key, value in last["variant"].items()),
                    str(len(samples)),
                    _figure(samples, workload.figure),
                    f"{median(sample['peak_bytes'] for sample in samples) / 1e6:,.0f}",
                    *(f"{last[count]:,.0f}" if last.get(count) else "" for count in counts),
                ]


def as_markdown(results: Results, names: Sequence[str]) -> str:
    targets = _table("workload|rlrun|compared with|ratio|target|result", target_rows(results, names))
    heads = "workload|contender|runs|median (range)|peak MB|env steps|updates|minibatch|weights|exploits"
    return f"{targets}\n\n{_table(heads, list(_detail_rows(results, names)))}"


def _table(heads: str, rows: list[list[str]]) -> str:
    names = heads.split("|")
    return "\n".join(f"| {' | '.join(row)} |" for row in (names, ["---"] * len(names), *rows))


def _ratio(target: Target, value: float) -> str:
    return f"{value:.1%}" if target.ratio in ("share", "part") else f"{value:.2f}x the {target.ratio}"


def _figure(samples: list[Sample], figure: str) -> str:
    if not samples:
        return ""
    is_rate = figure == "steady"
    values = [1 / sample[figure] if is_rate else sample[figure] for sample in samples]
    style, unit = (",.0f", "steps/s") if is_rate else (".2f", "s")
    spread = f" ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else ""
    return f"{median(values):{style}} {unit}{spread}"
