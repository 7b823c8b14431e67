"""Looks for the files and modules that an experiment names, without importing any."""

import os
import re
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlrun.experiment.findings import Findings, suggestion
from rlrun.import_paths import EXTRAS, install_hint, source_file, split_import_path
from rlrun.notices import Place

NOT_INSTALLED, MISSING_CODE = "not-installed", "missing-code"
_GYMNASIUM_EXTRAS = {"Box2D": "box2d", "mujoco": "mujoco", "jax": "jax"}
# In these every module is a file, so one that has moved can be told without importing the package.
_PLAIN_PACKAGES = ("ray", "pettingzoo", "mpe2")
_MAKES_NAMES = re.compile(
    r"import\s*\*|__getattr__|__dict__|sys\.modules|(globals|locals|vars|setattr|exec)\("
)


class Locator:
    def __init__(self, folders: Iterable[str], findings: Findings) -> None:
        self.folders = list(dict.fromkeys(folders))
        """Where code is looked for first. The working folder joins them if a module is only there."""
        self.cases: dict[Path, list[dict[str, Any]]] = {}
        """Cases files that were read, as every trial of a sweep may name the same."""
        self._findings = findings
        self._problems: dict[str, tuple[bool, str] | None] = {}
        self._misspelt: dict[str, str | None] = {}

    def path(self, name: str) -> Path | None:
        """The file or folder of this name, beside the experiment file or in the working folder."""
        for folder in (*self.folders, "."):
            try:
                if (path := Path(folder) / Path(name).expanduser()).exists():
                    return path.resolve()
            except (OSError, RuntimeError):
                continue
        return None

    def check_code(self, import_path: str, place: Place) -> None:
        module, name = split_import_path(import_path)
        self.check_module(module, place)
        if import_path not in self._misspelt:
            self._misspelt[import_path] = self._missing_name(module, name.partition(".")[0])
        if message := self._misspelt[import_path]:
            self._findings.add("warning", MISSING_CODE, f"{place.key}: {message}", place)

    def check_module(self, module: str, place: Place) -> None:
        """A missing package that pip can install is only a warning, as a plan needs none."""
        if module not in self._problems:
            self._problems[module] = self._problem(module)
        if problem := self._problems[module]:
            installable, message = problem
            if installable:
                self._findings.add("warning", NOT_INSTALLED, f"{place.key}: {message}", place)
            else:
                self._findings.error(MISSING_CODE, f"{place.key}: {message}", place)

    def _missing_name(self, module: str, name: str) -> str | None:
        """Only of a user's file that never mentions it, and cannot make names as it runs."""
        path = source_file(module, self.folders)
        if path is None or not os.access(path, os.R_OK) or not name.isascii():
            return None
        if path.name == "__init__.py" or path.with_suffix("").is_dir():
            return None  # A package's names include its modules.
        source = path.read_text(encoding="utf-8", errors="replace")
        if name in re.findall(r"\w+", source) or _MAKES_NAMES.search(source):
            return None
        defined = re.findall(r"^(?:class|def) (\w+)", source, re.MULTILINE)
        return f"{module} has nothing named {name}.{suggestion(name, defined)}"

    def _problem(self, module: str) -> tuple[bool, str] | None:
        if module.endswith(".py"):
            found = self.path(module)
            if found and not any((Path(folder) / module).exists() for folder in self.folders):
                self.folders.append(str(Path.cwd()))
            message = f"there is no file {module} beside the experiment file or in the working folder."
            return None if found else (False, message)
        top = module.partition(".")[0]
        if any(_holds(folder, top) for folder in self.folders):
            return None
        if top in _PLAIN_PACKAGES and (spec := find_spec(top)) and spec.submodule_search_locations:
            return _missing_within(Path(spec.submodule_search_locations[0]), module)
        if top in sys.modules or find_spec(top):
            return None
        if _holds(str(Path.cwd()), top):
            self.folders.append(str(Path.cwd()))
            return None
        if extra := _GYMNASIUM_EXTRAS.get(top):
            return True, f'training needs {top}. Install it with `pip install "gymnasium[{extra}]"`.'
        if top in EXTRAS:
            return True, f"training needs {top}. {install_hint(top)}"
        return False, f"there is no module {top}. {install_hint(top)}"


def _holds(folder: str, module: str) -> bool:
    sys.path_importer_cache.pop(folder, None)  # Its list of files may be older than the module.
    return PathFinder.find_spec(module, [folder]) is not None


def _missing_within(folder: Path, module: str) -> tuple[bool, str] | None:
    package, *parts = module.split(".")
    for part in parts:
        names = [path.name.partition(".")[0] for path in folder.glob("*")]
        if part not in names:
            moved = module.startswith("pettingzoo.mpe.")
            hint = " MPE's envs are in the package mpe2." if moved else suggestion(part, names)
            return False, f"the installed {package} has no module {part}.{hint}"
        package, folder = f"{package}.{part}", folder / part
    return None
