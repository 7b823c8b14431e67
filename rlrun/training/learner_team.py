"""Several learners: each gives the gradient of a shard of the minibatch, and the trial applies the mean."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import ray
import torch
from gymnasium import Space
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rlrun.budget.allowance import deal
from rlrun.budget.cadence import CYCLES
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_module
from rlrun.notices import RunFailure, failure_text
from rlrun.policy.policy import Policy
from rlrun.rollout.lanes import Columns
from rlrun.seeds import derive_seed
from rlrun.training import rllib_learner
from rlrun.training.learner import PolicyLearner

RESTARTS = 3
SET_BY_CYCLES = ("rollout_fragment_length", "bc_iters")


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """All that a gradient depends on but the shard. So a member that dies loses nothing."""

    policy: str
    spaces: tuple[Space[Any], Space[Any]]
    config: Mapping[str, Any]
    set_by_cycles: Mapping[str, Any]
    tensors: Columns
    scheduled_at: int
    clock: int
    steps_trained: int


class Member:
    def __init__(self, trial: Trial, gpu: str | None) -> None:
        if gpu is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        torch.set_num_threads(1)
        self._trial, self._gpu = trial, gpu is not None
        self._learners: dict[str, PolicyLearner] = {}

    def gradient(
        self, briefing: Briefing, shard: Columns, seed: int
    ) -> tuple[list[Any], dict[str, Any]] | str:
        """Of each parameter, and what the loss logged; or the text of a failure."""
        try:
            learner = self._briefed(briefing)
            torch.manual_seed(seed)
            rllib, batch = (
                learner.rllib,
                {briefing.policy: learner.policy.nest(learner.policy.tensors(shard))},
            )
            losses = rllib.compute_losses(fwd_out=rllib.module.forward_train(batch), batch=batch)
            gradients = rllib.compute_gradients(losses)
        except Exception as error:
            return failure_text(error)
        logged = {**rllib.metrics.values, "total_loss": losses[briefing.policy]}
        return [_array(gradients.get(one)) for one in _parameters(rllib, briefing.policy)], {
            name: _array(value) for name, value in logged.items() if torch.is_tensor(value)
        }

    def _briefed(self, briefing: Briefing) -> PolicyLearner:
        name = briefing.policy
        if name not in self._learners:
            for module in self._trial.imports:
                load_module(module, self._trial.search_path)
            policy = Policy(self._trial, name, *briefing.spaces)
            self._learners[name] = PolicyLearner(self._trial, policy, gpu=self._gpu)
        learner = self._learners[name]
        if learner.policy.config != briefing.config:
            learner.reconfigure(briefing.config)
        vars(learner.rllib.config).update(briefing.set_by_cycles)
        with torch.no_grad():
            for key, tensor in _tensors(learner).items():
                tensor.copy_(torch.tensor(briefing.tensors[key]))
        rllib_learner.follow_schedules(learner.rllib, name, briefing.scheduled_at)
        learner.steps_trained = briefing.steps_trained
        learner.begin(briefing.clock)
        return learner


class Team:
    """The members serve all of a trial's policies. They use the CPUs and GPUs that the trial holds."""

    def __init__(self, trial: Trial, *, gpu: bool) -> None:
        count = trial.config["num_learners"]
        gpus = [str(one) for one in ray.get_gpu_ids()] if gpu else []
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        member: Any = ray.remote(
            num_cpus=0, max_restarts=RESTARTS, max_task_retries=RESTARTS, scheduling_strategy=here
        )(Member)
        trial = replace(trial, places={})
        self.members = [
            member.remote(trial, gpus[index % len(gpus)] if gpus else None) for index in range(count)
        ]

    def close(self) -> None:
        for member in self.members:
            ray.kill(member)


class TeamLearner(PolicyLearner):
    """Gradients are weighted by their shards' real rows and clipped after that, as one learner's would be."""

    def __init__(self, trial: Trial, policy: Policy, team: Team, *, gpu: bool = False) -> None:
        super().__init__(trial, policy, gpu=gpu)
        self._team, self._seed = team, trial.seed or 0
        self._scheduled_at = self._updates_on_batch = 0
        self._is_vtrace = CYCLES[trial.run] == "asynchronous"

    def begin(self, clock: int) -> None:
        self._scheduled_at, self._updates_on_batch = self._clock, 0
        super().begin(clock)

    def update(self, minibatch: Columns, *, log: bool) -> None:
        rllib, policy = self.rllib, self.policy
        unit = rllib.config.rollout_fragment_length if self._is_vtrace and not policy.recurrent else 1
        shards = shards_of(minibatch, len(self._team.members), unit=unit, overlap=self._is_vtrace)
        sizes = [shard["loss_mask"].sum() if "loss_mask" in shard else _length(shard) for shard in shards]
        weights = [float(size / sum(sizes)) for size in sizes]
        gradients, logged = zip(*self._answers(shards), strict=True)
        means = {
            parameter: torch.tensor(_mean(parts, weights), device=parameter.device)
            for parameter, *parts in zip(_parameters(rllib, policy.name), *gradients, strict=True)
            if parts[0] is not None
        }
        for name in logged[0]:
            parts = [values[name] for values in logged]
            is_per_row = name == "td_error" or parts[0].size > 1
            self._logged[name] = torch.tensor(np.concatenate(parts) if is_per_row else _mean(parts, weights))
        rllib.apply_gradients(rllib.postprocess_gradients(means))

    def _answers(self, shards: Sequence[Columns]) -> list[Any]:
        policy, config = self.policy, self.rllib.config
        briefing = ray.put(
            Briefing(
                policy=policy.name,
                spaces=(policy.observation_space, policy.action_space),
                config=policy.config,
                set_by_cycles={key: getattr(config, key) for key in SET_BY_CYCLES if hasattr(config, key)},
                tensors={key: _array(tensor) for key, tensor in _tensors(self).items()},
                scheduled_at=self._scheduled_at,
                clock=self._clock,
                steps_trained=self.steps_trained,
            )
        )
        self._updates_on_batch += 1
        moment = (policy.name, self.steps_trained, self._updates_on_batch)
        seeds = [derive_seed(self._seed, "learners", *moment, index) for index in range(len(shards))]
        tasks = zip(self._team.members, shards, seeds, strict=False)
        try:
            answers = ray.get(
                [member.gradient.remote(briefing, shard, seed) for member, shard, seed in tasks]
            )
        except ray.exceptions.RayActorError:
            raise RunFailure(
                "A learner's process died again and again. Its output is in the run's log."
            ) from None
        if failure := next((answer for answer in answers if isinstance(answer, str)), None):
            raise RunFailure(failure)
        return answers


def shards_of(minibatch: Columns, count: int, *, unit: int, overlap: bool) -> list[Columns]:
    """Up to `count` shards of whole units, each with a row to learn from.

    With `overlap` each also gets the next unit, masked: V-trace bootstraps a trajectory from the next.
    """
    shards = []
    for first, last in pairwise([0, *accumulate(deal(_length(minibatch) // unit, count))]):
        rows = slice(first * unit, (last + overlap) * unit)
        shard = {name: column[rows] for name, column in minibatch.items()}
        if overlap:
            shard["loss_mask"] = shard["loss_mask"].copy()
            shard["loss_mask"][(last - first) * unit :] = False
        if last > first and ("loss_mask" not in shard or shard["loss_mask"].any()):
            shards.append(shard)
    return shards


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _mean(parts: Sequence[Any], weights: Sequence[float]) -> Any:
    return sum(part * weight for part, weight in zip(parts, weights, strict=True))


def _array(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else tensor.numpy(force=True)


def _parameters(rllib: Any, policy: str) -> list[torch.Tensor]:
    optimizers = rllib_learner.optimizers(rllib, policy).values()
    return [one for optimizer in optimizers for group in optimizer.param_groups for one in group["params"]]


def _tensors(learner: PolicyLearner) -> dict[str, torch.Tensor]:
    return learner.policy.module.state_dict() | rllib_learner.coefficients(learner.rllib, learner.policy.name)
