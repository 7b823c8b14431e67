"""The RLlib config and the module of an algorithm that keeps its own loop. Neither needs Ray running."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rlrun.import_paths import load_object
from rlrun.policy.mapping import DEFAULT_POLICY

SETTINGS = "algorithm_settings"
"""The key of a trial's config under which the Algorithm's own settings are kept."""


def algorithm_class(run: str, search_path: Sequence[str]) -> Any:
    return load_object("rlrun.policy.dreamer:DreamerV3" if run == "DreamerV3" else run, search_path)


def algorithm_config(run: str, settings: Mapping[str, Any], search_path: Sequence[str]) -> Any:
    """The class's default config with these settings. Those that an update would lose go by its methods."""
    config, settings = algorithm_class(run, search_path).get_default_config(), copy.deepcopy(dict(settings))
    if model := settings.pop("model_config", None):
        config.rl_module(model_config=model)
    if paths := settings.pop("rl_module_spec", None):
        classes = {key: load_object(path, search_path) for key, path in paths.items() if path}
        config.rl_module(rl_module_spec=RLModuleSpec(**classes))
    for key in ("learner_class", "learner_connector"):
        if path := settings.pop(key, None):
            config.learners(**{key: load_object(path, search_path)})
    if isinstance(settings.get("n_step"), list):
        settings["n_step"] = tuple(settings["n_step"])
    if "train_batch_size" in settings:
        # SAC's default for each learner would win over it.
        settings.setdefault("train_batch_size_per_learner", settings["train_batch_size"])
    return config.update_from_dict(settings)


def build_own_module(
    run: str,
    config: Mapping[str, Any],
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    search_path: Sequence[str],
) -> Any:
    spec = algorithm_config(run, config[SETTINGS], search_path).get_rl_module_spec(
        spaces={DEFAULT_POLICY: (observation_space, action_space)}, inference_only=False
    )
    if any(base.__name__ == "DreamerV3RLModule" for base in spec.module_class.__mro__):
        from rlrun.policy.dreamer import acting_class

        spec.module_class = acting_class(spec.module_class, observation_space, action_space)
    return spec.build()
