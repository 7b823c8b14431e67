"""Builds an RLlib Algorithm around rlrun's env runner. All uses of its private names are here."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from rlrun.policy.policy import Policy
from rlrun.training.own_loop.runner import POLICY, Runner


def build_algorithm(algorithm_class: Any, config: Any, policy: Policy, *, folder: str, gpu: bool) -> Any:
    if not ray.is_initialized():
        raise RuntimeError("An Algorithm would start a Ray of its own, open to the network. Start Ray first.")
    workers, fragment = config.num_env_runners, config.get_rollout_fragment_length()
    config.env, config.env_runner_cls, config.create_local_env_runner = None, Runner, True
    config.num_env_runners = config.num_learners = config.num_aggregator_actors_per_learner = 0
    config.num_gpus_per_learner, config.rollout_fragment_length = int(gpu), fragment
    config.evaluation_interval, config.evaluation_num_env_runners = None, 0
    config.evaluation_parallel_to_training = False
    # PPO's check of the fragment against the batch would count no workers.
    config.validate_train_batch_size_vs_rollout_fragment_length = _no_check
    algorithm = algorithm_class.__new__(algorithm_class)
    # Left to itself, it makes a folder in ~/ray_results.
    algorithm._setup_logdir = lambda: setattr(algorithm, "_logdir", folder)
    token = POLICY.set(policy)
    try:
        algorithm.__init__(config=config)
    finally:
        POLICY.reset(token)
    # The ratio of updates to steps is worked out from it.
    with unfrozen(algorithm.config):
        algorithm.config.num_env_runners = workers
    return algorithm


def _no_check() -> None: ...


def learner_of(algorithm: Any) -> Any:
    return algorithm.learner_group._learner


def has_own_runner_connectors(config: Any) -> bool:
    return bool(config._env_to_module_connector or config._module_to_env_connector)


def set_iteration(algorithm: Any, iterations: int) -> None:
    algorithm._iteration = iterations


def change_settings(algorithm: Any, changed: Any, keys: Collection[str]) -> None:
    """Gives these keys the values that they have in the config `changed`."""
    learner = learner_of(algorithm)
    for config in (algorithm.config, learner.config):
        with unfrozen(config):
            for key in keys:
                setattr(config, key, getattr(changed, key))
            if "train_batch_size" in keys:
                config.train_batch_size_per_learner = changed.train_batch_size_per_learner
    for piece in learner._learner_connector.connectors if learner._learner_connector else ():
        for key in {"gamma", "lambda_"}.intersection(keys, vars(piece)):
            setattr(piece, key, getattr(changed, key))


@contextmanager
def unfrozen(config: Any) -> Iterator[None]:
    was_frozen, config._is_frozen = config._is_frozen, False
    yield
    config._is_frozen = was_frozen
