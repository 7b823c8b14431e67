"""What an evaluation found."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Self

from rlrun.evaluation.request import Request
from rlrun.notices import Notice
from rlrun.statistics import estimate

if TYPE_CHECKING:
    from rlrun.evaluation.subjects import Subject
    from rlrun.rollout.lanes import Score


@dataclass(frozen=True, kw_only=True)
class Progress:
    trial: str
    episodes_finished: int
    episodes: int | None
    """Like the counts beside it, over all checkpoints."""
    env_steps: int
    return_mean: float | None
    """Of this trial so far."""
    longest_running: int
    """The steps of the longest episode that has yet to end."""
    may_never_end: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class EpisodeResult:
    trial: str
    index: int
    case: str | None
    seed: int | None
    return_: float
    """The sum over agents."""
    length: int
    ended_by: str
    """`terminated`, `truncated` or `step_cap`."""
    success: bool | None = None
    agent_returns: Mapping[str, float] | None = None
    policies: Mapping[str, str] | None = None
    """Which played each agent."""

    @classmethod
    def of(cls, score: "Score", trial: str, *, multi_agent: bool) -> Self:
        return cls(
            trial=trial,
            index=score.start.index,
            case=score.start.case,
            seed=score.start.seed,
            return_=score.total,
            length=score.length,
            ended_by=score.ended_by,
            success=score.success,
            agent_returns=_by_name(score.returns) if multi_agent else None,
            policies=_by_name(score.policies) if multi_agent else None,
        )


@dataclass(frozen=True, kw_only=True)
class CheckpointResult:
    path: Path
    trial: str
    experiment: str
    env: str | None
    seed: int | None
    """That of its training."""
    params: Mapping[str, Any]
    group_key: str = field(repr=False)
    episodes: tuple[EpisodeResult, ...] = field(repr=False)

    @classmethod
    def of(cls, subject: "Subject", episodes: Iterable[EpisodeResult]) -> Self:
        trial = subject.trial
        return cls(
            path=subject.path,
            trial=trial.id,
            experiment=trial.experiment,
            env=trial.env,
            seed=trial.seed,
            params=subject.group,
            group_key=subject.group_key,
            episodes=tuple(episodes),
        )

    @property
    def return_mean(self) -> float | None:
        return _mean(episode.return_ for episode in self.episodes)


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    name: str
    episodes: int
    return_mean: float
    length_mean: float
    success_rate: float | None


@dataclass(frozen=True, kw_only=True)
class Group:
    """Checkpoints that differ in nothing but their seed. Means are None if no episode was finished."""

    experiment: str
    params: Mapping[str, Any]
    checkpoints: tuple[CheckpointResult, ...]
    return_mean: float | None
    return_std: float | None
    return_ci95: tuple[float, float] | None
    interval_over: Literal["episodes", "seeds"]
    """What the spread and the interval are taken over: single returns, or each checkpoint's mean."""
    length_mean: float | None
    success_rate: float | None
    capped_episodes: int
    agent_return_mean: Mapping[str, float]
    policy_return_mean: Mapping[str, float]
    """Of one agent that the policy plays."""
    cases: tuple[CaseResult, ...] = field(repr=False)

    @classmethod
    def of(cls, checkpoints: Sequence[CheckpointResult]) -> Self:
        episodes = [episode for checkpoint in checkpoints for episode in checkpoint.episodes]
        means = [mean for checkpoint in checkpoints if (mean := checkpoint.return_mean) is not None]
        values = means if len(checkpoints) > 1 else [episode.return_ for episode in episodes]
        found = estimate(values) if values else None
        shares = [
            (agent, (episode.policies or {}).get(agent), value)
            for episode in episodes
            for agent, value in (episode.agent_returns or {}).items()
        ]
        return cls(
            experiment=checkpoints[0].experiment,
            params=checkpoints[0].params,
            checkpoints=tuple(checkpoints),
            return_mean=found.mean if found else None,
            return_std=found.std if found else None,
            return_ci95=found.ci95 if found else None,
            interval_over="seeds" if len(checkpoints) > 1 else "episodes",
            length_mean=_mean(episode.length for episode in episodes),
            success_rate=_success_rate(episodes),
            capped_episodes=sum(episode.ended_by == "step_cap" for episode in episodes),
            agent_return_mean=_means_by(shares, lambda share: share[0]),
            policy_return_mean=_means_by(shares, lambda share: share[1]),
            cases=tuple(
                CaseResult(
                    name=name,
                    episodes=len(played),
                    return_mean=fmean(episode.return_ for episode in played),
                    length_mean=fmean(episode.length for episode in played),
                    success_rate=_success_rate(played),
                )
                for name, played in grouped(episodes, lambda episode: episode.case).items()
            ),
        )

    @property
    def episodes(self) -> list[EpisodeResult]:
        return [episode for checkpoint in self.checkpoints for episode in checkpoint.episodes]

    def worst_cases(self, count: int = 5) -> list[CaseResult]:
        return sorted(self.cases, key=lambda case: case.return_mean)[:count]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    checkpoints: tuple[CheckpointResult, ...] = field(repr=False)
    groups: tuple[Group, ...]
    request: Request = field(repr=False)
    env_steps: int
    discarded_env_steps: int
    """Taken by a vector env in sub-envs that had no episode to play."""
    seconds: float
    partial: bool
    """It was interrupted. Short episodes end first, so its means may be biased."""
    notices: tuple[Notice, ...]

    @classmethod
    def of(
        cls,
        checkpoints: Sequence[CheckpointResult],
        request: Request,
        *,
        notices: Sequence[Notice],
        **rest: Any,
    ) -> Self:
        alike = grouped(checkpoints, lambda one: one.group_key)
        cut = () if rest["partial"] else _cut_by_steps(checkpoints, request)
        return cls(
            checkpoints=tuple(checkpoints),
            groups=tuple(map(Group.of, alike.values())),
            request=request,
            notices=(*notices, *cut),
            **rest,
        )

    @property
    def episodes(self) -> list[EpisodeResult]:
        return [episode for checkpoint in self.checkpoints for episode in checkpoint.episodes]

    @property
    def return_mean(self) -> float | None:
        """That of the only group, else None."""
        return self.groups[0].return_mean if len(self.groups) == 1 else None

    @property
    def return_ci95(self) -> tuple[float, float] | None:
        return self.groups[0].return_ci95 if len(self.groups) == 1 else None


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    """Leaves out the items whose key is None."""
    groups = defaultdict(list)
    for item in items:
        if (name := key(item)) is not None:
            groups[name].append(item)
    return groups


def _cut_by_steps(checkpoints: Sequence[CheckpointResult], request: Request) -> list[Notice]:
    fewest = min(len(checkpoint.episodes) for checkpoint in checkpoints)
    if fewest >= (request.episodes or 1):
        return []
    played = f"only {fewest:,} of the {request.episodes:,} episodes" if request.episodes else "no episode"
    message = (
        f"--steps {request.steps} CUT THE EVALUATION SHORT: {played} could be finished.\n"
        "Leave out --steps to play every episode to its end."
    )
    return [Notice(level="warning", code="cut-short", message=message)]


def _by_name(by_agent: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(agent): value for agent, value in by_agent.items()}


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def _means_by(shares: Sequence[tuple[str, str | None, float]], key: Callable[[Any], Any]) -> dict[str, float]:
    return {name: fmean(share[2] for share in part) for name, part in grouped(shares, key).items()}


def _success_rate(episodes: Sequence[EpisodeResult]) -> float | None:
    """Many envs report `is_success` only on success, so where any episode has it, silence is failure."""
    if all(episode.success is None for episode in episodes):
        return None
    return fmean(bool(episode.success) for episode in episodes)
