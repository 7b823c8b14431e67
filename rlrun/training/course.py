"""The course of one trial: iterations, evaluations, checkpoints, waits for a scheduler, and its stop."""

import time
from collections.abc import Generator
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from rlrun.notices import RunFailure
from rlrun.rollout.lanes import Score
from rlrun.runs.records import Checkpoint
from rlrun.training.pace import Pace, Work
from rlrun.training.results import Metrics, Results, episode_metrics
from rlrun.training.trainer import Trainer

# Which names a result has under these is known only once the env and the learner have run.
OPEN_PREFIXES = ("learners/", "agent_reward_mean/", "policy_reward_mean/")


@dataclass(kw_only=True)
class Position:
    """Where the course stands. A resumed trial goes on from here."""

    stage: Literal["between", "training", "evaluating"] = "between"
    began_at: dict[str, float] = field(default_factory=dict)
    """The totals at the present iteration's start."""
    last_result: Metrics = field(default_factory=dict)
    best_evaluation: float | None = None


class Course:
    def __init__(self, trainer: Trainer, pace: Pace, results: Results) -> None:
        self._trainer, self._pace, self._results = trainer, pace, results
        self._position = Position()
        self._saved_at = time.monotonic()
        self._improved_to: float | None = None
        self.hold: tuple[str, float] | None = None
        self.held: Metrics | None = None

    def load(self, checkpoint: Checkpoint) -> None:
        own = checkpoint.own.values
        self._trainer.load_learned(checkpoint.learned)
        self._trainer.load_own(checkpoint.own)
        self._position = Position(**own["position"])
        self._pace.seconds_by_phase.update(own["seconds_by_phase"])
        self._results.window.extend(own["returns"])
        if self._trainer.hooks:
            self._trainer.hooks.call("on_checkpoint_loaded")

    def run(self) -> Generator[None, None, str]:
        """Returns what stopped it."""
        position, stopped_by = self._position, None
        if position.stage == "between":
            stopped_by = self._stop_reached()
        if stopped_by is None and position.began_at and not self._trainer.cycle.is_mid_step:
            # It may have been stopped while it waited for a scheduler.
            yield from self._between_training_steps(save=False)
        while stopped_by is None:
            yield from self._iterate()
            stopped_by = self._stop_reached() if position.stage == "between" else None
            stopped_by = stopped_by or self._pace.stop_reason
            if stopped_by is None:
                frequency = self._trainer.trial.checkpoint_frequency
                due = self._improved_to is not None or bool(
                    frequency and self._pace.counts.iterations % frequency == 0
                )
                yield from self._between_training_steps(save=due)
        yield from self._trainer.cycle.wind_down()
        self._pace.enter(None)
        self._save()
        return stopped_by

    def _iterate(self) -> Work:
        """Left unfinished if a stop is asked for."""
        position, pace, trainer = self._position, self._pace, self._trainer
        if position.stage == "between":
            if pace.stop_reason:
                return
            position.stage, position.began_at = "training", self._totals()
        while position.stage == "training":
            finished = yield from trainer.cycle.training_step()
            if (finished or not pace.stop_reason) and (pace.limit_reached() or self._iteration_is_full()):
                position.stage = "evaluating"
            elif pace.stop_reason:
                return
            else:
                yield from self._between_training_steps(save=False)
        evaluation: Metrics = {}
        if (
            trainer.examiner
            and (pace.counts.iterations + 1) % trainer.trial.config["evaluation_interval"] == 0
        ):
            pace.enter("evaluation")
            if trainer.hooks:
                trainer.hooks.call("on_evaluate_start")
            scores = yield from trainer.examiner.examine()
            if scores is None and pace.stop_reason:
                return
            evaluation = {} if scores is None else self._note_evaluation(scores)
            if trainer.hooks and evaluation:
                evaluation = trainer.hooks.evaluation(evaluation)
        pace.counts.iterations += 1
        result = trainer.with_own_metrics({**self._metrics(), **evaluation})
        result = trainer.hooks.result(result) if trainer.hooks else result
        position.stage, position.last_result = "between", result
        self._results.iterations.append(position.last_result)

    def _iteration_is_full(self) -> bool:
        began, config = self._position.began_at, self._trainer.trial.config
        if self._trainer.sampler.steps - began["steps"] < config["min_sample_timesteps_per_iteration"]:
            return False
        if self._pace.seconds - began["seconds"] < config["min_time_s_per_iteration"]:
            return False
        return self._steps_trained() - began["steps_trained"] >= config["min_train_timesteps_per_iteration"]

    def _note_evaluation(self, scores: list[Score]) -> Metrics:
        counts, position = self._pace.counts, self._position
        at = {"iteration": counts.iterations + 1, "env_steps": counts.env_steps}
        records = [{**self._results.record_of(score), **at, "case": score.start.case} for score in scores]
        self._results.evaluations += records
        metrics = {**episode_metrics(records), "episodes": len(records)}
        mean = metrics["episode_reward_mean"]
        # Of equal scores the later wins: it has learned from more.
        if mean is not None and (position.best_evaluation is None or mean >= position.best_evaluation):
            position.best_evaluation = self._improved_to = mean
        return {f"evaluation/{name}": value for name, value in metrics.items()}

    def _stop_reached(self) -> str | None:
        result, stop = self._position.last_result, self._trainer.trial.stop
        limit = self._pace.limit_reached()
        if limit and limit != "max_total_timesteps":
            return limit
        for key in stop:
            prefix = next((prefix for prefix in OPEN_PREFIXES if key.startswith(prefix)), None)
            known = [name for name in result if prefix and name.startswith(prefix)]
            if known and key not in known:
                raise RunFailure(
                    f"The stop {key} is in no result, so it would never fire. There are: {', '.join(known)}."
                )
        return next((key for key, value in stop.items() if _reaches(result.get(key), value)), limit)

    def _between_training_steps(self, *, save: bool) -> Work:
        seconds = self._trainer.trial.checkpoint_seconds
        if save or (seconds and time.monotonic() - self._saved_at >= seconds):
            self._save()
            yield
            self._saved_at = time.monotonic()
        while self._must_hold():
            self._pace.enter(None)
            self.held = self.held or {**self._position.last_result, **self._metrics()}
            yield
        self.held = None

    def _must_hold(self) -> bool:
        if self.hold is None or self._pace.stop_reason:
            return False
        key, value = self.hold
        return _reaches(self._counters().get(key, self._position.last_result.get(key)), value)

    def _save(self) -> None:
        own = self._trainer.own()
        own.values.update(
            position=asdict(self._position),
            seconds_by_phase=dict(self._pace.seconds_by_phase),
            returns=list(self._results.window),
        )
        checkpoint = Checkpoint(
            counts=replace(self._pace.counts),
            learned=self._trainer.learned(),
            own=own,
            evaluation_return_mean=self._improved_to,
        )
        self._results.checkpoints.append(checkpoint)
        self._improved_to = None

    def _steps_trained(self) -> int:
        return sum(learner.steps_trained for learner in self._trainer.learners.values())

    def _totals(self) -> dict[str, float]:
        counts = self._pace.counts
        return {
            "steps": self._trainer.sampler.steps,
            "env_steps": counts.env_steps,
            "episodes": counts.episodes,
            "seconds": self._pace.seconds,
            "steps_trained": self._steps_trained(),
        }

    def _counters(self) -> Metrics:
        counts = self._pace.counts
        return {
            "training_iteration": counts.iterations,
            "timesteps_total": counts.env_steps,
            "agent_timesteps_total": counts.agent_steps,
            "episodes_total": counts.episodes,
            "time_total_s": self._pace.seconds,
            "gradient_updates": counts.gradient_updates,
            **({"trained_samples_total": counts.trained_samples} if counts.trained_samples else {}),
        }

    def _metrics(self) -> Metrics:
        now, began = self._totals(), self._position.began_at
        return {
            **self._counters(),
            "timesteps_this_iter": now["env_steps"] - began["env_steps"],
            "episodes_this_iter": now["episodes"] - began["episodes"],
            "time_this_iter_s": now["seconds"] - began["seconds"],
            "num_env_steps_trained": now["steps_trained"],
            **episode_metrics(self._results.window),
            **{
                f"learners/{policy}/{name}": value
                for policy, learner in self._trainer.learners.items()
                for name, value in learner.metrics().items()
            },
        }


def _reaches(value: float | None, limit: float) -> bool:
    return value is not None and value >= limit
