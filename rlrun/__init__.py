"""Reinforcement-learning runs on RLlib and Tune that spend exactly what they planned."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlrun.api.evaluation import EvaluationInterrupted as EvaluationInterrupted
    from rlrun.api.evaluation import compare as compare
    from rlrun.api.evaluation import evaluate as evaluate
    from rlrun.api.planning import plan as plan
    from rlrun.api.policies import export_onnx as export_onnx
    from rlrun.api.policies import load_policy as load_policy
    from rlrun.api.training import Interrupted as Interrupted
    from rlrun.api.training import Watcher as Watcher
    from rlrun.api.training import resume as resume
    from rlrun.api.training import train as train
    from rlrun.notices import RunFailure as RunFailure
    from rlrun.notices import UserError as UserError

__version__ = "0.1.0"

# Each is imported when it is first used, so that `import rlrun` costs nothing.
_EXPORTS = {
    "api.planning": ("plan",),
    "api.training": ("train", "resume", "Watcher", "Interrupted"),
    "api.evaluation": ("evaluate", "compare", "EvaluationInterrupted"),
    "api.policies": ("load_policy", "export_onnx"),
    "notices": ("UserError", "RunFailure"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
        return getattr(import_module(f"rlrun.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
