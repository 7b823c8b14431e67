"""The one env runner that an Algorithm sees. All of rlrun's workers are behind it."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import ray
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import metrics as names

from rlrun.notices import RunFailure
from rlrun.policy.policy import Policy

POLICY: ContextVar[Policy] = ContextVar("policy")
"""Set while an Algorithm is built. Its config is copied and pickled, so that cannot carry it."""


class Runner(EnvRunner):
    def __init__(self, *, config: Any, **keywords: Any) -> None:
        super().__init__(config=config, **keywords)
        policy = POLICY.get()
        self.module = policy.module
        self._spaces = (policy.observations.space, policy.actions.space)
        self._returns: defaultdict[str, float] = defaultdict(float)
        self.take_episodes: Callable[[int | None], list[Any]] = _outside_training_step
        self.weights_changed: Callable[[], None] = lambda: None

    def sample(self, *, num_timesteps: int | None = None, **others: Any) -> list[Any]:
        if others.get("explore") == self.config.explore:
            del others["explore"]
        if asked := [name for name, value in others.items() if value or (name, value) == ("explore", False)]:
            raise RunFailure(
                f"rlrun's env runner has no sample({asked[0]}=...). It takes only num_timesteps."
            )
        episodes = self.take_episodes(num_timesteps)
        self._count(episodes)
        return episodes

    def get_metrics(self) -> Any:
        return self.metrics.reduce()

    def get_spaces(self) -> dict[str, Any]:
        return dict.fromkeys((INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID), self._spaces)

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        if weights := state.get("rl_module"):
            weights = ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights
            self.module.set_state(weights.get(DEFAULT_MODULE_ID, weights))
            self.weights_changed()

    def assert_healthy(self) -> None: ...

    def _count(self, episodes: list[Any]) -> None:
        log, steps = self.metrics.log_value, sum(map(len, episodes))
        ended = [episode for episode in episodes if episode.is_done]
        for key, value in (
            ((names.NUM_ENV_STEPS_SAMPLED,), steps),
            ((names.NUM_AGENT_STEPS_SAMPLED, DEFAULT_AGENT_ID), steps),
            ((names.NUM_MODULE_STEPS_SAMPLED, DEFAULT_MODULE_ID), steps),
            ((names.NUM_EPISODES,), len(ended)),
        ):
            log(key, value, reduce="sum")
            log((f"{key[0]}_lifetime", *key[1:]), value, reduce="lifetime_sum")
        for episode in episodes:
            self._returns[episode.id_] += float(episode.get_return())
        window = self.config.metrics_num_episodes_for_smoothing
        for episode in ended:
            log(names.EPISODE_RETURN_MEAN, self._returns.pop(episode.id_), window=window)
            log(names.EPISODE_LEN_MEAN, episode.t, window=window)


def _outside_training_step(steps: int | None) -> list[Any]:
    raise RunFailure("Your Algorithm samples outside its training_step(), where there is no budget for it.")
