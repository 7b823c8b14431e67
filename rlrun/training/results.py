"""What a trial has to tell: its episodes, and the metrics of each iteration."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from rlrun.notices import Notice
from rlrun.rollout.lanes import Score
from rlrun.runs.records import Checkpoint

Metrics = dict[str, float | None]
Record = dict[str, Any]


class Results:
    """The lists are emptied into each report."""

    def __init__(self) -> None:
        self.window: deque[Record] = deque()
        """The latest episodes. The trainer bounds it."""
        self.multi_agent = False
        self.iterations: list[Metrics] = []
        self.episodes: list[Record] = []
        self.evaluations: list[Record] = []
        self.checkpoints: list[Checkpoint] = []
        self.notices: list[Notice] = []

    def add_episode(self, score: Score, *, ranked: bool) -> None:
        self.episodes.append(record := self.record_of(score))
        if ranked:
            self.window.append(record)

    def record_of(self, score: Score) -> Record:
        record = {
            "return": score.total,
            "length": score.length,
            "ended_by": score.ended_by,
            "env_steps": score.env_steps,
        }
        if self.multi_agent:
            record["agent_returns"] = {str(agent): value for agent, value in score.returns.items()}
            record["policies"] = {str(agent): policy for agent, policy in score.policies.items()}
        return record if score.success is None else {**record, "success": score.success}

    def take(self) -> dict[str, Any]:
        news = {
            name: getattr(self, name)
            for name in ("iterations", "episodes", "evaluations", "checkpoints", "notices")
        }
        for name in news:
            setattr(self, name, [])
        return news


def mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def episode_metrics(episodes: Sequence[Record]) -> Metrics:
    returns = [episode["return"] for episode in episodes]
    parts = defaultdict(list)
    if any("success" in episode for episode in episodes):
        # Many envs report `is_success` only on success.
        parts["success_rate"] = [episode.get("success", False) for episode in episodes]
    for episode in episodes:
        for agent, value in episode.get("agent_returns", {}).items():
            parts[f"agent_reward_mean/{agent}"].append(value)
            if agent in episode["policies"]:
                parts[f"policy_reward_mean/{episode['policies'][agent]}"].append(value)
    return {
        "episode_reward_mean": mean(returns),
        "episode_reward_min": min(returns, default=None),
        "episode_reward_max": max(returns, default=None),
        "episode_len_mean": mean(episode["length"] for episode in episodes),
        **{key: mean(values) for key, values in parts.items()},
    }
