"""What an evaluation is asked to play, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.notices import UserError

DEFAULT_EPISODES = 100
LIMITS = {
    "episodes": 10**8,
    "num_envs": 65_536,
    "workers": 1024,
    "max_episode_steps": 10**15,
    "steps": 10**15,
}


@dataclass(frozen=True, kw_only=True)
class Request:
    episodes: int | None
    """For each checkpoint. None plays as many as `steps` has room for."""
    cases: Sequence[Mapping[str, Any]] | None = None
    seed: int = 0
    explore: bool = False
    max_episode_steps: int | None = None
    steps: int | None = None
    """A cap on each checkpoint's env steps."""
    num_envs: int | None = None
    """In each process. Like `workers`, None leaves it to what the env turns out to cost."""
    workers: int | None = None
    video: Path | None = None
    record: Path | None = None
    render: bool = False

    def __post_init__(self) -> None:
        for name, most in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 1 <= value <= most):
                option = name.replace("_", "-")
                raise UserError(f"--{option} is a whole number from 1 to {most:,}, not {value!r}.")
        if self.cases and self.episodes and self.episodes % len(self.cases):
            count = len(self.cases)
            raise UserError(
                f"--episodes {self.episodes} would play some of the {count} cases more often than others.\n"
                f"Leave it out to play each once, or give a multiple of {count}."
            )
        if self.render and self.video:
            raise UserError("Give --render or --video: an env draws to a window or to arrays, not to both.")
        if self.one_by_one and max(self.num_envs or 1, self.workers or 1) > 1:
            option = "--render" if self.render else "--steps"
            raise UserError(f"{option} plays one episode after another. Leave out --num-envs and --workers.")

    @property
    def one_by_one(self) -> bool:
        """A cap on steps would otherwise cut the long episodes and keep the short ones."""
        return self.render or self.steps is not None
