"""The three ways in which sampling and learning take turns."""

from rlrun.training.cycles.asynchronous import AsynchronousCycle
from rlrun.training.cycles.cycle import Cycle
from rlrun.training.cycles.on_policy import OnPolicyCycle
from rlrun.training.cycles.replay import ReplayCycle

CYCLE_CLASSES: dict[str, type[Cycle]] = {
    "on-policy": OnPolicyCycle,
    "replay": ReplayCycle,
    "asynchronous": AsynchronousCycle,
}
