"""What the stepping loop keeps of running episodes, and what it asks of actors."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from rlrun.envs.interface import Start, Turn

Columns = dict[str, NDArray[Any]]


@dataclass(slots=True, eq=False)
class Lane:
    """One agent in one episode."""

    id: int
    agent: Hashable
    policy: str
    episode: "Episode"
    observation: Any
    action: Any = None
    """None from when an observation arrives until the agent has acted on it."""
    reward: float = 0.0
    """Since the agent last acted."""
    steps: int = 0
    memory: Any = None
    """The actor's own."""
    rows: list[int] = field(default_factory=list)
    rewards_before: list[float] = field(default_factory=list)
    """The recorder's own, like `rows`: the reward that came before each row."""


@dataclass(slots=True, eq=False)
class Episode:
    sub_env: int
    start: Start
    lanes: dict[Hashable, Lane] = field(default_factory=dict)
    acting: list[Lane] = field(default_factory=list)
    length: int = 0
    returns: dict[Hashable, float] = field(default_factory=dict)
    policies: dict[Hashable, str] = field(default_factory=dict)
    ended_by: str | None = None
    parked: Turn | None = None
    """A vector env's step past the allowance. It counts once there is more."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """An episode that was played to its end."""

    start: Start
    sub_env: int
    length: int
    ended_by: str
    returns: Mapping[Hashable, float]
    policies: Mapping[Hashable, str]
    success: bool | None
    env_steps: int
    """The loop's clock when the episode ended."""

    @property
    def total(self) -> float:
        return sum(self.returns.values())


class Actor(Protocol):
    def policy_for(self, agent: Hashable, episode: Episode) -> str: ...

    def act(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        """An action for each lane's env, and a row for each lane to learn from."""

    def inputs(self, policy: str, lanes: Sequence[Lane]) -> Columns:
        """What the network would be given for these lanes. It changes nothing."""


class Follower(Actor, Protocol):
    """An actor that keeps its own record of episodes. An actor's `follow(envs)` may give one."""

    def begin(self, sub_env: int, start: Start) -> None:
        """Before each reset."""

    def observe(self, episode: Episode, turn: Turn) -> None:
        """As an observer. It may replace the observations that the turn gave to lanes."""


class Observer(Protocol):
    def __call__(self, episode: Episode, turn: Turn) -> None:
        """After each reset (`episode.length` is 0) and step (`episode.ended_by` is set after the last)."""
