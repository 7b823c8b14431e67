"""Evaluation during training."""

from collections.abc import Generator
from itertools import count

from rlrun.budget.allowance import UNLIMITED, Allowance, deal
from rlrun.envs.interface import SubEnvs
from rlrun.envs.sub_envs import open_envs
from rlrun.evaluation.episodes import episode_start
from rlrun.evaluation.loop import evaluation_loop, for_evaluation
from rlrun.experiment.trial import Trial
from rlrun.policy.policy_set import EvaluationActor, PolicySet
from rlrun.policy.random_streams import seed_process, streams_left_alone
from rlrun.rollout.lanes import Score
from rlrun.rollout.loop import Loop
from rlrun.seeds import derive_seed
from rlrun.training.pace import Pace


def open_evaluation_envs(trial: Trial, *, training_instances: int) -> SubEnvs:
    config = trial.config
    wanted = max(1, config["evaluation_num_env_runners"]) * config["num_envs_per_env_runner"]
    room = (trial.max_env_instances or UNLIMITED) - training_instances
    instances = max(1, min(wanted, room, config["evaluation_duration"]))
    return open_envs(for_evaluation(trial), [(0, index) for index in range(instances)], in_waves=True)


class Examiner:
    """Each evaluation plays the same episodes, so that two of them differ by their weights alone."""

    def __init__(
        self, policies: PolicySet, pace: Pace, *, training_instances: int, envs: SubEnvs | None = None
    ) -> None:
        self._policies, self._pace = policies, pace
        self._trial = trial = for_evaluation(policies.trial)
        self._in_steps = trial.config["evaluation_duration_unit"] == "timesteps"
        self._training_instances, self._envs = training_instances, envs

    def envs(self) -> SubEnvs:
        """They are built when they are first needed."""
        if self._envs is None:
            assert self._trial.seed is not None
            with streams_left_alone():
                seed_process(derive_seed(self._trial.seed, "evaluation envs"))
                self._envs = open_evaluation_envs(self._trial, training_instances=self._training_instances)
        return self._envs

    def examine(self) -> Generator[None, None, list[Score] | None]:
        """The scores in the episodes' order, or None if the trial had to stop before they were all in."""
        trial, config, policies = self._trial, self._trial.config, self._policies
        assert trial.seed is not None
        seed, duration = trial.seed, config["evaluation_duration"]
        with streams_left_alone([policy.random for policy in policies.policies.values()]):
            seed_process(derive_seed(seed, "evaluation"))
            envs = self.envs()
            starts = (
                episode_start(
                    index, seed=seed, stream="evaluation during training", cases=config["evaluation_cases"]
                )
                for index in (count() if self._in_steps else range(duration))
            )
            explore = config["evaluation_config"].get("explore", config["explore"])
            actor = EvaluationActor(policies, explore=explore, clock=self._pace.counts.env_steps)
            loop = evaluation_loop(trial, envs, actor, starts)
            if self._in_steps:
                sub_envs = envs.count
                loop.allow(
                    Allowance(env_steps=deal(duration, sub_envs), episode_starts=[UNLIMITED] * sub_envs)
                )
            scores = yield from self._play(loop, envs)
        for episode in filter(None, loop.episodes):
            envs.cut(episode.sub_env)
        return scores and sorted(scores, key=lambda score: score.start.index)

    def _play(self, loop: Loop, envs: SubEnvs) -> Generator[None, None, list[Score] | None]:
        pace, scores, done = self._pace, [], False
        while not done:
            yield from pace.make_room(envs.count)
            if pace.interrupted or pace.free_steps < envs.count:
                return None
            try:
                done = loop.spend(seconds=pace.seconds_to_pause, most_steps=pace.free_steps)
            finally:
                tally = loop.take_tally()
                pace.counts.evaluation_env_steps += tally.env_steps
                pace.counts.discarded_env_steps += tally.discarded_env_steps
            scores += tally.scores
            if pace.slice_is_over:
                yield
        return scores

    def close(self) -> None:
        if self._envs is not None:
            self._envs.close()
