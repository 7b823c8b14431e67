"""When trials may start, and what they ask of Ray, on one machine."""

import math
from collections.abc import Mapping, Sequence

from rlrun.budget.plan import Plan, TrialPlan
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice

ANYWHERE = {"memory": 1.0}
"""A request that any node can meet at any time. Tune allows no empty one."""


class Placement:
    """Counts the CPUs itself and asks Ray for none, so nothing waits for one, not even a user's own task."""

    is_cluster = False

    def __init__(self, plan: Plan) -> None:
        self._machine = plan.machine
        self._most_at_once = sum(plan.concurrent_trials.values())

    def has_room(self, group: Sequence[TrialPlan], running: Sequence[TrialPlan], *, unplaced: int) -> bool:
        """A group is one trial, or a population, which starts as a whole and shares what there is."""
        together = [*running, *group]
        return not running or (
            sum(map(_busy_cpus, together)) <= self._machine.cpus
            and sum(planned.gpus for planned in together) <= self._machine.gpus
        )

    def resources(self, planned: TrialPlan, *, members: int, restarted: bool) -> Mapping[str, float]:
        if not planned.gpus:
            return ANYWHERE
        return {"GPU": share(planned.gpus, [self._machine.gpus], members)}

    def threads(self, planned: TrialPlan, *, members: int, trials: int) -> int:
        """Never by what happens to be running: rounding, and so what a seed learns, depends on it."""
        cpus = self._machine.cpus
        at_once = max(members, min(trials, self._most_at_once, cpus // _busy_cpus(planned)))
        return max(1, cpus // at_once)

    def on_node(self, trial: Trial) -> Trial:
        return trial

    def lost_nodes(self) -> int:
        return 0

    def lost_a_node(self, death: Exception, *, lost_before: int) -> bool:
        """Whether a trial's process died with its node, which is no failure of the trial."""
        return False

    def waiting_notice(self, planned: TrialPlan) -> Notice | None:
        return None


def share(wanted: float, nodes: Sequence[float], members: int) -> float:
    """The most, up to `wanted`, that each member can have with all of them on these nodes at once."""
    whole = range(math.floor(wanted), 0, -1)
    fractions = (math.floor(1e4 / parts) / 1e4 for parts in range(2, members + 2))
    for amount in (wanted, *whole, *fractions):
        places = (node // amount if amount >= 1 else node * math.floor(1 / amount) for node in nodes)
        if amount <= wanted and sum(places) >= members:
            return amount
    return wanted


def _busy_cpus(planned: TrialPlan) -> int:
    """A trial's own process waits while its workers sample."""
    return max(1, planned.cpus - bool(planned.worker_processes))
