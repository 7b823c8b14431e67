"""Finds the object that an import path names, looking beside the experiment file first."""

import gc
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from rlrun.notices import UserError

EXTRAS = {
    "pettingzoo": "pettingzoo",
    "supersuit": "pettingzoo",
    "mpe2": "pettingzoo",
    "ale_py": "atari",
    "cv2": "atari",
    "av": "video",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
}


def install_hint(package: str) -> str:
    if package in EXTRAS:
        return f'Install it with `pip install ".[{EXTRAS[package]}]"` in the rlrun checkout.'
    return "Install it, or put it beside the experiment file."


def split_import_path(path: str) -> tuple[str, str]:
    """The module or file, and the name in it."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return module, name


def source_file(module: str, folders: Iterable[str]) -> Path | None:
    """Where `package.module` or `file.py` is written, found without importing anything."""
    stem = module.replace(".", "/")
    names = [module] if module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
    files = (Path(folder) / name for folder in folders for name in names if module)
    return next(filter(os.path.isfile, files), None)


@contextmanager
def fast_imports() -> Iterator[None]:
    """Imports make little garbage, and looking for it takes a fifth of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load_module(name: str, search_path: Sequence[str]) -> ModuleType:
    """Imports `package.module` or `file.py`. An error inside the module is the user's, and is let rise."""
    sys.path[:0] = [folder for folder in search_path if folder not in sys.path]
    if name.endswith(".py"):
        return _load_file(name, search_path)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UserError(f"There is no module {error.name}. {install_hint(error.name)}") from None


def load_object(path: str, search_path: Sequence[str]) -> Any:
    """Loads `package.module:name`, `package.module.Name` or `file.py:name`."""
    module_name, name = split_import_path(path)
    if not module_name:
        raise UserError(f"{path} is no import path. Write it as package.module:name or file.py:name.")
    module = load_module(module_name, search_path)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UserError(f"{module_name} has nothing named {name}.") from None


def imported_files(folder: str) -> list[str]:
    """The imported modules that lie in this folder, relative to it, without installed packages or rlrun."""
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if module is not None)
    paths = (Path(file) for file in files if isinstance(file, str) and file.startswith(folder))
    installed = (sys.prefix, sys.base_prefix, Path(__file__).parent)
    return sorted(
        {
            path.relative_to(folder).as_posix()
            for path in paths
            if path.is_relative_to(folder)
            and "site-packages" not in path.parts
            and not any(
                path.is_relative_to(root) and not Path(folder).is_relative_to(root) for root in installed
            )
        }
    )


def _load_file(name: str, search_path: Sequence[str]) -> ModuleType:
    candidates = [(Path(folder) / name).resolve() for folder in (*search_path, ".")]
    file = next((path for path in candidates if path.is_file()), None)
    if file is None:
        raise UserError(f"There is no file {name} beside the experiment file or in the working folder.")
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))
    # Under its own name where that is free, so that an import of it elsewhere gives the same module.
    for module_name in (file.stem, str(file)):
        loaded = sys.modules.get(module_name)
        if loaded is None:
            break
        if Path(getattr(loaded, "__file__", None) or "").resolve() == file:
            return loaded
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[module_name]
        raise
    return module
