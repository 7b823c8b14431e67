"""Splits a file into its experiments, and lays each over the file that it extends."""

from pathlib import Path
from typing import Any

from rlrun.experiment import limits
from rlrun.experiment.algorithms import is_import_path
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.document import read_file
from rlrun.experiment.experiment_keys import TOP_LEVEL_NAMES
from rlrun.experiment.findings import Findings, shown
from rlrun.experiment.search import is_search


def merged(base: Block, top: Block) -> Block:
    """Mappings are merged key by key, and any other value is replaced."""
    result = base.copy()
    result.anchored = base.anchored | top.anchored
    for key, value, source in top.entries():
        below = base.get(key)
        if _merges(below) and _merges(value):
            value = merged(base[key], value)
        elif _merges(below) and value is None and key == "config":
            continue
        result.put(key, value, source)
    return result


def _merges(value: Any) -> bool:
    return isinstance(value, Block) and not is_search(value)


class Files:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.folders: list[str] = []
        """Of the files that were read, nearest first."""
        self._read: dict[tuple[Path, ...], dict[str, tuple[Block, Source]]] = {}

    def read(self, path: Path, chain: tuple[Path, ...] = (), named_at: Source | None = None) -> Any:
        document = read_file(path, self.findings, layer=-len(chain), named_at=named_at)
        self.folders.append(str(path.absolute().parent.resolve()))
        start = Source(key=path.stem, file=str(path), line=1, layer=-len(chain))
        return self.split(document, start, path.parent, (*chain, path.resolve()))

    def split(
        self, document: Any, start: Source, folder: Path, chain: tuple[Path, ...]
    ) -> dict[str, tuple[Block, Source]]:
        """By name, each with the place where it begins."""
        if not isinstance(document, Block) or not document:
            found = "is empty" if not document else "is no mapping of keys to values"
            hint = " Python files are not run." if str(start.file).endswith(".py") else ""
            message = f"The experiment file {found}.{hint} `rlrun init` writes one to start from."
            raise self.findings.fatal("syntax", message, start)
        if _is_one_experiment(document):
            name = document.get("name")
            start = start.spelt(str(name)) if isinstance(name, str | int) else start
            return {start.key: (self._extended(document, start.key, folder, chain), start)}
        experiments = {}
        shared = document.without(*(key for key in document if key != "extends"))
        for name, tree, source in document.without("extends").entries():
            if name in document.anchored and not _can_stand_alone(tree):
                self.findings.add("info", "anchor", f"{name} is no experiment, only an anchor.", source)
            elif isinstance(tree, Block):
                experiments[str(name)] = (
                    self._extended(merged(shared, tree), str(name), folder, chain),
                    source,
                )
            else:
                message = f"{shown(name)} must be an experiment, with run, env and config indented under it."
                self.findings.error("syntax", message, source)
        if not experiments:
            raise self.findings.fatal("syntax", "The file has no experiment with `run` and `env`.", start)
        return experiments

    def _extended(self, tree: Block, name: str, folder: Path, chain: tuple[Path, ...]) -> Block:
        if "extends" not in tree:
            return tree
        target, source = tree["extends"], tree.sources["extends"]
        if not isinstance(target, str) or not target.isprintable():
            raise self.findings.fatal(
                "value", f"extends: {shown(target)} must be the path of one file.", source
            )
        path = folder / target if not target.startswith("~/") else Path(target).expanduser()
        key = (*chain, path.resolve())
        if key[-1] in chain:
            raise self.findings.fatal("value", f"extends: {shown(target)} leads back to itself.", source)
        if len(chain) >= limits.EXTENDS or len(self._read) >= limits.BASE_FILES:
            most = f"chains of {limits.EXTENDS} files, and {limits.BASE_FILES} in all"
            message = f"The limits on `extends` are {most}."
            raise self.findings.fatal("limit", message, source)
        if key not in self._read:
            self._read[key] = self.read(path, chain, source)
        bases = self._read[key]
        if name not in bases and len(bases) > 1:
            message = f"extends: {shown(target)} has several experiments, and none is named {shown(name)}."
            raise self.findings.fatal("value", message, source)
        base, _ = bases.get(name) or next(iter(bases.values()))
        return merged(base.without("name"), tree.without("extends"))


def _is_one_experiment(document: Block) -> bool:
    """An experiment may itself be named `env` or `config`; it then has a `run` inside."""
    keys = [key for key, value in document.items() if key in TOP_LEVEL_NAMES and not _can_stand_alone(value)]
    others = [value for key, value in document.items() if key not in keys]
    if any(_can_stand_alone(value) for value in others) and not {"run", "env"} & set(keys):
        return False
    return keys not in ([], ["extends"]) or not any(isinstance(value, Block) for value in others)


def _can_stand_alone(tree: Any) -> bool:
    if not isinstance(tree, Block) or "run" not in tree:
        return isinstance(tree, Block) and "extends" in tree
    config = tree.get("config")
    has_env = "env" in tree or "extends" in tree or (isinstance(config, dict) and "env" in config)
    return has_env or is_import_path(str(tree["run"]))
