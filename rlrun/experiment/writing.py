"""Experiments as text that reads back to the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from rlrun.experiment.sweep import Member
from rlrun.experiment.trial import with_value
from rlrun.experiment.values import read_scalar

_SECTIONS = ("stop", "config", "config_defaults")


def written_experiment(members: Sequence[Member], options: Mapping[str, Any]) -> dict[str, Any]:
    """What the trials share, then `trials` with the rest of each, unless they are mere repeats."""
    trees = [member.point.written for member in members]
    for index, member in enumerate(members):
        if member.point.seed is not None and "seeds" not in options:
            trees[index] = with_value(trees[index], ["config", "seed"], member.point.seed)
    shared, owns = _shared_and_own(trees)
    configs: dict[str, Any] = {key: shared.pop(key) for key in ("config", "config_defaults") if key in shared}
    if not any(owns) and all(not member.params and member.repeat == i for i, member in enumerate(members)):
        return {**shared, **({"num_samples": len(members)} if len(members) > 1 else {}), **options, **configs}
    labels = ({"params": member.params, "repeat": member.repeat} for member in members)
    trials = [
        {key: value for key, value in label.items() if value} | own
        for label, own in zip(labels, owns, strict=True)
    ]
    return {**shared, **options, **configs, "trials": trials}


def _shared_and_own(trees: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What all these trials have in common, and what is left of each."""
    shared, owns = _split(trees)
    for section in _SECTIONS:
        if section not in shared and all(section in own for own in owns):
            shared[section], parts = _split([own.pop(section) for own in owns])
            for own, part in zip(owns, parts, strict=True):
                if part:
                    own[section] = part
    return {key: shared[key] for key in trees[0] if key in shared}, owns


def _split(trees: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    shared = {
        key: value
        for key, value in trees[0].items()
        if all(key in tree and _same(tree[key], value) for tree in trees)
    }
    return shared, [{key: value for key, value in tree.items() if key not in shared} for tree in trees]


def _same(first: Any, second: Any) -> bool:
    """To an env, 1, 1.0 and true may differ."""
    return first is second or (first == second and repr(first) == repr(second))


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    needs_quotes = read_scalar(text) != text or text.endswith(",") or text != text.strip()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


def _represent_list(dumper: Any, items: Sequence[Any]) -> Any:
    on_one_line = not any(isinstance(item, dict) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=on_one_line)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)
_Dumper.add_representer(tuple, _represent_list)


def as_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(dict(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
