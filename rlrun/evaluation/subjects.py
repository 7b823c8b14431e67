"""The checkpoints that an evaluation plays, each with the env that it is to play in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlrun.evaluation.loop import for_evaluation
from rlrun.evaluation.rllib_checkpoint import is_rllib_checkpoint, open_rllib_checkpoint
from rlrun.experiment.trial import Trial, with_value
from rlrun.experiment.values import read_value
from rlrun.notices import Notice, UserError
from rlrun.runs.checkpoint_store import read_values
from rlrun.runs.checkpoints import StoredCheckpoint, find_checkpoints, is_rlrun_folder

if TYPE_CHECKING:
    from rlrun.envs.interface import EnvShape
    from rlrun.policy.policy_set import PolicySet
    from rlrun.rollout.lanes import Actor

CALLS_BEFORE_CAPTURE = 6000
"""The first capture of a process imports torch's compiler, which takes as long as this many calls."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    checkpoint: Any
    """rlrun's or RLlib's."""
    trial: Trial
    """With the env settings of this evaluation."""
    group: Mapping[str, Any]

    @property
    def path(self) -> Path:
        return self.checkpoint.path

    @property
    def group_key(self) -> str:
        """The same for repeats over seeds."""
        trial = self.checkpoint.trial
        return repr((trial.experiment, trial.run, trial.env, sorted(self.group.items())))

    def policies(self) -> "PolicySet":
        from rlrun.policy.policy_set import PolicySet

        policies = PolicySet.from_state(self.trial, self.checkpoint.read_learned())
        for policy in policies.policies.values():
            for chooser in policy.choosers.values():
                chooser.after = max(chooser.after, CALLS_BEFORE_CAPTURE)
        return policies

    def actor(self, shape: "EnvShape", *, explore: bool) -> "Actor":
        """Raises UserError if the env's spaces are not those that it learned with."""
        if not isinstance(self.checkpoint, StoredCheckpoint):
            return self.checkpoint.actor(shape, explore=explore)
        from rlrun.evaluation.fit import check_fit
        from rlrun.policy.policy_set import EvaluationActor

        policies = self.policies()
        check_fit(policies, shape)
        return EvaluationActor(policies, explore=explore, clock=self.checkpoint.counts.env_steps)


def find_subjects(
    checkpoint: str | Path,
    *,
    trial: str | int | None = None,
    best: bool = False,
    env: str | None = None,
    imports: Sequence[str] = (),
    overrides: Sequence[str] = (),
    notices: list[Notice] | None = None,
) -> list[Subject]:
    path, trial = Path(checkpoint).expanduser(), None if trial is None else str(trial)
    changes = [_change(override) for override in overrides]
    env = next((value for name, value in reversed(changes) if name == ["env"]), env)
    if not path.exists():
        raise UserError(f"There is no folder {path}.")
    found: Sequence[Any]
    if not is_foreign(path):
        found = find_checkpoints(path, trial=trial, best=best, notices=notices)
        for one in found:
            _check_has_policy(one)
    elif best:
        raise UserError(f"--best needs a run of rlrun, and {path} is from plain RLlib. Name a checkpoint.")
    else:
        found = open_rllib_checkpoint(path, env=env, imports=imports, trial=trial)
    return [
        Subject(
            checkpoint=one,
            trial=_changed(one.trial, env, imports, changes),
            group=one.group,
        )
        for one in found
    ]


def is_foreign(path: Path) -> bool:
    """Whether plain RLlib or Tune wrote this."""
    return not is_rlrun_folder(path) and is_rllib_checkpoint(path)


def _check_has_policy(checkpoint: StoredCheckpoint) -> None:
    if "env" not in read_values(checkpoint.path, "learned"):
        raise UserError(
            f"{checkpoint.path} was saved by {checkpoint.trial.run}, and only that class knows how to act on "
            f"it.\nThe files that it wrote are in {checkpoint.path / 'files'}."
        )


def _change(override: str) -> tuple[list[str], Any]:
    name, equals, text = override.partition("=")
    path = name.strip().split(".")
    if not equals or not all(path):
        raise UserError(f"--set {override} must be KEY=VALUE, as in --set config.env_config.gravity=3.7.")
    value = read_value(text)
    if path in (["config", "horizon"], ["max_env_instances"]):
        fits, expected = (
            value is None or (type(value) is int and value > 0),
            "a whole number above 0, or null",
        )
    elif path == ["env"]:
        fits, expected = isinstance(value, str), "the name of an env"
    elif path[:2] == ["config", "env_config"]:
        fits, expected = len(path) > 2 or isinstance(value, dict), "a mapping"
    else:
        raise UserError(
            f"--set {name} cannot apply to a policy that has been trained. An evaluation can change "
            "config.env_config.KEY, config.horizon, env and max_env_instances."
        )
    if not fits:
        raise UserError(f"--set {name} must be {expected}, not {text}.")
    return path, value


def _changed(
    trial: Trial, env: str | None, imports: Sequence[str], changes: Sequence[tuple[list[str], Any]]
) -> Trial:
    data = for_evaluation(trial).as_data()
    for path, value in changes:
        if path == ["config", "env_config"]:
            value = {**data["config"]["env_config"], **value}
        try:
            data = with_value(data, path, value)
        except (TypeError, AttributeError):
            raise UserError(
                f"--set {'.'.join(path)} names a key within a value that is no mapping."
            ) from None
    # Code that the command names, or that a checkpoint away from its run needs, is in the working folder.
    folders = [str(Path.cwd())] * bool(env or imports or not trial.search_path) + list(trial.search_path)
    return replace(
        Trial(**data), env=env or trial.env, imports=(*trial.imports, *imports), search_path=tuple(folders)
    )
