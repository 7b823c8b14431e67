"""What a forecast rests on besides the trial's own settings: the env, the cap and the scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from rlrun.budget.vector_source import names_vector_env
from rlrun.experiment.env_facts import facts_of
from rlrun.experiment.records import Experiment, Scheduler
from rlrun.experiment.trial import Trial

# Of the keys that PBT may mutate, these bear on a size or on the number of updates.
_CADENCE_KEYS = ("train_batch_size", "minibatch_size", "num_epochs", "n_step", "training_intensity")
_KINDS: dict[str | None, str] = {"gymnasium": "single-agent", "atari": "single-agent", "aec": "turn-based"}


class Measured(Protocol):
    """What `--probe` found."""

    @property
    def env_steps(self) -> int: ...
    @property
    def episodes(self) -> int: ...
    @property
    def mean_episode_length(self) -> float | None: ...
    @property
    def seconds_per_step(self) -> float: ...
    @property
    def observation_bytes(self) -> int | None: ...
    @property
    def kind(self) -> str: ...
    @property
    def agents(self) -> int: ...
    @property
    def width(self) -> int: ...


@dataclass(frozen=True, kw_only=True)
class EnvView:
    kind: str | None = None
    """`single-agent`, `vector`, `parallel` or `turn-based`."""
    agents: int | None = None
    width: int | None = None
    """The sub-envs of a user's vector env, once it has been probed."""
    longest: int | None = None
    """No episode has more steps."""
    fixed: bool = False
    """Every episode has `longest` steps."""
    typical: float | None = None
    """An estimate of an episode's length."""
    length_source: str = ""
    frames_per_step: int = 1
    observation_bytes: int | None = None
    probe: Measured | None = field(default=None, compare=False)

    @property
    def is_multi_agent(self) -> bool:
        return self.kind in ("parallel", "turn-based")

    @property
    def moves_one_agent(self) -> bool:
        return self.kind in ("single-agent", "vector", "turn-based")


@dataclass(frozen=True, kw_only=True)
class Terms:
    env: EnvView = EnvView()
    step_cap: int | None = None
    trials: int = 1
    """Those that share `max_total_timesteps`."""
    scheduler: Scheduler | None = None
    varied: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """The extreme values that a scheduler or a schedule may give to the keys that bear on the cadence."""


def view_of_env(trial: Trial, episode_length: float | None, probe: Measured | None) -> EnvView:
    facts = facts_of(trial)
    is_vector = facts.kind is None and trial.env and names_vector_env(trial.env, tuple(trial.search_path))
    view = EnvView(
        kind="vector" if is_vector else _KINDS.get(facts.kind, facts.kind),
        agents=facts.agents,
        longest=facts.time_limit,
        fixed=facts.fixed_length,
        length_source="horizon"
        if facts.time_limit == trial.config.get("horizon")
        else "the env's time limit",
        frames_per_step=facts.frames_per_step,
        observation_bytes=facts.observation_bytes,
    )
    if probe is not None:
        view = replace(
            view,
            kind=probe.kind,
            agents=probe.agents,
            width=probe.width,
            observation_bytes=probe.observation_bytes,
            probe=probe,
        )
        if probe.mean_episode_length and not view.fixed:
            view = replace(view, typical=probe.mean_episode_length)
    if episode_length is None:
        return view
    if episode_length == int(episode_length):
        return replace(view, longest=int(episode_length), fixed=True, length_source="--episode-length")
    return replace(view, typical=episode_length, fixed=False)


def varied_values(experiment: Experiment) -> dict[str, tuple[Any, ...]]:
    varied: dict[str, list[Any]] = {}
    if experiment.scheduler:
        for key, values in experiment.scheduler.mutations.items():
            varied[key] = list(values.values if values.kind == "choice" else values.bounds)
    for change in experiment.schedule:
        for key, value in change["config"].items():
            varied.setdefault(key, []).append(value)
    return {key: tuple(varied[key]) for key in _CADENCE_KEYS if key in varied}
