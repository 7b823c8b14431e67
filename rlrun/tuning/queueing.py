"""Which trials of a run are still to do, in which groups they start, and who paces them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlrun.budget.plan import Plan, TrialPlan
from rlrun.experiment.records import Experiment
from rlrun.runs import layout
from rlrun.runs.files import read_rows
from rlrun.runs.reading import Run
from rlrun.tuning.halving import Halving
from rlrun.tuning.pacing import Pacer, Replay
from rlrun.tuning.population import Population


@dataclass(frozen=True, kw_only=True)
class Group:
    """Trials that start together: a PBT population, or one trial."""

    trials: Sequence[TrialPlan]
    experiment: Experiment
    pacer: Pacer


def groups_to_run(plan: Plan, run: Run) -> Iterator[Group]:
    records = {record.id: record for record in run.trials}
    done = {record.id for record in run.trials if record.ledger.status == "finished"}
    plans = {planned.trial.id: planned for planned in plan.trials if planned.trial.id in records}
    for experiment in plan.experiments.experiments:
        kind = experiment.scheduler and experiment.scheduler.type
        everyone = [trial.id for trial in experiment.trials if trial.id in records]
        for names in experiment.populations if kind else [everyone]:
            left = [plans[name] for name in names if name not in done]
            pacer = Replay(experiment.schedule) if experiment.schedule else Pacer()
            if kind == "pbt" and left:
                population = Population(experiment, [planned.trial for planned in left])
                yield Group(trials=left, experiment=experiment, pacer=population)
                continue
            if kind == "asha":
                pacer = Halving(experiment)
                for name in (name for name in names if name in done):
                    pacer.join(plans[name].trial, list(read_rows(records[name].path / layout.MEETINGS)))
            yield from (Group(trials=[planned], experiment=experiment, pacer=pacer) for planned in left)
