"""An Algorithm in the place of a policy's learner."""

import tempfile
from typing import Any

import torch

from rlrun.experiment.trial import Trial
from rlrun.policy.own_algorithm import SETTINGS, algorithm_class, algorithm_config
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import prefixed, under
from rlrun.runs.records import State
from rlrun.training import rllib_learner
from rlrun.training.learner import PolicyLearner
from rlrun.training.own_loop import rllib_algorithm


class AlgorithmLearner(PolicyLearner):
    """The Algorithm makes its own updates, on a module of its own. Only the keeping of state is inherited."""

    def __init__(self, trial: Trial, policy: Policy, *, gpu: bool = False) -> None:
        self.policy, self._folder = policy, tempfile.TemporaryDirectory()
        config = self._configure(trial)
        self.algorithm = rllib_algorithm.build_algorithm(
            algorithm_class(trial.run, trial.search_path), config, policy, folder=self._folder.name, gpu=gpu
        )
        self.rllib = rllib_algorithm.learner_of(self.algorithm)
        self._module = self.rllib.module[policy.name]
        self._optimizers = rllib_learner.optimizers(self.rllib, policy.name)
        self.steps_trained = self._clock = 0
        self._adams, self._logged = {}, {}

    def _configure(self, trial: Trial) -> Any:
        config = algorithm_config(trial.run, trial.config[SETTINGS], trial.search_path)
        config.seed, config.num_envs_per_env_runner = trial.seed, trial.config["num_envs_per_env_runner"]
        workers = range(1, config.num_env_runners + 1) or [0]
        self.round_steps = (
            sum(map(config.get_rollout_fragment_length, workers)) * config.num_envs_per_env_runner
        )
        return config

    def note_training_step(self, clock: int) -> None:
        self._clock = clock
        trained = ("learners", "__all_modules__", "num_env_steps_trained_lifetime")
        self.steps_trained = int(self.algorithm.metrics.peek(trained, default=0))

    def change(self, trial: Trial, keys: list[str]) -> None:
        """In place, so that whatever else the Algorithm holds stays."""
        rllib_algorithm.change_settings(self.algorithm, self._configure(trial), keys)
        rllib_learner.forget_coefficient_settings(self.rllib)
        rllib_learner.follow_schedules(self.rllib, self.policy.name, self._clock)

    def state(self) -> State:
        state = super().state()
        weights = {key: tensor.numpy(force=True).copy() for key, tensor in self._module.state_dict().items()}
        state.arrays.update(prefixed("module/", weights))
        return state

    def load(self, state: State, **keywords: Any) -> None:
        weights = under("module/", state.arrays)
        self._module.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
        super().load(state, **keywords)

    def close(self) -> None:
        self.algorithm.stop()
        self._folder.cleanup()
