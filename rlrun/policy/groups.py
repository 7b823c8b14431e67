"""Nested values, as RLlib's modules take them, kept as flat columns."""

from collections.abc import Mapping
from typing import Any

import tree


class Group:
    """The columns of one nested value: `obs` if it is a single array, else `obs/0`, `obs/1`, ..."""

    def __init__(self, name: str, structure: Any) -> None:
        self.name = name
        self._structure = structure
        self._nested = tree.is_nested(structure)
        count = len(tree.flatten(structure))
        self.names = [f"{name}/{index}" for index in range(count)] if self._nested else [name]

    def nest(self, columns: Mapping[str, Any], prefix: str = "") -> Any:
        return self.nest_leaves([columns[prefix + name] for name in self.names])

    def nest_leaves(self, leaves: Any) -> Any:
        return tree.unflatten_as(self._structure, leaves) if self._nested else leaves[0]

    def flatten(self, nested: Any) -> dict[str, Any]:
        return dict(zip(self.names, tree.flatten(nested), strict=True))
