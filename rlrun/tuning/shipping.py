"""Gathers what a cluster's nodes need and may not have: rlrun itself, and the code beside the file."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import rlrun
from rlrun.budget.spelling import in_bytes
from rlrun.experiment.records import Experiments
from rlrun.notices import UserError
from rlrun.runs import layout

MOST_BYTES = 200_000_000
_NOT_CODE = (layout.RUN, layout.LOCK, "pyvenv.cfg", "conda-meta")
"""A folder that holds one of these is a run or an environment."""


def gather_code(experiments: Experiments, target: Path) -> None:
    """The folder of the experiment file goes only if the file names a module in it."""
    names = {re.split(r"[:/.]", text.removeprefix("./"))[0] for text in _strings(experiments.resolved)} - {""}
    files: dict[Path, Path] = {}
    for root in map(Path, experiments.search_path):
        present = {path.stem for path in root.iterdir() if path.suffix == ".py" or _is_code_folder(path)}
        if names & present:
            files = {path.relative_to(root): path for path in _files_under(root)} | files
    sizes = {path: path.stat().st_size for path in files.values()}
    if sum(sizes.values()) > MOST_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise UserError(
            f"The files beside the experiment file come to {in_bytes(sum(sizes.values()))}, and at most "
            f"{in_bytes(MOST_BYTES)} are sent to a cluster. The largest is {largest}.\n"
            "Put the experiment file and its code in a folder of their own."
        )
    package = Path(rlrun.__file__).parent
    files |= {path.relative_to(package.parent): path for path in _files_under(package)}
    for name, source in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target / name)


def _is_code_folder(path: Path) -> bool:
    is_tooling = path.name.startswith(".") or path.name in ("__pycache__", "node_modules", "site-packages")
    return path.is_dir() and not is_tooling and not any((path / mark).exists() for mark in _NOT_CODE)


def _files_under(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if _is_code_folder(Path(folder, name))]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.is_file())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from (text for key, item in value.items() for text in (*_strings(item), *[key] * _is_path(key)))
    elif isinstance(value, Sequence):
        yield from (text for item in value for text in _strings(item))


def _is_path(key: object) -> bool:
    """Wrappers are named in keys. A plain key, such as `config`, may well be a folder's name by chance."""
    return isinstance(key, str) and (":" in key or "." in key)
