"""Records what rlrun must know of RLlib and Gymnasium without importing them.

Run it after an upgrade of either: python scripts/write_installed_table.py
"""

import ast
import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path

import ale_py
import gymnasium
import ray.rllib
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

TABLE = Path(__file__).parents[1] / "rlrun" / "experiment" / "installed.json"
RLLIB = Path(ray.rllib.__file__).parent
ALGORITHMS = ("PPO", "IMPALA", "APPO", "DQN", "SAC", "TQC", "DreamerV3", "BC", "MARWIL", "CQL", "IQL")
BUILDERS = (
    *("api_stack", "callbacks", "checkpointing", "debugging", "env_runners", "environment", "evaluation"),
    *("experimental", "fault_tolerance", "framework", "learners", "multi_agent", "offline_data"),
    *("python_environment", "reporting", "resources", "rl_module", "training"),
)
# The package that each family of Gymnasium's envs imports.
FAMILY_PACKAGES = {"box2d": "Box2D", "mujoco": "mujoco", "phys2d": "jax", "tabular": "jax"}
# Envs that never terminate, so that each episode lasts for the whole time limit.
ENDLESS = ("Pendulum", "HalfCheetah", "Swimmer", "Reacher", "Pusher", "HumanoidStandup")


def build_table():
    base = plain_attributes(AlgorithmConfig())
    defaults = {"all": base}
    for name in ALGORITHMS:
        module = importlib.import_module(f"ray.rllib.algorithms.{name.lower()}.{name.lower()}")
        own = plain_attributes(getattr(module, f"{name}Config")())
        defaults[name] = {key: value for key, value in own.items() if key not in base or base[key] != value}
    gymnasium.register_envs(ale_py)
    specs = [spec for spec in gymnasium.registry.values() if isinstance(spec.entry_point, str)]
    atari = sorted(spec.id for spec in specs if spec.entry_point.startswith("ale_py."))
    return {
        "defaults": defaults,
        "builders": {name: builder_arguments(name) for name in BUILDERS},
        "model_config": dataclasses.asdict(DefaultModelConfig()),
        "classic_model": AlgorithmConfig().model,
        "activations": sorted(torch.nn.modules.activation.__all__),
        "initializers": sorted(name for name in torch.nn.init.__all__ if name.endswith("_")),
        "learner_words": learner_words(),
        "envs": {spec.id: env_facts(spec) for spec in specs if spec.entry_point.startswith("gymnasium.")},
        "atari": atari,
        "example_envs": example_envs(),
    }


def plain_attributes(config):
    """Code and other values that no file can hold become None."""
    attributes = json.loads(json.dumps(vars(config), default=lambda _: None))
    for key in ("policies", "stats_cls_lookup", "model"):
        attributes[key] = None
    return attributes


def builder_arguments(name):
    parameters = inspect.signature(getattr(AlgorithmConfig, name)).parameters.values()
    return [p.name for p in parameters if p.name != "self" and p.kind is not p.VAR_KEYWORD]


def learner_words():
    files = [RLLIB / "utils" / "metrics" / "__init__.py", *(RLLIB / "core" / "learner").rglob("*learner.py")]
    for name in ALGORITHMS:
        folder = RLLIB / "algorithms" / name.lower()
        files += [folder / f"{name.lower()}.py", *folder.rglob("*learner.py")]
    return sorted({word for file in files for word in re.findall(r'"(\w+)"', file.read_text())})


def env_facts(spec):
    package = FAMILY_PACKAGES.get(spec.entry_point.split(".")[2])
    size, continuous = None, package == "mujoco" or None
    if package is None:
        with gymnasium.make(spec.id, disable_env_checker=True) as env:
            size = 4 * gymnasium.spaces.flatdim(env.observation_space)
            continuous = isinstance(env.action_space, gymnasium.spaces.Box)
    return {
        "time_limit": spec.max_episode_steps,
        "fixed_length": spec.name in ENDLESS,
        "observation_bytes": size,
        "continuous_actions": continuous,
        "package": package,
    }


def example_envs():
    """The module of each class among RLlib's example envs."""
    modules = {}
    for file in sorted((RLLIB / "examples" / "envs" / "classes").rglob("*.py")):
        if {"footsies", "utils"} & set(file.relative_to(RLLIB).parts):
            continue
        parts = file.relative_to(RLLIB).with_suffix("").parts
        module = ".".join(("ray", "rllib", *parts)).removesuffix(".__init__")
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                modules[node.name] = module
            elif isinstance(node, ast.Assign) and ast.unparse(node.value).startswith("make_multi_agent"):
                modules[ast.unparse(node.targets[0])] = module
    return modules


if __name__ == "__main__":
    TABLE.write_text(json.dumps(build_table(), indent=1) + "\n")
