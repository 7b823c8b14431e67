"""Checks between settings, and the defaults that depend on other settings."""

from collections.abc import MutableMapping
from typing import Any

from rlrun.experiment.algorithms import DQN, DREAMER, OFFLINE, PPO, REPLAY, VTRACE
from rlrun.experiment.combining import SEQUENCE_LENGTH
from rlrun.experiment.installed import MODEL_DEFAULTS
from rlrun.experiment.settings import Settings
from rlrun.notices import Level


class Consistency:
    """Reads through to the defaults. Changes a default quietly, and a typed value only with a notice."""

    def __init__(self, settings: Settings, defaults: MutableMapping[str, Any]) -> None:
        self.settings, self.defaults, self.algorithm = settings, defaults, settings.algorithm

    def settle(self) -> None:
        if self.algorithm in PPO + VTRACE:
            self._minibatches()
        if self.algorithm in REPLAY:
            self._replay()
        if self.algorithm in DQN:
            self._recurrence()
        if self.algorithm in DREAMER + OFFLINE:
            self._beyond_the_algorithm()
        self._losses()
        self._evaluation()

    def __getitem__(self, name: str) -> Any:
        return self.settings.values[name] if name in self.settings.values else self.defaults.get(name)

    def _typed(self, name: str) -> bool:
        return name in self.settings.values

    def _say(self, level: Level, code: str, names: str, message: str) -> None:
        """At the first of these settings that the file has."""
        name = next((name for name in names.split() if self._typed(name)), None)
        if name:
            self.settings.say_of(name, level, code, message)
        elif level == "error":
            self.settings.findings.error(code, f"The default {names.split()[0]} {message}", None)

    def _minibatches(self) -> None:
        batch, minibatch = self["train_batch_size"], self["minibatch_size"]
        if minibatch is None or minibatch <= batch:
            return
        if self._typed("minibatch_size"):
            self._say("error", "value", "minibatch_size", f"must not exceed the batch, which is {batch:,}.")
        else:
            self._say(
                "info", "lowered", "train_batch_size", f"lowers minibatch_size from {minibatch} to match."
            )
            self.defaults["minibatch_size"] = batch

    def _replay(self) -> None:
        fragment, n_step = self["rollout_fragment_length"], self["n_step"]
        longest = n_step if isinstance(n_step, int) else n_step[1]
        if fragment != "auto" and fragment < longest and self._typed("rollout_fragment_length"):
            message = f"is raised to n_step, {longest}, as classic RLlib raised it."
            self._say("warning", "replaced", "rollout_fragment_length", message)
            self.settings.values["rollout_fragment_length"] = longest
        if not self["replay_buffer_config.prioritized"]:
            names = "replay_buffer_config.alpha replay_buffer_config.beta replay_buffer_config.eps"
            for name in names.split():
                self._say("info", "ignored", name, "has no effect, since replay is not prioritised.")
        if self["exploration_temperature"]:
            self._say("warning", "ignored", "epsilon", "has no effect beside an exploration temperature.")

    def _recurrence(self) -> None:
        if self["model_config.use_lstm"]:
            self.defaults.setdefault(SEQUENCE_LENGTH, MODEL_DEFAULTS["max_seq_len"])
            if self["num_atoms"] > 1:
                self._say(
                    "error", "unsupported", "num_atoms", "must be 1: RLlib's loss has no atoms for an LSTM."
                )
        elif self.algorithm == "R2D2":
            self._say(
                "error", "value", "model_config.use_lstm", "must be true for R2D2. Without it, run DQN."
            )
        elif self["burn_in"] and not self["rl_module_spec.module_class"]:
            self._say("error", "value", "burn_in", "needs `use_lstm: true` in the model's settings.")

    def _losses(self) -> None:
        if self.algorithm in PPO and not self["use_gae"] and self["batch_mode"] == "truncate_episodes":
            self._say("error", "value", "use_gae", "needs `batch_mode: complete_episodes`.")
        if self.algorithm in DQN and self["v_min"] >= self["v_max"]:
            self._say("error", "value", "v_min v_max", "leaves no range: v_min must be below v_max.")
        if self.algorithm == "TQC" and self["top_quantiles_to_drop_per_net"] >= self["n_quantiles"]:
            self._say("error", "value", "top_quantiles_to_drop_per_net n_quantiles", "leaves no quantile.")
        if self.algorithm == "BC" and self["beta"]:
            self._say("error", "value", "beta", "must be 0 for BC. With more, run MARWIL.")
        if self.algorithm in DREAMER and self["train_actor"] and not self["train_critic"]:
            self._say("error", "value", "train_critic", "needs `train_actor: false` too.")

    def _beyond_the_algorithm(self) -> None:
        """What DreamerV3 and the offline algorithms cannot do."""
        offline = self.algorithm in OFFLINE
        reasons = {
            "policies": "has only one agent",
            "env_to_module_connector": "takes no connectors; use a wrapper",
            "module_to_env_connector": "takes no connectors; use a wrapper",
            "learner_connector": offline and "takes no connectors; edit the data",
            "model_config.use_lstm": "takes no LSTM",
            "num_learners": not offline and self["num_learners"] > 1 and "has one learner",
        }
        for name, reason in reasons.items():
            if reason and self[name]:
                self._say("error", "unsupported", name, f"cannot be run: {self.algorithm} {reason}.")
        if offline and self["min_sample_timesteps_per_iteration"]:
            message = "has no effect, as nothing is sampled. Use min_train_timesteps_per_iteration."
            self._say("info", "ignored", "min_sample_timesteps_per_iteration", message)
            self.settings.take("min_sample_timesteps_per_iteration")
        for name in self.settings.values if not offline else ():
            if name in ("grad_clip", "adam_epsilon") or name.startswith("model_config."):
                message = "has no effect: DreamerV3 has model_size, and a clip for each of its networks."
                self._say("warning", "ignored", name, message)

    def _evaluation(self) -> None:
        self.defaults["evaluation_config.explore"] = self["explore"] and self.algorithm not in DQN
        if self["evaluation_duration"] == "auto":
            message = "is replaced by the default: evaluation runs between iterations, not beside them."
            self._say("warning", "replaced", "evaluation_duration", message)
            self.settings.take("evaluation_duration")
            self.settings.take("evaluation_duration_unit")
        if cases := self["evaluation_cases"]:
            self.defaults["evaluation_duration"] = len(cases)
            if self["evaluation_duration_unit"] != "episodes":
                self._say(
                    "error", "value", "evaluation_duration_unit", "must be episodes with evaluation_cases."
                )
            elif self["evaluation_duration"] % len(cases):
                message = f"must be the number of cases, {len(cases)}, or a multiple of it."
                self._say("error", "value", "evaluation_duration", message)
        if not self["evaluation_interval"]:
            message = "has no effect during training without evaluation_interval."
            if cases:
                self._say("warning", "ignored", "evaluation_cases", message)
            self._say("info", "ignored", "evaluation_duration evaluation_num_env_runners", message)
