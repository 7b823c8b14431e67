"""How far one trial has come, how fast it goes, and where its return is heading."""

import time
from collections import deque
from dataclasses import dataclass, field

from rlrun.runs.ledger import Ledger
from rlrun.runs.reading import TrialRecord

_TREND_POINTS = 8
_SPEED_SECONDS = 20
_COUNTED_BY = {
    "timesteps_total": "env_steps",
    "agent_timesteps_total": "agent_steps",
    "episodes_total": "episodes",
    "training_iteration": "iterations",
    "trained_samples_total": "trained_samples",
}


@dataclass
class TrialProgress:
    record: TrialRecord
    ledger: Ledger
    env_steps_key: str | None = None
    trend: list[float] = field(default_factory=list)
    """Scores at even distances over all that has been seen."""
    _recent: deque[tuple[float, int, float]] = field(default_factory=deque)
    _reports: int = 0
    _stride: int = 1

    def update(self, ledger: Ledger) -> None:
        now, before = time.monotonic(), self.ledger
        self.ledger = ledger
        is_setting_up = len(self._recent) < 2 and ledger.counts == before.counts
        if is_setting_up or ledger.restarts != before.restarts:  # Neither says anything of its speed.
            self._recent.clear()
        self._recent.append((now, ledger.counts.env_steps, self.fraction or 0.0))
        while len(self._recent) > 2 and self._recent[1][0] < now - _SPEED_SECONDS:
            self._recent.popleft()
        if ledger.score is not None:
            self._reports += 1
            self.trend += [ledger.score] * (self._reports % self._stride == 0)
            if len(self.trend) > _TREND_POINTS:
                self.trend, self._stride = self.trend[::2], self._stride * 2

    @property
    def fraction(self) -> float | None:
        """Of the nearest limit; None if there is none that can be followed."""
        record, ledger = self.record, self.ledger
        if ledger.status == "finished":
            return 1.0
        spent = {key: ledger.count(name) for key, name in _COUNTED_BY.items()}
        spent[self.env_steps_key or "timesteps_total"] = ledger.count("env_steps")
        used = [
            (ledger.train_seconds if key == "time_total_s" else spent.get(key), limit)
            for key, limit in record.stop.items()
        ]
        used.append((ledger.counts.all_env_steps, record.step_cap or 0))
        if planned := record.planned["env_steps"]:
            used = [
                (ledger.counts.env_steps, planned),
                (ledger.train_seconds, record.stop.get("time_total_s", 0)),
            ]
        return max(
            (min(1.0, done / limit) for done, limit in used if done is not None and limit > 0), default=None
        )

    @property
    def steps_per_second(self) -> float | None:
        return self._rate(1) if self.ledger.count("env_steps") else None

    @property
    def seconds_left(self) -> float | None:
        rate, fraction = self._rate(2), self.fraction
        return (1 - fraction) / rate if rate and fraction is not None else None

    def _rate(self, column: int) -> float | None:
        if len(self._recent) < 2 or self.ledger.status != "running":
            return None
        first, last = self._recent[0], self._recent[-1]
        return (last[column] - first[column]) / max(last[0] - first[0], 1e-9)
