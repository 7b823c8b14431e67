"""A trial's counts and clock, and when it must hand control back to the driver."""

import math
import time
from collections.abc import Iterator

from rlrun.budget.allowance import Limits
from rlrun.runs.records import Counts

SMALLEST_BLOCK = 64

Work = Iterator[None]
"""Training is a generator. It yields where it may be left for a while; what it learns is the same."""


class Pace:
    def __init__(self, limits: Limits, counts: Counts) -> None:
        self.limits, self.counts = limits, counts
        self.reserved = counts.all_env_steps
        """What the driver has on record. Steps are taken only below it, so a crash cannot hide any."""
        self.in_flight = 0
        """The most steps that workers may be taking now."""
        self.stop_reason: str | None = None
        self.seconds_by_phase = {"sampling": 0.0, "learning": 0.0, "evaluation": 0.0}
        self.sub_envs = 1
        self._phase: str | None = None
        self._since = self._slice_end = time.monotonic()
        self._steps_at_slice_start = self.reserved
        self._block = 0
        self._out_of_steps = False

    def begin_slice(self, seconds: float) -> None:
        self._since = time.monotonic()
        self._slice_end = self._since + seconds
        self._steps_at_slice_start = self.counts.all_env_steps

    def end_slice(self) -> None:
        """Reserves about twice what a slice takes."""
        self.enter(self._phase)
        spent = self.counts.all_env_steps
        in_slice = spent - self._steps_at_slice_start
        self._block = max(SMALLEST_BLOCK, 2 * self.sub_envs, 2 * in_slice, self._block * 7 // 8)
        self.reserved = min(spent + self.in_flight + self._block, max(self.limits.all_env_steps, spent))

    def enter(self, phase: str | None) -> None:
        """Time outside any phase, such as set-up and waiting for a scheduler, is not training time."""
        now = time.monotonic()
        if self._phase is not None:
            self.seconds_by_phase[self._phase] += now - self._since
        self._phase, self._since = phase, now

    @property
    def seconds(self) -> float:
        return sum(self.seconds_by_phase.values()) + (time.monotonic() - self._since if self._phase else 0.0)

    @property
    def slice_is_over(self) -> bool:
        return time.monotonic() >= self._slice_end

    @property
    def seconds_to_pause(self) -> float:
        return max(0.0, min(self._slice_end - time.monotonic(), self.limits.seconds - self.seconds))

    @property
    def free_steps(self) -> int:
        return self.reserved - self.counts.all_env_steps - self.in_flight

    def make_room(self, steps: int) -> Work:
        """Waits for the driver to record more, if need be. Under the cap there may be no more."""
        if self.free_steps < steps and self.reserved < self.limits.all_env_steps:
            yield
        self._out_of_steps |= self.free_steps < steps and not self.in_flight

    @property
    def interrupted(self) -> bool:
        """Nothing new is to be begun, though the budget of steps or episodes is not spent."""
        return self.stop_reason is not None or self._out_of_steps or self.past_deadline

    @property
    def past_deadline(self) -> bool:
        return self.limits.seconds < math.inf and self.seconds >= self.limits.seconds

    def limit_reached(self) -> str | None:
        return self.limits.reached(self.counts, self.seconds) or (
            "max_total_timesteps" if self._out_of_steps else None
        )
