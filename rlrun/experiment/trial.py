"""One trial of an experiment, as every later layer sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from rlrun.notices import Place

_INTEGER_KEY = "\0integer "


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Checked, translated settings. All but `search_path` and `places` is plain JSON data."""

    id: str
    experiment: str
    run: str
    """An algorithm's name in `budget.cadence.CYCLES`, or the import path of a Trainable or an Algorithm."""
    env: str | None
    """Only a user's Trainable may have none."""
    config: Mapping[str, Any]
    """Today's key names, with every default of the algorithm filled in."""
    params: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    """None until a run draws one."""
    repeat: int = 0
    """Tells apart the trials of one seed that must not share its random streams, as `num_samples` makes."""
    wrappers: Sequence[Mapping[str, Mapping[str, Any]]] = ()
    """Each is `{import path: keywords}`."""
    imports: Sequence[str] = ()
    stop: Mapping[str, float] = field(default_factory=dict)
    stop_mode: Literal["exact", "iteration"] = "exact"
    checkpoint_frequency: int = 0
    """In iterations; with 0 only the clock and the end give checkpoints."""
    checkpoint_seconds: float = 300
    """The longest time between two checkpoints; 0 turns the clock off."""
    checkpoints_to_keep: int | None = None
    max_env_instances: int | None = None
    max_failures: int = 0
    env_steps_key: str | None = None
    search_path: Sequence[str] = ()
    """Absolute folders in which the user's modules are looked for first."""
    places: Mapping[str, Place] = field(default_factory=dict, compare=False)
    """By dotted name (`config.lr`, `stop.timesteps_total`). A setting with no place is a default."""

    def with_config(self, changes: Mapping[str, Any]) -> "Trial":
        """This trial with other values for these dotted names within its config."""
        config = self.config
        for name, value in changes.items():
            config = with_value(config, [name] if name in config else name.split("."), value)
        return replace(self, config=config, params={**self.params, **changes})

    def as_data(self) -> dict[str, Any]:
        """The settings without what is particular to this machine; `Trial(**data)` reads them back."""
        return {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("search_path", "places")
        }


def with_value(tree: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy of nested mappings with one value changed; what did not change is shared."""
    first, *rest = path
    return {**tree, first: with_value(tree.get(first) or {}, rest, value) if rest else value}


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """`{"section.key": value}` as `{"section": {"key": value}}`."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        section, dot, key = name.partition(".")
        if dot:
            tree.setdefault(section, {})[key] = value
        else:
            tree[name] = value
    return tree


def to_json_keys(data: Any) -> Any:
    """Marks integer keys, which an env's settings may have and JSON would turn into text."""
    if isinstance(data, Mapping):
        return {
            f"{_INTEGER_KEY}{key}" if type(key) is int else key: to_json_keys(item)
            for key, item in data.items()
        }
    return [to_json_keys(item) for item in data] if isinstance(data, list | tuple) else data


def from_json_keys(mapping: dict[str, Any]) -> dict[Any, Any]:
    """The `object_hook` that undoes `to_json_keys`."""
    return {
        int(key.removeprefix(_INTEGER_KEY)) if key.startswith(_INTEGER_KEY) else key: item
        for key, item in mapping.items()
    }
