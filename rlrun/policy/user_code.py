"""A trial's connectors and callbacks in one process, and what a worker's have to tell the trial's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rlrun.envs.build import EnvContext
from rlrun.envs.interface import EnvShape, SubEnvs
from rlrun.experiment.trial import Trial
from rlrun.notices import UserError
from rlrun.policy import connector_state
from rlrun.policy.callbacks import Callbacks, Config, Journal, StandIn, SubEnvList
from rlrun.policy.connectors import Connectors, LearnerConnector
from rlrun.policy.episode_actor import EpisodeActor
from rlrun.policy.episodes import to_episodes, with_edits
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import Fragment
from rlrun.rollout.lanes import Actor, Columns

CONFIG_KEYS = (
    *("env_to_module_connector", "module_to_env_connector", "learner_connector"),
    *("callbacks", "callback_functions"),
)


@dataclass(frozen=True)
class News:
    """Of one worker's round."""

    logged: list[tuple[Any, Any, dict[str, Any]]]
    connectors: Any
    """None where the worker's pieces are the trial's own."""


class UserCode:
    def __init__(self, trial: Trial, shape: EnvShape) -> None:
        self._trial, self._shape = trial, shape
        self.connectors, self.callbacks = Connectors(trial, shape), Callbacks(trial)
        self.metrics, self.evaluation_metrics = MetricsLogger(root=True), MetricsLogger(root=True)
        self._journal = Journal()
        self._runners: dict[SubEnvs, list[Any]] = {}

    def attach(self, policies: Mapping[str, Policy], trained: Sequence[str]) -> None:
        """The policies are built after the connectors, which give them their spaces."""
        self._policies, self.modules = policies, {name: policy.module for name, policy in policies.items()}
        connected = trained if self._trial.config["learner_connector"] else ()
        self._to_learners = {name: LearnerConnector(self._trial, policies[name]) for name in connected}
        # A state that cannot be saved is better found now than at the first checkpoint.
        self.state(with_learners=True)

    def seat_training_envs(self, envs: SubEnvs, places: Sequence[tuple[int, int]]) -> None:
        """Makes a stand-in for each env runner that these envs would belong to."""
        instances, width = iter(envs.instances), 1 if envs.shape.kind == "vector" else None
        self._runners[envs] = [
            self._runner([next(instances) for _ in list(own)[:width]], envs.shape, worker, evaluates=False)
            for worker, own in groupby(worker for worker, _ in places)
        ]

    def runners(self, envs: SubEnvs) -> list[Any]:
        """An evaluation may add envs as it goes, so there each has a runner of its own."""
        runners = self._runners.setdefault(envs, [])
        if not runners or runners[0].config.in_evaluation:
            runners += [
                self._runner([env], envs.shape, 0, evaluates=True) for env in envs.instances[len(runners) :]
            ]
        return runners

    def actor(self, inner: Actor, envs: SubEnvs, *, explore: bool, frozen: bool) -> EpisodeActor | None:
        """None if nothing needs episode objects."""
        self.runners(envs)
        connectors = self.connectors
        if not connectors.pieces and not any(hook.startswith("on_episode") for hook in self.callbacks.hooks):
            return None
        if frozen:
            connectors = self._evaluation_connectors
            connector_state.load_state(
                connectors.pieces, connector_state.packed_state(self.connectors.pieces)
            )
        return EpisodeActor(
            inner=inner,
            policies=self._policies,
            shape=self._shape,
            connectors=connectors,
            frozen=connector_state.Frozen(connectors.pieces) if frozen else None,
            callbacks=self.callbacks,
            runners=lambda: self.runners(envs),
            explore=explore,
        )

    def end_round(self, fragment: Fragment, envs: SubEnvs, *, apart: bool) -> News:
        """In the worker. `on_sample_end` may edit the fragment."""
        if "on_sample_end" in self.callbacks.hooks:
            episodes = {name: to_episodes(rows, self._policies[name]) for name, rows in fragment.items()}
            samples = [episode for chunks in episodes.values() for episode in chunks]
            runner = self.runners(envs)[0]
            self.callbacks("on_sample_end", env_runner=runner, metrics_logger=runner.metrics, samples=samples)
            for name, rows in fragment.items():
                fragment[name] = with_edits(rows, self._policies[name], episodes[name])
        return News(
            self._journal.take(), connector_state.take_news(self.connectors.pieces) if apart else None
        )

    def take_in(self, fragments: Sequence[Fragment], news: Sequence[News]) -> bool:
        """In the trial. Learner connectors edit the fragments. True if workers' pieces are now behind."""
        for key, value, settings in (entry for item in news for entry in item.logged):
            self.metrics.log_value(key, value, **settings)
        for fragment in fragments:
            for name in sorted(fragment.keys() & self._to_learners.keys()):
                context = {"rl_module": self.modules, "shared_data": {}, "metrics": self.metrics}
                fragment[name] = self._to_learners[name](fragment[name], **context)
        states = [item.connectors for item in news if item.connectors is not None]
        return bool(states) and connector_state.merge_news(self.connectors.pieces, states)

    def state(self, *, with_learners: bool) -> Columns:
        parts = self._stateful() if with_learners else {"connectors": self.connectors.pieces}
        return {name: connector_state.packed_state(pieces) for name, pieces in parts.items() if pieces}

    def load(self, arrays: Columns) -> None:
        if self.connectors.pieces and "connectors" not in arrays:
            raise UserError("These weights were trained without connectors.")
        for name, pieces in self._stateful().items():
            if name in arrays:
                connector_state.load_state(pieces, arrays[name])

    def _stateful(self) -> dict[str, list[Any]]:
        to_learners = {f"{name}/learner_connector": each.pieces for name, each in self._to_learners.items()}
        return {"connectors": self.connectors.pieces, **to_learners}

    @cached_property
    def _evaluation_connectors(self) -> Connectors:
        return Connectors(self._trial, self._shape)

    def _runner(self, instances: Sequence[Any], shape: EnvShape, worker: int, *, evaluates: bool) -> Any:
        config = self._trial.config
        env = instances[0] if shape.kind == "vector" else SubEnvList(instances, shape)
        overrides = config["evaluation_config"].get("env_config") if evaluates else None
        context = EnvContext(
            {**config["env_config"], **(overrides or {})},
            worker_index=worker,
            num_workers=config["num_env_runners"],
        )
        runner = StandIn(
            "env_runner",
            config=Config(self._trial, env_config=context, in_evaluation=evaluates),
            env=env,
            num_envs=env.num_envs,
            worker_index=worker,
            module=self.modules if self._shape.multi_agent else next(iter(self.modules.values())),
            metrics=self.evaluation_metrics if evaluates else self._journal,
        )
        self.callbacks(
            "on_environment_created",
            env_runner=runner,
            metrics_logger=runner.metrics,
            env=env,
            env_context=context,
        )
        return runner
