"""Whether a trial that failed starts again."""

from dataclasses import dataclass

from rlrun.experiment.trial import Trial
from rlrun.notices import Notice
from rlrun.runs.ledger import Ledger

_MOST_LOST_NODES = 20
"""A trial that has seen this many nodes die may well be what kills them."""
_MOST_ALIKE = 10
"""After so many failures in a row at the very same step, a higher `max_failures` would not help."""


@dataclass
class Restarts:
    failures: int = 0
    lost_nodes: int = 0
    _alike: int = 0
    _failed_at: tuple[int, int] | None = None

    @property
    def any(self) -> bool:
        return bool(self.failures or self.lost_nodes)

    def grant(self, trial: Trial, ledger: Ledger, *, lost_node: bool) -> Notice | None:
        """What to tell the user if it restarts, and None if it does not."""
        if lost_node and self.lost_nodes < _MOST_LOST_NODES:
            self.lost_nodes += 1
            cause = "lost its node"
        else:
            at = ledger.counts.env_steps, ledger.counts.iterations
            self.failures += 1
            self._alike, self._failed_at = self._alike * (at == self._failed_at) + 1, at
            if self.failures > trial.max_failures or self._alike > _MOST_ALIKE:
                return None
            cause = f"failed ({self.failures} of max_failures: {trial.max_failures})"
        message = f"Trial {trial.id} {cause}, and goes on from its last checkpoint.\n{ledger.error}"
        return Notice(level="warning", code="restart", message=message)
