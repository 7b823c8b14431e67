"""Puts together the parts of a trial whose Algorithm keeps its own loop."""

import math
from collections.abc import Generator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from ray.tune.utils import flatten_dict

from rlrun.budget.allowance import Limits
from rlrun.budget.cadence import Cadence, cadence_of
from rlrun.envs.interface import EnvShape
from rlrun.notices import RunFailure, UserError
from rlrun.policy.policy import Policy
from rlrun.training.own_loop.cycle import OwnLoopCycle
from rlrun.training.own_loop.learner import AlgorithmLearner
from rlrun.training.own_loop.settings import AS_WRITTEN, RLRUNS, SHARED, completed, unknown_keys
from rlrun.training.results import Metrics
from rlrun.training.trainer import Trainer

LEFT_OUT_OF_RESULTS = ("timers/", "env_runners/", "replay_buffer/", "learners/__all_modules__/")
# A file that names a user's class keeps its `metric` and `time_attr` as they were typed.
RLLIB_SPELLINGS = {
    "num_env_steps_sampled_lifetime": "timesteps_total",
    "env_runners/num_env_steps_sampled_lifetime": "timesteps_total",
    "env_runners/episode_return_mean": "episode_reward_mean",
    "evaluation/env_runners/episode_return_mean": "evaluation/episode_reward_mean",
}


class OwnLoopTrainer(Trainer):
    _learner: AlgorithmLearner | None = None

    def set_up(self, *, worker_processes: int, threads: int, gpu: bool) -> Generator[None, None, None]:
        self._is_users = self.trial.run != "DreamerV3"
        self.trial = trial = completed(self.trial)
        if self._is_users:
            self._results.notices += unknown_keys(trial)
            self._pace.limits = Limits(trial, self._pace.limits.all_env_steps)
            # The plan cannot know how many workers the class has by default.
            worker_processes = max(worker_processes, threads)
        yield from super().set_up(worker_processes=worker_processes, threads=threads, gpu=gpu)

    def _open_envs(self, worker_processes: int) -> Generator[None, None, EnvShape]:
        shape = yield from super()._open_envs(worker_processes)
        if shape.multi_agent:
            raise UserError(f"rlrun runs {self.trial.run} only on envs with one agent.")
        return shape

    def _new_learner(self, policy: Policy, *, gpu: bool) -> AlgorithmLearner:
        self._learner = AlgorithmLearner(self.trial, policy, gpu=gpu)
        return self._learner

    def _cycle_class(self) -> type[OwnLoopCycle]:
        return OwnLoopCycle

    def _cadence(self) -> Cadence:
        if not self._is_users:
            return cadence_of(self.trial)
        assert self._learner is not None
        config = self._learner.algorithm.config
        sub_envs = max(config.num_env_runners, 1) * config.num_envs_per_env_runner
        return Cadence(
            cycle="own-loop",
            sub_envs=sub_envs,
            round_steps=self._learner.round_steps,
            rounds_per_training_step=1,
            batch_steps=config.train_batch_size or 1,
            min_iteration_steps=config.min_sample_timesteps_per_iteration,
        )

    def with_own_metrics(self, result: Metrics) -> Metrics:
        assert self._learner is not None
        logged = flatten_dict(self._learner.algorithm.metrics.compile())
        own = {
            name: float(value) if math.isfinite(value) else None
            for name, value in logged.items()
            if isinstance(value, Real)
            and (name in self.trial.stop or not name.startswith(LEFT_OUT_OF_RESULTS))
        }
        if not self._is_users:
            return own | result
        result = own | result | {key: result[name] for key, name in RLLIB_SPELLINGS.items() if name in result}
        missing = [key for key in self.trial.stop if key not in result and not key.startswith("evaluation/")]
        if missing and self._pace.counts.gradient_updates:
            raise RunFailure(
                f"The stop {missing[0]} is in no result, so it would never fire. "
                f"There are: {', '.join(result)}."
            )
        return result

    def reconfigure(self, changes: Mapping[str, Any]) -> None:
        assert self._learner is not None
        keys = [{"lambda": "lambda_"}.get(name, name).partition(".")[0] for name in changes]
        if fixed := [key for key in keys if key in (*SHARED, *RLRUNS, "env_config", "model_config")]:
            raise UserError(f"{fixed[0]} cannot be changed while {self.trial.run} runs.")
        written = replace(self.trial, config=self.trial.config[AS_WRITTEN]).with_config(changes)
        self.trial = completed(written)
        self.trial = self._fitted_to(self.policies.shape)
        self._learner.change(self.trial, keys)
        self.cycle.cadence = self._cadence()

    def close(self) -> None:
        super().close()
        learner, self._learner = self._learner, None
        if learner is not None:
            learner.close()
