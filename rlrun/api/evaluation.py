"""Evaluates and compares checkpoints. Ray is never started."""

import gc
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Generic, TypeVar

from rlrun.evaluation.comparison import Comparison
from rlrun.evaluation.request import DEFAULT_EPISODES, Request
from rlrun.evaluation.results import Evaluation, Progress
from rlrun.evaluation.subjects import Subject, find_subjects, is_foreign
from rlrun.experiment.cases import cases_from, read_cases
from rlrun.import_paths import fast_imports
from rlrun.notices import Notice, UserError

Cases = str | Path | Sequence[Mapping[str, Any]]
Result = TypeVar("Result", Evaluation, Comparison)


class EvaluationInterrupted(KeyboardInterrupt, Generic[Result]):
    """`result` has the episodes that were finished by then."""

    def __init__(self, result: Result) -> None:
        super().__init__("The evaluation was interrupted.")
        self.result: Result = result


def evaluate(
    checkpoint: str | Path,
    *,
    episodes: int | None = None,
    cases: Cases | None = None,
    seed: int = 0,
    explore: bool = False,
    max_episode_steps: int | None = None,
    steps: int | None = None,
    num_envs: int | None = None,
    workers: int | None = None,
    trial: str | int | None = None,
    best: bool = False,
    run: str | None = None,
    env: str | None = None,
    imports: Sequence[str] = (),
    overrides: Sequence[str] = (),
    video: str | Path | None = None,
    record: str | Path | None = None,
    render: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Evaluation:
    """Plays exactly `episodes` whole episodes with a checkpoint, a trial's last one, or every trial of a run.

    The keywords are the options of `rlrun evaluate`; `cases` may also be a list of mappings.
    Raises UserError for bad input, RunFailure if the env fails, and EvaluationInterrupted.
    """
    request = _request(
        episodes,
        cases,
        seed=seed,
        explore=explore,
        max_episode_steps=max_episode_steps,
        steps=steps,
        num_envs=num_envs,
        workers=workers,
        video=None if video is None else Path(video).expanduser(),
        record=None if record is None else Path(record).expanduser(),
        render=render,
    )
    notices: list[Notice] = []
    subjects = _find(
        checkpoint, trial=trial, best=best, env=env, imports=imports, overrides=overrides, notices=notices
    )
    for subject in subjects if run else ():
        if subject.trial.run.casefold() != str(run).casefold():
            raise UserError(
                f"{subject.path} was trained with {subject.trial.run}, not {run}.\n"
                "Leave out --run: a checkpoint knows its algorithm."
            )
    evaluation = _play(subjects, request, notices, on_progress)
    if evaluation.partial:
        raise EvaluationInterrupted(evaluation)
    return evaluation


def compare(
    a: str | Path,
    b: str | Path,
    *,
    episodes: int | None = None,
    cases: Cases | None = None,
    seed: int = 0,
    explore: bool = False,
    max_episode_steps: int | None = None,
    num_envs: int | None = None,
    workers: int | None = None,
    trial_a: str | int | None = None,
    trial_b: str | int | None = None,
    best: bool = False,
    env: str | None = None,
    imports: Sequence[str] = (),
    overrides: Sequence[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
) -> Comparison:
    """Plays the same episodes with both, and gives A minus B. Each is a checkpoint or a group of seeds."""
    request = _request(
        episodes,
        cases,
        seed=seed,
        explore=explore,
        max_episode_steps=max_episode_steps,
        num_envs=num_envs,
        workers=workers,
    )
    notices: list[Notice] = []
    sides = []
    for path, trial, option in ((a, trial_a, "--trial-a"), (b, trial_b, "--trial-b")):
        side = _find(
            path, trial=trial, best=best, env=env, imports=imports, overrides=overrides, notices=notices
        )
        if (groups := len({subject.group_key for subject in side})) > 1:
            raise UserError(
                f"{path} has trials with {groups} different settings, and a side of a comparison has one.\n"
                f"Pick a trial with {option} ID or {option} best."
            )
        sides.append(side)
    notices += _differences(sides[0][0], sides[1][0])
    evaluation = _play([*sides[0], *sides[1]], request, notices, on_progress)
    comparison = Comparison.of(evaluation, first_of_b=len(sides[0]))
    if evaluation.partial:
        raise EvaluationInterrupted(comparison)
    return comparison


def _find(checkpoint: str | Path, **options: Any) -> list[Subject]:
    if is_foreign(Path(checkpoint).expanduser()):
        _import_networks()
    return find_subjects(checkpoint, **options)


def _request(episodes: int | None, cases: Cases | None, **options: Any) -> Request:
    listed = None
    if cases is not None:
        read = read_cases(Path(cases).expanduser()) if isinstance(cases, str | Path) else cases_from(cases)
        listed = [asdict(case) for case in read]
    if episodes is None and (listed or options.get("steps") is None):
        episodes = len(listed) if listed else DEFAULT_EPISODES
    return Request(episodes=episodes, cases=listed, **options)


def _differences(a: Subject, b: Subject) -> list[Notice]:
    if a.trial.env != b.trial.env:
        raise UserError(
            f"A plays {a.trial.env} and B plays {b.trial.env}, so they have no episodes in common.\n"
            "Name the env for both with --env."
        )
    settings = [
        {"wrappers": list(trial.wrappers), **{key: trial.config[key] for key in ("env_config", "horizon")}}
        for trial in (a.trial, b.trial)
    ]
    lines = [
        f"{key}: {ours} for A, {settings[1][key]} for B"
        for key, ours in settings[0].items()
        if ours != settings[1][key]
    ]
    head = "A and B play envs with different settings, so the same seed may not be the same episode."
    message = "\n".join([head, *lines, "--set config.env_config.KEY=VALUE applies to both."])
    return [Notice(level="warning", code="different-envs", message=message)] if lines else []


def _play(
    subjects: Sequence[Subject],
    request: Request,
    notices: Sequence[Notice],
    on_progress: Callable[[Progress], None] | None,
) -> Evaluation:
    if request.video:
        from rlrun.evaluation.viewing import prepare_videos

        prepare_videos(request.video, [subject.trial for subject in subjects])
    _import_networks()
    if request.record:
        from rlrun.evaluation.record import prepare_recording

        prepare_recording(request.record)
    from rlrun.evaluation.playing import Playing

    playing = Playing(subjects, request, notices=notices, on_progress=on_progress)
    try:
        playing.run()
    except KeyboardInterrupt:
        return playing.result(partial=True)
    return playing.result(partial=False)


def _import_networks() -> None:
    """Before any fork."""
    if "rlrun.evaluation.fit" in sys.modules:
        return
    with fast_imports():
        import rlrun.evaluation.fit  # noqa: F401

        gc.freeze()
