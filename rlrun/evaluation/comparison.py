"""Two policies, or two groups of seeds, on the same episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, Self

from rlrun.evaluation.results import CheckpointResult, Evaluation, Group
from rlrun.statistics import Estimate, estimate, estimate_difference


@dataclass(frozen=True, kw_only=True, slots=True)
class Pair:
    """One episode. A side with several seeds has their mean return."""

    index: int
    case: str | None
    seed: int | None
    return_a: float
    return_b: float

    @property
    def difference(self) -> float:
        """A minus B; 0 if they differ only by rounding."""
        is_tie = math.isclose(self.return_a, self.return_b, rel_tol=1e-9, abs_tol=1e-12)
        return 0.0 if is_tie else self.return_a - self.return_b


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: Group
    b: Group
    difference_mean: float | None
    """A minus B. Wins and losses are A's too."""
    difference_ci95: tuple[float, float] | None
    interval_over: Literal["episodes", "seeds"]
    wins: int
    ties: int
    losses: int
    pairs: tuple[Pair, ...] = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    """Of both sides: its steps, its notices, and whether it is partial."""

    @classmethod
    def of(cls, evaluation: Evaluation, *, first_of_b: int) -> Self:
        """Only the episodes that every checkpoint has finished count."""
        checkpoints = evaluation.checkpoints
        common = set.intersection(*({episode.index for episode in one.episodes} for one in checkpoints))
        kept = [
            replace(one, episodes=tuple(episode for episode in one.episodes if episode.index in common))
            for one in checkpoints
        ]
        a, b = kept[:first_of_b], kept[first_of_b:]
        pairs = [
            Pair(
                index=episode.index,
                case=episode.case,
                seed=episode.seed,
                return_a=fmean(one.episodes[place].return_ for one in a),
                return_b=fmean(one.episodes[place].return_ for one in b),
            )
            for place, episode in enumerate(a[0].episodes)
        ]
        differences = [pair.difference for pair in pairs]
        over_seeds = len(kept) > 2
        found = None if not pairs else _over_seeds(a, b) if over_seeds else estimate(differences)
        return cls(
            a=Group.of(a),
            b=Group.of(b),
            difference_mean=found.mean if found else None,
            difference_ci95=found.ci95 if found else None,
            interval_over="seeds" if over_seeds else "episodes",
            wins=sum(difference > 0 for difference in differences),
            ties=differences.count(0.0),
            losses=sum(difference < 0 for difference in differences),
            pairs=tuple(pairs),
            evaluation=evaluation,
        )


def _over_seeds(a: Sequence[CheckpointResult], b: Sequence[CheckpointResult]) -> Estimate:
    """Seed by seed where both sides were trained with the same ones."""
    means_a, means_b = ({one.seed: one.return_mean or 0.0 for one in side} for side in (a, b))
    if means_a.keys() == means_b.keys() and len(means_a) == len(a) == len(b):
        return estimate([means_a[seed] - means_b[seed] for seed in means_a])
    return estimate_difference(*([one.return_mean or 0.0 for one in side] for side in (a, b)))
