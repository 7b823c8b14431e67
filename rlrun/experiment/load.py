"""Reads an experiment file, or the same settings as data, into checked trials."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.experiment.assembling import Assembly
from rlrun.experiment.blocks import Block, Source, as_blocks
from rlrun.experiment.experiment_keys import MODULES
from rlrun.experiment.findings import Findings, Invalid, shown, suggestion
from rlrun.experiment.layering import Files
from rlrun.experiment.locating import Locator
from rlrun.experiment.overrides import read_overrides
from rlrun.experiment.points import PointReader
from rlrun.experiment.records import Experiment, Experiments, Scheduler
from rlrun.experiment.sweep import Room
from rlrun.notices import Notice, UserError

__all__ = ["Experiment", "Experiments", "Scheduler", "load_experiments"]

_LONGEST_NAME = 60


def load_experiments(
    file: Path | None,
    *,
    overrides: Sequence[str] = (),
    only: str | None = None,
    imports: Sequence[str] = (),
    inline: Mapping[str, Any] | None = None,
    search_path: Sequence[str] | None = None,
) -> Experiments:
    """Raises UserError with every error that was found. Changes none of its arguments.

    `inline` stands for a file's content, and `search_path` for the folder in which the file lies.
    """
    findings = Findings()
    files = Files(findings)
    if file is not None:
        trees = files.read(Path(file))
    else:
        start = Source(key=_inline_name(inline or {}))
        trees = files.split(as_blocks(inline, start), start, Path(), (Path("<inline>"),))
    folders = [str(Path.cwd())] * (file is None) + files.folders if search_path is None else search_path
    locator, room, modules = Locator(map(str, folders), findings), Room(findings), _modules(imports)
    changes, assemblies = read_overrides(overrides, trees, findings), {}
    for name, (tree, start) in _chosen(trees, only).items():
        reader = PointReader(experiment=start, imports=modules, locator=locator, findings=findings)
        own = [change for change in changes if change.experiment in (None, name)]
        assemblies[name] = Assembly(tree, own, reader, room)
    for assembly in assemblies.values():
        assembly.expand()
    storage_path = _storage_path(list(assemblies.values()))
    try:
        notices = findings.finish()
    except UserError as error:
        raise UserError([*error.notices, *_sound_ones(assemblies)]) from None
    stems = _stems(list(trees))
    return Experiments(
        name=stems[next(iter(assemblies))]
        if len(assemblies) == 1
        else _safe(Path(file or "experiments").stem),
        experiments=tuple(assembly.experiment(stems[name]) for name, assembly in assemblies.items()),
        resolved={name: assembly.written() for name, assembly in assemblies.items()},
        notices=notices,
        storage_path=storage_path,
        search_path=tuple(locator.folders),
    )


def _inline_name(inline: Mapping[str, Any]) -> str:
    parts = (inline.get(key) for key in ("env", "run"))
    names = [re.split(r"[:./]", part)[-1].lower() for part in parts if isinstance(part, str)]
    return "-".join(names) or "experiment"


def _modules(imports: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(MODULES(list(imports)))
    except Invalid as problem:
        raise UserError(f"--import {shown(list(imports))} {problem}") from None


def _chosen(trees: dict[str, tuple[Block, Source]], only: str | None) -> dict[str, tuple[Block, Source]]:
    if only is None:
        return trees
    if only not in trees:
        names = ", ".join(map(shown, trees))
        raise UserError(
            f"There is no experiment {shown(only)}.{suggestion(only, trees)}\nThe file has: {names}."
        )
    return {only: trees[only]}


def _sound_ones(assemblies: dict[str, Assembly]) -> list[Notice]:
    sound = [shown(name) for name, assembly in assemblies.items() if assembly.is_sound]
    message = f"Each of these can be taken alone, with --experiment NAME: {', '.join(sound)}."
    return (
        [Notice(level="info", code="experiments", message=message)]
        if 0 < len(sound) < len(assemblies)
        else []
    )


def _storage_path(assemblies: list[Assembly]) -> str | None:
    naming = [assembly.options for assembly in assemblies if assembly.options.values.get("storage_path")]
    if not naming:
        return None
    path = naming[0].values["storage_path"]
    for options in naming:
        if options.values["storage_path"] != path:
            message = f"is not applied: a file's experiments share one run folder, under {path}."
            options.say_of("storage_path", "warning", "replaced", message)
    return os.path.expanduser(path)  # noqa: PTH111 (Path's own raises for an unknown user)


def _safe(name: str) -> str:
    """Letters, digits, `_` and `-` only, so that a name is the same folder everywhere."""
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:_LONGEST_NAME] or "experiment"


def _stems(names: list[str]) -> dict[str, str]:
    stems, taken = {}, set()
    for index, name in enumerate(names):
        stem = _safe(name)
        while stem.casefold() in taken:
            stem = f"{stem}_{index}"
        taken.add(stem.casefold())
        stems[name] = stem
    return stems
