"""The value of each setting that a file leaves out, and where that differs from classic RLlib."""

from functools import cache
from typing import Any

from rlrun.experiment.algorithms import CQL, DQN, IQL, REPLAY, SAC, VTRACE
from rlrun.experiment.classic_keys import EARLY
from rlrun.experiment.findings import shown
from rlrun.experiment.installed import DEFAULTS
from rlrun.experiment.rules import Applied
from rlrun.experiment.settings import Settings
from rlrun.experiment.vocabulary import CONFIG

# Settings that RLlib lacks, keeps under a private name, or whose default there does not suit rlrun.
_OWN: dict[str, Any] = {
    "horizon": None,
    "max_num_env_runner_restarts": 3,
    "adam_epsilon": 1e-8,
    "num_gpus": 0,
    "graph_capture": True,
    "replay_buffer_config.eps": 1e-6,
    "exploration_temperature": None,
    "burn_in": 0,
    "zero_init_states": False,
    "evaluation_config.env_config": {},
    "evaluation_cases": None,
    "learner_class": None,
    "env_to_module_connector": None,
    "module_to_env_connector": None,
    "learner_connector": None,
    "callbacks": [],
    "actions_in_input_normalized": None,
}
# As in the last RLlib that had it, but sampling in the trial and in fragments, so that its plan is exact.
_R2D2 = {
    "gamma": 0.997,
    "lr": 1e-4,
    "adam_epsilon": 1e-3,
    "train_batch_size": 1000,
    "target_network_update_freq": 1000,
    "training_intensity": 150,
    "replay_buffer_config.capacity": 100_000,
    "replay_buffer_config.prioritized": False,
    "zero_init_states": True,
    "model_config.use_lstm": True,
}

_SOFT_CLASSIC = {"model_config.fcnet_activation": ("relu", "tanh")}
_SAC_CLASSIC = {"actor_lr": (3e-4, 3e-5), "replay_buffer_config.prioritized": (False, True), **_SOFT_CLASSIC}
_DQN_CLASSIC = {
    "epsilon": ([[0, 1.0], [10_000, 0.02]], [[0, 1.0], [10_000, 0.05]]),
    "model_config.head_fcnet_hiddens": ([256], []),
}
CHANGED: dict[str, dict[str, tuple[Any, Any]]] = {
    "DQN": _DQN_CLASSIC,
    "R2D2": {**_DQN_CLASSIC, "batch_mode": ("complete_episodes", "truncate_episodes")},
    "SAC": _SAC_CLASSIC,
    "CQL": _SOFT_CLASSIC,
    "APPO": {
        "use_circular_buffer": (False, True),
        "target_network_update_freq": (0, 2),
        "model_config.vf_share_layers": (True, False),
    },
}
"""Defaults that bear on learning: those of RLlib's old API stack, and today's."""
CHANGED_SINCE_EARLY: dict[str, dict[str, tuple[Any, Any]]] = {
    "PPO": {"rollout_fragment_length": (200, "auto")},
    "DQN": {"rollout_fragment_length": (4, "auto")},
}


@cache
def defaults_of(algorithm: str) -> dict[str, Any]:
    """By dotted name, in the order of the tables. Callers must not change it."""
    known = {**DEFAULTS["all"], **DEFAULTS["DQN" if algorithm in DQN else algorithm], **_OWN}
    buffer = known.get("replay_buffer_config", {})
    known |= {f"replay_buffer_config.{key}": value for key, value in buffer.items()}
    known["replay_buffer_config.prioritized"] = algorithm in REPLAY
    if algorithm not in VTRACE:
        known["min_time_s_per_iteration"] = 0
    if algorithm in SAC + CQL + IQL:
        known["adam_epsilon"] = 1e-7
    if algorithm == "R2D2":
        known |= _R2D2
    rules = ((name, CONFIG.rule(name, algorithm)) for name in CONFIG.rules if name in known)
    return {name: rule.check(known[name]) for name, rule in rules if isinstance(rule, Applied)}


def warn_of_changed_defaults(settings: Settings) -> None:
    if not settings.classic or settings.algorithm is None:
        return
    changes = CHANGED.get(settings.algorithm, {})
    if not EARLY.isdisjoint(settings.classic):
        changes = changes | CHANGED_SINCE_EARLY.get(settings.algorithm, {})
    if settings.values.get("exploration_temperature"):
        changes = {name: change for name, change in changes.items() if name != "epsilon"}
    if changes := {name: change for name, change in changes.items() if name not in settings.values}:
        lines = [f"{name} was {shown(old)}, and is {shown(new)}." for name, (old, new) in changes.items()]
        restore = " ".join(f"--set 'config.{name}={shown(old)}'" for name, (old, _) in changes.items())
        first = (
            f"This file has classic keys, and leaves out {settings.algorithm} settings whose default changed."
        )
        message = "\n".join([first, *lines, "To train as classic RLlib did:", restore])
        settings.findings.add("warning", "changed-defaults", message, next(iter(settings.classic.values())))
