"""Puts together the parts that train one trial, and keeps their state."""

from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from rlrun.budget.cadence import Cadence, cadence_of
from rlrun.envs.interface import EnvShape, SubEnvs
from rlrun.experiment.trial import Trial
from rlrun.import_paths import imported_files
from rlrun.notices import Notice, UserError
from rlrun.policy.policy import Policy, config_for
from rlrun.policy.policy_set import PolicySet, shape_to_data
from rlrun.policy.random_streams import load_streams, seed_process, streams_state
from rlrun.rollout.fragment import prefixed, under
from rlrun.runs.records import State
from rlrun.seeds import derive_seed
from rlrun.training.algorithm_hooks import AlgorithmHooks
from rlrun.training.crew import Hand, LocalHand, hire
from rlrun.training.cycles import CYCLE_CLASSES, Cycle
from rlrun.training.examiner import Examiner
from rlrun.training.learner import PolicyLearner
from rlrun.training.learner_team import Team, TeamLearner
from rlrun.training.pace import Pace
from rlrun.training.results import Metrics, Results
from rlrun.training.sampler import Sampler

WORK_FOR_THREADS = 2e7
"""Weights times rows of one update. Below it, handing work to a second thread takes longer than doing it."""


class Trainer:
    def __init__(self, trial: Trial, pace: Pace, results: Results) -> None:
        self.trial, self._pace, self._results = trial, pace, results
        self._hands: list[Hand] = []
        self.examiner: Examiner | None = None
        self.hooks: AlgorithmHooks | None = None
        self.team: Team | None = None
        self._evaluation_envs: SubEnvs | None = None

    def set_up(self, *, worker_processes: int, threads: int, gpu: bool) -> Generator[None, None, None]:
        pace, seed = self._pace, self.trial.seed
        assert seed is not None
        torch.set_num_threads(1)
        seed_process(derive_seed(seed, "envs"))
        shape = yield from self._open_envs(worker_processes)
        self.trial = trial = self._fitted_to(shape)
        torch.manual_seed(derive_seed(seed, "weights"))
        self.policies = policies = PolicySet(trial, shape)
        self.learners = {
            name: self._new_learner(policies.policies[name], gpu=gpu) for name in policies.mapping.trained
        }
        policies.seed(derive_seed(seed, "actions"))
        if self._hands and isinstance(self._hands[0], LocalHand):
            self._hands[0].worker.attach(policies)
        self._results.window = deque(maxlen=trial.config["metrics_num_episodes_for_smoothing"])
        self._results.multi_agent = shape.multi_agent
        self._results.notices += policies.mapping.notices
        cadence = self._cadence()
        self.sampler = Sampler(self._hands, policies, pace, self._results, sub_envs=cadence.sub_envs)
        rng = np.random.default_rng(derive_seed(seed, "batches"))
        self.cycle = self._cycle_class()(
            cadence=cadence,
            policies=policies,
            learners=self.learners,
            sampler=self.sampler,
            pace=pace,
            rng=rng,
        )
        pace.sub_envs = cadence.sub_envs * (1 + trial.config["evaluation_num_env_runners"])
        if trial.config["evaluation_interval"]:
            instances = sum(len(hand.running) for hand in self._hands) // shape.width
            self.examiner = Examiner(policies, pace, training_instances=instances, envs=self._evaluation_envs)
        if policies.user_code:
            self.hooks = AlgorithmHooks(
                lambda: self.trial, policies, self.sampler, self.examiner, pace, self._results
            )
            self.hooks.call("on_algorithm_init")
        workers_are_busy = cadence.cycle == "asynchronous" and trial.config["num_env_runners"]
        rows = cadence.minibatch_steps or cadence.batch_steps
        for learner in () if workers_are_busy else self.learners.values():
            if rows * sum(p.numel() for p in learner.policy.module.parameters()) > WORK_FOR_THREADS:
                learner.threads = threads

    def _open_envs(self, worker_processes: int) -> Generator[None, None, EnvShape]:
        pace, counts = self._pace, self._pace.counts
        stream = f"training from {counts.all_env_steps}"
        self._hands = hire(
            self.trial, processes=worker_processes, stream=stream, episodes=pace.limits.starts_left(counts)
        )
        for hand in self._hands:
            yield from hand.open(pace)
        return self._hands[0].shape

    def _new_learner(self, policy: Policy, *, gpu: bool) -> PolicyLearner:
        if self.trial.config["num_learners"] <= 1:
            return PolicyLearner(self.trial, policy, gpu=gpu)
        self.team = self.team or Team(self.trial, gpu=gpu)
        return TeamLearner(self.trial, policy, self.team, gpu=gpu)

    def _cadence(self) -> Cadence:
        return cadence_of(self.trial)

    def _cycle_class(self) -> type[Cycle]:
        return CYCLE_CLASSES[self._cadence().cycle]

    def with_own_metrics(self, result: Metrics) -> Metrics:
        """An iteration's result, with what only this kind of trainer knows."""
        return result

    def _fitted_to(self, shape: EnvShape) -> Trial:
        """A user's vector env decides how many sub-envs a worker has."""
        trial, key = self.trial, "num_envs_per_env_runner"
        place = trial.places.get(f"config.{key}")
        if shape.kind != "vector" or trial.config[key] == shape.width:
            return trial
        if place is not None:
            raise UserError(
                f"{place.key} is {trial.config[key]}, but the vector env has {shape.width} sub-envs. "
                f"Set it to {shape.width}."
            )
        message = f"The vector env has {shape.width} sub-envs. Tell the plan with `{key}: {shape.width}`."
        self._results.notices.append(Notice(level="info", code="vector-env", message=message))
        return replace(trial, config={**trial.config, key: shape.width})

    def source_files(self) -> list[str]:
        own = imported_files(self.trial.search_path[0]) if self.trial.search_path else []
        return sorted({*own, *(file for hand in self._hands for file in hand.source_files)})

    def learned(self) -> State:
        values: dict[str, Any] = {
            "trial": self.trial.as_data(),
            "env": shape_to_data(self.policies.shape),
            "learners": {},
        }
        arrays = self.policies.weights()
        for name, learner in self.learners.items():
            state = learner.state()
            values["learners"][name] = state.values
            arrays |= prefixed(f"{name}/learner/", state.arrays)
        return State(values=values, arrays=arrays)

    def load_learned(self, learned: State, *, keep_clocks: bool = False) -> None:
        self.policies.load(learned.arrays)
        for name, learner in self.learners.items():
            state = State(
                values=learned.values["learners"][name], arrays=under(f"{name}/learner/", learned.arrays)
            )
            learner.load(state, keep_clocks=keep_clocks)
        self.sampler.weights_changed()

    def own(self) -> State:
        cycle, streams = self.cycle.state(), streams_state(self._exploration_streams())
        values = {"cycle": cycle.values, "random": streams.values}
        return State(values=values, arrays=cycle.arrays | prefixed("random/", streams.arrays))

    def load_own(self, own: State) -> None:
        self.cycle.load(State(values=own.values["cycle"], arrays=own.arrays))
        load_streams(
            State(values=own.values["random"], arrays=under("random/", own.arrays)),
            self._exploration_streams(),
        )

    def reconfigure(self, changes: Mapping[str, Any]) -> None:
        self.trial = self.trial.with_config(changes)
        self.cycle.cadence = cadence_of(self.trial)
        for name, learner in self.learners.items():
            learner.reconfigure(config_for(self.trial, name))

    def close(self) -> None:
        for part in (*self._hands, self.examiner or self._evaluation_envs, self.team):
            if part is not None:
                part.close()
        self._hands, self.examiner, self._evaluation_envs, self.team = [], None, None, None

    def _exploration_streams(self) -> list[Any]:
        return [policy.random for policy in self.policies.policies.values()]
