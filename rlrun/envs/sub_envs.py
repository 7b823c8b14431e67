"""Builds the sub-envs of one stepping loop."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium

from rlrun.envs.adapters import Adapter, Parallel, RLlibMultiAgent, SingleAgent, TurnBased
from rlrun.envs.atari import Game, Lives
from rlrun.envs.build import EnvContext, build_env
from rlrun.envs.interface import Outcome, Start, Step, SubEnvs, Turn
from rlrun.envs.vector import VectorEnvs
from rlrun.experiment.trial import Trial
from rlrun.notices import UserError

# An env can only be of these classes if their module has been imported, so none is imported to ask.
MULTI_AGENT_ADAPTERS = (
    ("ray.rllib.env.multi_agent_env", "MultiAgentEnv", RLlibMultiAgent),
    ("pettingzoo.utils.env", "ParallelEnv", Parallel),
    ("pettingzoo.utils.env", "AECEnv", TurnBased),
)


def open_envs(trial: Trial, places: Sequence[tuple[int, int]], *, in_waves: bool = False) -> SubEnvs:
    """An env for each (worker index, vector index); of a user's vector env, one for each worker.

    With `in_waves`, a vector env's sub-envs start their episodes together, each with its own seed or case.
    """

    def build(worker: int, vector: int) -> Any:
        workers = trial.config["num_env_runners"]
        context = EnvContext(
            trial.config["env_config"], worker_index=worker, vector_index=vector, num_workers=workers
        )
        return build_env(trial, context)

    first = build(*places[0])
    if isinstance(first, gymnasium.vector.VectorEnv):
        return VectorEnvs(
            [first, *(build(*place) for place in places[1:] if place[1] == 0)], in_waves=in_waves
        )
    adapter = _adapter_for(first, trial)
    return SeparateEnvs([adapter(first), *(adapter(build(*place)) for place in places[1:])])


def _adapter_for(env: Any, trial: Trial) -> type[Adapter]:
    for module, name, adapter in MULTI_AGENT_ADAPTERS:
        if module in sys.modules and isinstance(env, getattr(sys.modules[module], name)):
            return adapter
    if isinstance(env, Game):
        return Lives
    if all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        return SingleAgent
    raise UserError(
        f"{trial.env} gave a {type(env).__name__}. It must give a Gymnasium env or vector env, a "
        "PettingZoo env or an RLlib MultiAgentEnv, with its spaces set."
    )


class SeparateEnvs:
    """Sub-envs that are objects of their own, so that each can be stepped or left alone."""

    surplus_steps = 0

    def __init__(self, adapters: Sequence[Adapter]) -> None:
        self.adapters = adapters
        self.shape = adapters[0].shape()
        self.count = len(adapters)
        self.instances: Sequence[Any] = [adapter.env for adapter in adapters]

    def can_start(self, sub_env: int) -> bool:
        return True

    def start(self, starts: Mapping[int, Start]) -> Iterator[Turn]:
        return (self.adapters[sub_env].reset(start) for sub_env, start in starts.items())

    def step(self, steps: Sequence[Step]) -> Iterator[Turn]:
        # Lazily, so that the steps taken before an env fails are still counted.
        adapters = self.adapters
        return (adapters[step.sub_env].step(step.acting) for step in steps)

    def cut(self, sub_env: int) -> Sequence[Outcome]:
        return self.adapters[sub_env].cut()

    def close(self) -> None:
        for env in self.instances:
            if hasattr(env, "close"):
                env.close()
