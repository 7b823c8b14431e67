"""Whether a run may go on under given settings."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rlrun.experiment.records import Experiments
from rlrun.notices import UserError
from rlrun.runs.reading import Run, without_drawn_seeds

_CHANGEABLE = (
    *("stop", "max_total_timesteps", "max_failures", "max_concurrent_trials", "loggers"),
    *("checkpoint_frequency", "checkpoint_seconds", "num_to_keep"),
)
_MOST_SHOWN = 10

Key = tuple[str, ...]


def check_same_experiment(run: Run, experiments: Experiments, only_trial: str | None) -> None:
    differences = list(_differences(run, experiments).values())
    if only_trial != run.only_trial:
        differences.append(
            f"--trial: {run.only_trial or 'not set'} in the run, {only_trial or 'not set'} now"
        )
    if differences:
        advice = "Give a new --out. To change only a stop, use `rlrun resume` with --set."
        raise _refusal(f"{run.path} holds another experiment:", differences, advice)


def check_only_limits_changed(run: Run, experiments: Experiments) -> None:
    changed = [
        text for key, text in _differences(run, experiments).items() if _setting(key) not in _CHANGEABLE
    ]
    if changed:
        advice = f"Train a new run for that. One that goes on can change only {', '.join(_CHANGEABLE)}."
        raise _refusal("This would change what the run learns:", changed, advice)


def _differences(run: Run, experiments: Experiments) -> dict[Key, str]:
    before, now = (dict(_leaves(without_drawn_seeds(tree))) for tree in (run.resolved, experiments.resolved))
    # A default that a later release adds is no change, and one that the user now sets shows under `config`.
    keys = [
        key for key in before | now if _setting(key) != "config_defaults" or (key in before and key in now)
    ]
    return {
        key: f"{'.'.join(key)}: {before.get(key, 'not set')} in the run, {now.get(key, 'not set')} now"
        for key in keys
        if before.get(key) != now.get(key)
    }


def _setting(key: Key) -> str:
    """The key beside `config` to which a leaf belongs: after the experiment's name, and a trial's number."""
    return key[3] if key[1] == "trials" and len(key) > 3 else key[1]


def _leaves(tree: Mapping[Any, Any], above: Key = ()) -> Iterator[tuple[Key, str]]:
    for name, value in tree.items():
        if name == "trials" and len(above) == 1:
            value = dict(enumerate(value))
        if isinstance(value, Mapping) and (value or len(above) < 2):
            yield from _leaves(value, (*above, str(name)))
        else:
            yield (*above, str(name)), json.dumps(value, ensure_ascii=False)


def _refusal(head: str, differences: list[str], advice: str) -> UserError:
    more = [f"and {len(differences) - _MOST_SHOWN} more"] * (len(differences) > _MOST_SHOWN)
    return UserError("\n".join([head, *differences[:_MOST_SHOWN], *more, advice]))
