"""How a caller follows a run."""

from rlrun.budget.plan import Plan
from rlrun.notices import Notice
from rlrun.runs.ledger import Ledger
from rlrun.runs.reading import Exploit, Run


class Watcher:
    """Override what you want to hear of. All calls come from the thread that runs the training."""

    def planned(self, plan: Plan) -> None:
        """Nothing has been written or spent yet. An exception calls the run off."""

    def started(self, run: Run) -> None:
        """The run folder is ready, and trials are about to start."""

    def progressed(self, trial: str, ledger: Ledger) -> None:
        """A trial has started, reported or ended."""

    def exploited(self, exploit: Exploit) -> None:
        pass

    def noticed(self, notice: Notice) -> None:
        pass

    def stopping(self) -> None:
        """A signal has asked the trials to checkpoint and stop."""

    def ticked(self) -> None:
        """At least ten times a second, unless a large checkpoint is being written."""
