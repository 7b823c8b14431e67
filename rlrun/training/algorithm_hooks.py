"""The callbacks that RLlib gives its Algorithm, with a stand-in for it, and with results in its layout."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rlrun.experiment.result_keys import COUNTERS
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, RunFailure
from rlrun.policy.callbacks import Config, StandIn
from rlrun.policy.mapping import DEFAULT_POLICY
from rlrun.policy.policy_set import PolicySet
from rlrun.training.examiner import Examiner
from rlrun.training.pace import Pace
from rlrun.training.results import Metrics, Results
from rlrun.training.sampler import Sampler

CUSTOM = "custom_metrics/"
UNDER_ENV_RUNNERS = {
    "episode_reward_mean": "episode_return_mean",
    "episode_reward_min": "episode_return_min",
    "episode_reward_max": "episode_return_max",
    "episode_len_mean": "episode_len_mean",
    "timesteps_total": "num_env_steps_sampled_lifetime",
    "timesteps_this_iter": "num_env_steps_sampled",
    "episodes_total": "num_episodes_lifetime",
    "episodes_this_iter": "num_episodes",
    "episodes": "num_episodes",
    "agent_reward_mean": "agent_episode_returns_mean",
    "policy_reward_mean": "module_episode_returns_mean",
}


class AlgorithmHooks:
    def __init__(
        self,
        trial: Callable[[], Trial],
        policies: PolicySet,
        sampler: Sampler,
        examiner: Examiner | None,
        pace: Pace,
        results: Results,
    ) -> None:
        """`trial` gives it as it stands, as PBT changes its config."""
        assert policies.user_code is not None
        self._trial = trial
        self._code = code = policies.user_code
        self._sampler, self._pace, self._results = sampler, pace, results
        self._awaited = {key for key in policies.trial.stop if key.startswith(CUSTOM)}
        self._evaluates = examiner is not None
        results.notices += code.callbacks.notices
        self._algorithm = StandIn(
            "algorithm",
            metrics=MetricsLogger(root=True),
            get_module=lambda module_id=DEFAULT_POLICY: code.modules.get(module_id),
            env_runner_group=_runner_group(self._on_training_runners),
            eval_env_runner_group=examiner
            and _runner_group(
                lambda function: [function(runner) for runner in code.runners(examiner.envs())]
            ),
            _counters=defaultdict(int),
        )
        if sampler.hands and not policies.trial.config["num_env_runners"]:
            vars(self._algorithm)["env_runner"] = self._on_training_runners(lambda runner: runner)[0]
        sampler.on_replaced = lambda workers: self.call(
            "on_env_runners_recreated",
            env_runner_group=self._algorithm.env_runner_group,
            env_runner_indices=workers,
            is_evaluation=False,
        )

    def call(self, hook: str, **arguments: Any) -> None:
        if hook not in self._code.callbacks.hooks:
            return
        algorithm, iteration = self._algorithm, self._pace.counts.iterations
        vars(algorithm).update(
            config=Config(self._trial(), in_evaluation=False),
            iteration=iteration,
            training_iteration=iteration,
        )
        if hook not in ("on_checkpoint_loaded", "on_env_runners_recreated"):
            arguments["metrics_logger"] = algorithm.metrics
        self._code.callbacks(hook, algorithm=algorithm, **arguments)
        # It may have set a module's weights, as self-play does.
        self._sampler.weights_changed()

    def evaluation(self, metrics: Metrics) -> Metrics:
        """Both are named as in a result."""
        own = {name.removeprefix("evaluation/"): value for name, value in metrics.items()}
        own |= _logged(self._code.evaluation_metrics)
        edited = self._shown_to("on_evaluate_end", "evaluation_metrics", own)
        return {
            f"{CUSTOM}evaluation/{name.removeprefix(CUSTOM)}"
            if name.startswith(CUSTOM)
            else f"evaluation/{name}": value
            for name, value in edited.items()
        }

    def result(self, metrics: Metrics) -> Metrics:
        result = self._shown_to("on_train_result", "result", metrics | _logged(self._code.metrics))
        result |= _logged(self._algorithm.metrics)
        if result.pop(f"{CUSTOM}done", None):
            self._pace.stop_reason = self._pace.stop_reason or "done"
        # A callback may log a name only later, so a missing one is no error.
        if self._pace.counts.episodes and (not self._evaluates or "evaluation/episodes" in result):
            names = ", ".join(name for name in result if name.startswith(CUSTOM)) or "nothing"
            for key in sorted(self._awaited - set(result)):
                message = f"The stop {key} cannot fire until your code logs it. So far it has logged {names}."
                self._results.notices.append(Notice(level="warning", code="unlogged-stop", message=message))
            self._awaited.clear()
        return result

    def _on_training_runners(self, function: Callable[[Any], Any]) -> list[Any]:
        values = []
        for hand in self._sampler.hands:
            if isinstance(answer := hand.apply(function), RunFailure):
                raise answer
            values += answer
        return values

    def _shown_to(self, hook: str, argument: str, metrics: Metrics) -> Metrics:
        """The metrics, with what the callbacks changed or added under any spelling."""
        names = {path: name for name in metrics for path in _spellings(name)} | {
            name: name for name in metrics
        }
        shown = _nested(
            {path: math.nan if metrics[name] is None else metrics[name] for path, name in names.items()}
        )
        before = _numbers(shown)
        self.call(hook, **{argument: shown})
        edits = {
            names.get(path) or CUSTOM + path.removeprefix(CUSTOM).removeprefix("env_runners/"): value
            for path, value in _numbers(shown).items()
            if path not in before or value != before[path]
        }
        if counts := sorted(edits.keys() & {*COUNTERS, "time_total_s"}):
            raise RunFailure(f"{hook} changed {', '.join(counts)}. The budget's counts cannot be edited.")
        return metrics | edits


def _runner_group(apply: Callable[[Any], list[Any]]) -> StandIn:
    def foreach_env_runner(
        func: Any, *, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> list[Any]:
        chosen = options.get("remote_worker_ids")
        outcomes = apply(
            lambda runner: (
                [func(runner, **(kwargs or {}))] if not chosen or runner.worker_index in chosen else []
            )
        )
        return [value for outcome in outcomes for value in outcome]

    # New weights reach the workers in any case.
    return StandIn(
        "env_runner_group", foreach_env_runner=foreach_env_runner, sync_weights=lambda *_, **__: None
    )


def _spellings(name: str) -> Sequence[str]:
    """Where RLlib's results have this metric."""
    family, slash, rest = name.partition("/")
    if name.startswith(f"{CUSTOM}evaluation/"):
        return [f"evaluation/env_runners/{rest.partition('/')[2]}"]
    if family == "evaluation":
        return [f"evaluation/{path}" for path in _spellings(rest)]
    if name.startswith(CUSTOM):
        return [f"env_runners/{rest}"]
    paths = [f"env_runners/{UNDER_ENV_RUNNERS[family]}{slash}{rest}"] if family in UNDER_ENV_RUNNERS else []
    return [*paths, UNDER_ENV_RUNNERS[name]] if name == "timesteps_total" else paths


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A name that goes on from another (`a/b` beside `a`) stays in one piece."""
    nested: dict[str, Any] = {}
    for path in sorted(flat, key=len):
        level, parts = nested, path.split("/")
        while len(parts) > 1 and isinstance(level.setdefault(parts[0], {}), dict):
            level = level[parts.pop(0)]
        level["/".join(parts)] = flat[path]
    return nested


def _numbers(nested: Mapping[Any, Any], prefix: str = "") -> Metrics:
    """Results hold numbers only."""
    flat: Metrics = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _numbers(value, f"{prefix}{key}/")
        elif isinstance(number := value.item() if getattr(value, "ndim", None) == 0 else value, Real):
            flat[f"{prefix}{key}"] = float(number) if math.isfinite(number) else None
    return flat


def _logged(logger: MetricsLogger) -> Metrics:
    return _numbers(logger.reduce(compile=True), CUSTOM)
