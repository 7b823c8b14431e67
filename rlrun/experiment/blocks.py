"""Mappings that remember where each key was typed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rlrun.experiment import limits
from rlrun.notices import Place, UserError

TOO_DEEP = f"Values are nested over {limits.NESTING} deep, the limit."


@dataclass(frozen=True, kw_only=True)
class Source(Place):
    layer: int = 0
    """A higher layer overrides a lower: files reached by `extends` are below 0, and each `--set` is above."""

    def spelt(self, key: str) -> "Source":
        return Source(key=key, file=self.file, line=self.line, layer=self.layer)

    def beneath_all(self) -> "Source":
        """For a value that holds only if no other is given."""
        return Source(key=self.key, file=self.file, line=self.line, layer=-limits.EXTENDS - 1)


class Block(dict[Any, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[Any, Source] = {}
        self.anchored: set[Any] = set()
        """The keys whose values carry a YAML anchor."""

    def put(self, key: Any, value: Any, source: Source) -> None:
        self[key] = value
        self.sources[key] = source

    def entries(self) -> Iterator[tuple[Any, Any, Source]]:
        return ((key, value, self.sources[key]) for key, value in self.items())

    def copy(self) -> "Block":
        twin = Block()
        twin.update(self)
        twin.sources, twin.anchored = dict(self.sources), self.anchored
        return twin

    def without(self, *keys: Any) -> "Block":
        twin = self.copy()
        for key in keys:
            twin.pop(key, None)
        return twin


def plain(value: Any) -> Any:
    """A deep copy that holds ordinary dicts and lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def as_blocks(value: Any, source: Source, depth: int = 0) -> Any:
    """A deep copy of plain data in which every key stands at this source."""
    if depth > limits.NESTING:
        raise UserError(TOO_DEEP)
    if isinstance(value, Mapping):
        block = Block()
        for key, item in value.items():
            block.put(key, as_blocks(item, source, depth + 1), source.spelt(str(key)))
        return block
    if isinstance(value, list | tuple):
        return [as_blocks(item, source, depth + 1) for item in value]
    if not isinstance(value, str | int | float | None):
        raise UserError(f"Settings must be plain data, and code is named by import path; got {value!r}.")
    return value
