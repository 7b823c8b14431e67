"""`--set dotted.key=value`."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from rlrun.experiment import limits
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.document import read_text
from rlrun.experiment.experiment_keys import TOP_LEVEL_NAMES
from rlrun.experiment.findings import Findings, shown
from rlrun.experiment.search import GRID, is_search


class Override(NamedTuple):
    experiment: str | None
    """The one that it applies to, if its key starts with that name."""
    path: list[str]
    value: Any
    source: Source


def read_overrides(texts: Sequence[str], names: Collection[str], findings: Findings) -> list[Override]:
    overrides = []
    for layer, text in enumerate(texts, start=1):
        dotted, equals, value = text.partition("=")
        dotted = dotted.strip()
        source = Source(key=dotted, file="--set", layer=layer)
        owner = None
        if dotted.partition(".")[0] not in TOP_LEVEL_NAMES:
            owner = next((name for name in names if dotted.startswith(f"{name}.")), None)
            dotted = dotted.removeprefix(f"{owner}.") if owner else dotted
        path = dotted.split(".", 1 if dotted.startswith("stop.") else -1)
        if not equals or not all(path) or len(path) > limits.NESTING or not dotted.isprintable():
            message = f"--set {shown(text)} must be KEY=VALUE, as in --set config.lr=1e-4."
            findings.error("syntax", message, None)
        elif path[0] == "extends":
            findings.error("value", "extends can be set only in a file.", source)
        else:
            read = read_text(value, findings, file="--set", layer=layer, numbered=False)
            overrides.append(Override(owner, path, read, source))
    return overrides


def overridden(tree: Block, overrides: Sequence[Override], findings: Findings) -> Block:
    for _, path, value, source in overrides:
        tree = _with_override(tree, path, value, source, findings)
    return tree


def _with_override(tree: Any, path: list[str], value: Any, source: Source, findings: Findings) -> Any:
    if not path:
        return value
    key: Any = int(path[0]) if path[0].isascii() and path[0].isdigit() and len(path[0]) < 19 else path[0]
    if isinstance(tree, list) and isinstance(key, int):
        if key >= len(tree):
            findings.error("value", f"{source.key} names item {key} of a list of {len(tree)}.", source)
            return tree
        return [*tree[:key], _with_override(tree[key], path[1:], value, source, findings), *tree[key + 1 :]]
    if is_search(tree) and key not in tree:
        options = tree.get(GRID) or tree.get("choice")
        if isinstance(options, list) and all(isinstance(option, Block) for option in options):
            changed = tree.copy()
            changed[next(iter(tree))] = [
                _with_override(item, path, value, source, findings) for item in options
            ]
            return changed
        tree = None
    block = tree.copy() if isinstance(tree, Block) else Block()
    # An import path, as the key of a wrapper, has dots of its own.
    dotted = (".".join(path[:length]) for length in range(2, len(path) + 1))
    key = next((name for name in dotted if name in block), key)
    rest = path[str(key).count(".") + 1 :] if key != path[0] else path[1:]
    inner = _with_override(block.get(key), rest, value, source, findings)
    opened = rest and isinstance(block.get(key), Block | list) and not is_search(block[key])
    block.put(key, inner, block.sources[key] if opened else source.spelt(str(key)))
    return block
