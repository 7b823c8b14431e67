"""The one interface behind which all kinds of env are stepped."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from gymnasium import Space

SOLE_AGENT: Hashable = "agent"

Kind = Literal["single-agent", "vector", "parallel", "turn-based"]

Outcome = tuple[Hashable, Any, float, bool, bool]
"""Agent, observation, reward, terminated, truncated. An agent that gets an observation and goes on acts next.

The observation is None for an agent that only gets a reward, or that ends without one.
"""

Turn = tuple[Sequence[Outcome], bool, Mapping[Any, Any]]
"""What a reset or a step led to: outcomes, whether the episode is over, and the env's info."""


@dataclass(frozen=True, kw_only=True)
class Start:
    """How one episode is to be reset."""

    id: int
    """Seeds what else is random in the episode: exploration in evaluation, and who plays whom."""
    index: int = 0
    """Its place in an evaluation."""
    seed: int | None = None
    options: Mapping[str, Any] | None = None
    case: str | None = None


@dataclass(frozen=True, kw_only=True)
class EnvShape:
    """What a policy needs to know of an env."""

    kind: Kind
    spaces: Mapping[Hashable, tuple[Space[Any], Space[Any]]]
    """The observation and action space of each agent that may appear."""
    width: int = 1
    """Sub-envs in one instance."""
    atari: bool = False

    @property
    def multi_agent(self) -> bool:
        return self.kind in ("parallel", "turn-based")

    @property
    def agents_per_step(self) -> int:
        """The most that act in one env step."""
        return len(self.spaces) if self.kind == "parallel" else 1


class Move(Protocol):
    agent: Hashable
    action: Any


class Step(Protocol):
    sub_env: int

    @property
    def acting(self) -> Sequence[Move]: ...


class SubEnvs(Protocol):
    shape: EnvShape
    count: int
    instances: Sequence[Any]
    """The user's env objects."""
    surplus_steps: int
    """Steps that a vector env took in sub-envs that were not asked to."""

    def can_start(self, sub_env: int) -> bool: ...

    def start(self, starts: Mapping[int, Start]) -> Iterable[Turn]: ...

    def step(self, steps: Sequence[Step]) -> Iterable[Turn]:
        """One turn for each step, in order."""

    def cut(self, sub_env: int) -> Sequence[Outcome]:
        """Gives up a running episode. Returns what agents are still owed."""

    def close(self) -> None: ...
