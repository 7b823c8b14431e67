"""Shows episodes in a window, or writes them as videos."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.envs.interface import SubEnvs, Turn
from rlrun.envs.vector import VectorEnvs
from rlrun.evaluation.request import Request
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_module
from rlrun.notices import UserError
from rlrun.rollout.lanes import Episode, Observer

DEFAULT_FPS = 30
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def prepare_videos(folder: Path, trials: Sequence[Trial]) -> None:
    """Refuses, before any episode is played, what could not be written or would overwrite a video."""
    load_module("av", ())
    for trial in trials:
        if any(_trial_folder(folder, trial).glob("episode-*.mp4")):
            raise UserError(
                f"{_trial_folder(folder, trial)} already holds videos. Give --video a new folder."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Videos cannot be written to {folder}: {error.strerror}.") from None


@contextmanager
def headless(request: Request) -> Iterator[None]:
    """While videos are made, pygame opens no window and no sound device."""
    added = {name: value for name, value in _HEADLESS.items() if request.video and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def open_viewer(request: Request, trial: Trial, envs: SubEnvs, stack: ExitStack) -> Observer | None:
    if request.video:
        return stack.enter_context(closing(_Camera(_trial_folder(request.video, trial), envs)))
    env = envs.instances[0]
    # In this mode Gymnasium's and PettingZoo's envs draw each step themselves.
    if request.render and getattr(env, "render_mode", None) != "human":
        return lambda episode, turn: _render(env)
    return None


class _Camera:
    def __init__(self, folder: Path, envs: SubEnvs) -> None:
        self._folder, self._envs = folder, envs
        self._videos: dict[int, _Video] = {}
        self._wave: tuple[int, Any] = (-1, None)

    def __call__(self, episode: Episode, turn: Turn) -> None:
        envs, over = self._envs, episode.ended_by is not None
        if not (over and isinstance(envs, VectorEnvs) and envs.resets_at_once):
            frame = self._frame(episode)
            if episode.length == 0:
                self._videos[episode.sub_env] = self._begin(episode, frame)
            self._videos[episode.sub_env].add(frame)
        if over:
            self._videos.pop(episode.sub_env).close()

    def close(self) -> None:
        while self._videos:
            self._videos.popitem()[1].close()

    def _begin(self, episode: Episode, frame: np.ndarray) -> "_Video":
        start, metadata = episode.start, getattr(self._envs.instances[0], "metadata", None) or {}
        case = f"-{_safe(start.case)}" if start.case else ""
        self._folder.mkdir(parents=True, exist_ok=True)
        file = self._folder / f"episode-{start.index:04d}{case}.mp4"
        return _Video(file, frame.shape, fps=metadata.get("render_fps") or DEFAULT_FPS)

    def _frame(self, episode: Episode) -> np.ndarray:
        if isinstance(self._envs, VectorEnvs):
            # One call draws all sub-envs, and the episodes of a wave are all equally long so far.
            if self._wave[0] != episode.length or episode.sub_env == 0:
                self._wave = (episode.length, _render(self._envs.instances[0]))
            frames = self._wave[1]
            is_one_each = frames is not None and len(frames) == self._envs.count
            frame = frames[episode.sub_env] if is_one_each else frames
        else:
            frame = _render(self._envs.instances[episode.sub_env])
        frame = np.asarray(frame.cpu() if hasattr(frame, "cpu") else frame)
        if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
            found = f"{frame.dtype} of shape {frame.shape}" if frame.ndim else type(frame.item()).__name__
            raise UserError(
                "--video needs the env's render() to return RGB pixels, uint8 of shape (height, width, 3), "
                f'when it is built with render_mode="rgb_array". It returned {found}.'
            )
        return frame[..., :3]


class _Video:
    """H.264, encoded frame by frame, so that a long episode takes no more memory than a short one."""

    def __init__(self, file: Path, shape: Sequence[int], *, fps: float) -> None:
        import av

        self._frame_from = av.VideoFrame.from_ndarray
        self._container = av.open(str(file.absolute()), "w")
        rate = Fraction(fps).limit_denominator(1001)
        self._stream: Any = self._container.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
        # The format that browsers play needs even sides.
        self._stream.height, self._stream.width = (side + side % 2 for side in shape[:2])
        self._stream.pix_fmt = "yuv420p"

    def add(self, frame: np.ndarray) -> None:
        pixels = self._frame_from(np.ascontiguousarray(frame), format="rgb24")
        self._container.mux(self._stream.encode(pixels))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


def _render(env: Any) -> Any:
    try:
        return env.render()
    except NotImplementedError:
        raise UserError("--video and --render need an env with a render() method.") from None


def _trial_folder(folder: Path, trial: Trial) -> Path:
    return folder / _safe(trial.id)


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).encode()[:150].decode(errors="ignore")
