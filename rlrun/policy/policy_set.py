"""A trial's policies, as the actor of a stepping loop and as saved state."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rlrun.envs.interface import EnvShape, SubEnvs
from rlrun.envs.spaces import space_from_data, space_to_data
from rlrun.experiment.trial import Trial
from rlrun.notices import UserError
from rlrun.policy.mapping import PolicyMapping
from rlrun.policy.policy import Policy
from rlrun.policy.user_code import CONFIG_KEYS, UserCode
from rlrun.rollout.fragment import join_columns, prefixed, under
from rlrun.rollout.lanes import Columns, Episode, Follower, Lane
from rlrun.runs.records import State
from rlrun.seeds import derive_seed


class PolicySet:
    def __init__(self, trial: Trial, shape: EnvShape) -> None:
        self.trial, self.shape = trial, shape
        self.user_code = UserCode(trial, shape) if any(trial.config[key] for key in CONFIG_KEYS) else None
        self.mapping = PolicyMapping(trial, self.user_code.connectors.shape if self.user_code else shape)
        self.policies = {name: Policy(trial, name, *spaces) for name, spaces in self.mapping.spaces.items()}
        if self.user_code:
            self.user_code.attach(self.policies, self.mapping.trained)

    @classmethod
    def from_state(cls, trial: Trial, learned: State) -> "PolicySet":
        """Needs no env."""
        policies = cls(trial, shape_from_data(learned.values["env"]))
        policies.load(learned.arrays)
        return policies

    def weights(self, *, with_targets: bool = True) -> Columns:
        """Copies of the weights and filters."""
        arrays = self.user_code.state(with_learners=with_targets) if self.user_code else {}
        for name, policy in self.policies.items():
            tensors = policy.module.state_dict()
            kept = [
                key for key in tensors if with_targets or not key.startswith(("target_", "_target_", "_old_"))
            ]
            arrays |= prefixed(
                f"{name}/weights/", {key: tensors[key].numpy(force=True).copy() for key in kept}
            )
            if policy.filter is not None:
                arrays[f"{name}/filter"] = policy.filter.moments
        return arrays

    def load(self, arrays: Columns) -> None:
        """In place, so that captured graphs and optimizers go on reading the same tensors."""
        if self.user_code:
            self.user_code.load(arrays)
        for name, policy in self.policies.items():
            weights = under(f"{name}/weights/", arrays)
            for key, tensor in policy.module.state_dict().items():
                if key not in weights or weights[key].shape != tensor.shape:
                    raise UserError(
                        f"The saved weights do not fit the model of {name}: they differ at {key}."
                    )
                tensor.copy_(torch.tensor(weights[key]))
            if policy.filter is not None:
                policy.filter.load(np.array(arrays[f"{name}/filter"]))

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        for name, policy in self.policies.items():
            policy.random.seed(derive_seed(seed, name))


class TrainingActor:
    """Draws from the process's random streams, and teaches the filters."""

    def __init__(self, policies: PolicySet, *, explore: bool) -> None:
        self._mapping, self._policies, self._explore = policies.mapping, policies.policies, explore
        self._user_code = policies.user_code

    def follow(self, envs: SubEnvs) -> Follower | None:
        code, frozen = self._user_code, isinstance(self, EvaluationActor)
        return code.actor(self, envs, explore=self._explore, frozen=frozen) if code else None

    def policy_for(self, agent: Hashable, episode: Episode) -> str:
        return self._mapping(agent, episode.start.id)

    def act(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        return self._policies[policy].act(lanes, explore=self._explore, observe=True, clock=clock)

    def inputs(self, policy: str, lanes: Sequence[Lane]) -> Columns:
        return self._policies[policy].inputs(lanes)


class EvaluationActor(TrainingActor):
    """Leaves the filters alone. Exploring, it gives each move a random stream that its episode fixes."""

    def __init__(self, policies: PolicySet, *, explore: bool, clock: int) -> None:
        super().__init__(policies, explore=explore)
        self.clock = clock

    def act(self, policy: str, lanes: Sequence[Lane], clock: int) -> tuple[Sequence[Any], Columns]:
        chosen = self._policies[policy]
        if not (self._explore or chosen.draws_when_greedy):
            return chosen.act(lanes, explore=False, observe=False, clock=self.clock)
        streams = [(lane.episode.start.id, str(lane.agent), lane.episode.length) for lane in lanes]
        if chosen.takes_streams:
            return chosen.act(lanes, explore=True, observe=False, clock=self.clock, streams=streams)
        moves = []
        for lane, stream in zip(lanes, streams, strict=True):
            seed = derive_seed(*stream)
            torch.default_generator.manual_seed(seed)
            if chosen.device.type == "cuda":
                torch.cuda.manual_seed(seed)
            chosen.random.seed(seed)
            moves.append(chosen.act([lane], explore=self._explore, observe=False, clock=self.clock))
        return [actions[0] for actions, _ in moves], join_columns([columns for _, columns in moves])


def shape_to_data(shape: EnvShape) -> dict[str, Any]:
    agents = [
        {
            "agent": agent if isinstance(agent, str | int) else str(agent),
            "observation_space": space_to_data(observation_space),
            "action_space": space_to_data(action_space),
        }
        for agent, (observation_space, action_space) in shape.spaces.items()
    ]
    return {"kind": shape.kind, "width": shape.width, "atari": shape.atari, "agents": agents}


def shape_from_data(data: Mapping[str, Any]) -> EnvShape:
    spaces = {
        agent["agent"]: (space_from_data(agent["observation_space"]), space_from_data(agent["action_space"]))
        for agent in data["agents"]
    }
    return EnvShape(kind=data["kind"], width=data["width"], atari=data["atari"], spaces=spaces)
