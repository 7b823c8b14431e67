"""One trial of an experiment, as every later layer sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from rlrun.notices import Place


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Checked, translated settings. All but `search_path` and `places` is plain JSON data."""

    id: str
    experiment: str
    run: str
    env: str
    config: Mapping[str, Any]
    """Today's key names, with every default of the algorithm filled in."""
    params: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    """None until a run draws one."""
    wrappers: Sequence[Mapping[str, Mapping[str, Any]]] = ()
    """Each is `{import path: keywords}`."""
    imports: Sequence[str] = ()
    stop: Mapping[str, float] = field(default_factory=dict)
    stop_mode: Literal["exact", "iteration"] = "exact"
    checkpoint_frequency: int = 0
    """In iterations; 0 saves only at the end."""
    checkpoints_to_keep: int | None = None
    max_env_instances: int | None = None
    search_path: Sequence[str] = ()
    """Absolute folders in which the user's modules are looked for first."""
    places: Mapping[str, Place] = field(default_factory=dict, compare=False)
    """By dotted name (`config.lr`, `stop.timesteps_total`). A setting with no place is a default."""

    def as_data(self) -> dict[str, Any]:
        """The settings without what is particular to this machine; `Trial(**data)` reads them back."""
        return {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("search_path", "places")
        }
