"""Trained policies for use outside rlrun."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.evaluation.subjects import Subject, find_subjects, is_foreign
from rlrun.import_paths import load_module
from rlrun.notices import UserError
from rlrun.runs.files import replace_file

if TYPE_CHECKING:
    from rlrun.policy.deployed import DeployedPolicy
    from rlrun.policy.export import Port


@dataclass(frozen=True, kw_only=True)
class Exported:
    file: Path
    checkpoint: Path
    policy: str
    inputs: "tuple[Port, ...]"
    outputs: "tuple[Port, ...]"


def load_policy(
    checkpoint: str | Path, *, trial: str | int | None = None, best: bool = False, explore: bool = False
) -> "DeployedPolicy":
    """The policy of one checkpoint, with its filters and action scaling. No env is built."""
    subject = _only_subject(checkpoint, trial, best)
    from rlrun.policy.deployed import DeployedPolicy

    return DeployedPolicy(subject.policies(), explore=explore, clock=subject.checkpoint.counts.env_steps)


def export_onnx(
    checkpoint: str | Path,
    file: str | Path,
    *,
    trial: str | int | None = None,
    best: bool = False,
    policy: str | None = None,
) -> Exported:
    """Writes the greedy policy, with its observation and action processing. `policy` picks one of several."""
    subject, file = _only_subject(checkpoint, trial, best), Path(file).expanduser()
    for package in ("onnx", "onnxruntime", "onnxscript"):
        load_module(package, ())
    from rlrun.policy.export import to_onnx

    policies = subject.policies().policies
    name = policy or (next(iter(policies)) if len(policies) == 1 else None)
    if name not in policies:
        raise UserError(f"Pick one of the policies {', '.join(policies)} with --policy NAME.")
    if policies[name].draws_when_greedy:
        raise UserError(
            f"{name} of {subject.trial.id} may draw random numbers even when greedy, so an ONNX model "
            "could not be checked.\nIn Python, rlrun.load_policy can act with it."
        )
    content, inputs, outputs = to_onnx(policies[name])
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, content)
    except OSError as error:
        raise UserError(f"{file} cannot be written: {error.strerror}.") from None
    return Exported(
        file=file, checkpoint=subject.path, policy=name, inputs=tuple(inputs), outputs=tuple(outputs)
    )


def _only_subject(checkpoint: str | Path, trial: str | int | None, best: bool) -> Subject:
    if is_foreign(Path(checkpoint).expanduser()):
        raise UserError(
            f"{checkpoint} is from plain RLlib. rlrun can evaluate it, but not load or export it."
        )
    subject, *others = find_subjects(checkpoint, trial=trial, best=best)
    if others:
        raise UserError(
            f"{checkpoint} has {len(others) + 1} trials. Pick one with --trial ID or --trial best."
        )
    for key in ("env_to_module_connector", "module_to_env_connector"):
        if subject.trial.config.get(key):
            raise UserError(
                f"{subject.trial.id} acts through your {key}, which works on RLlib's episodes of a live env. "
                "It can be evaluated, but not loaded or exported.\nA wrapper in its place would allow both."
            )
    return subject
