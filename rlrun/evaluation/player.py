"""One process's share of an evaluation."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from rlrun.budget.allowance import UNLIMITED, Allowance, deal
from rlrun.envs.interface import Start, SubEnvs
from rlrun.envs.sub_envs import SeparateEnvs, open_envs
from rlrun.envs.vector import VectorEnvs
from rlrun.evaluation.episodes import episode_start
from rlrun.evaluation.growing_envs import GrowingEnvs, resident_bytes
from rlrun.evaluation.loop import evaluation_loop
from rlrun.evaluation.request import Request
from rlrun.evaluation.subjects import Subject
from rlrun.evaluation.viewing import open_viewer
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, failure_text
from rlrun.policy.random_streams import seed_process
from rlrun.rollout.loop import Loop, Tally
from rlrun.seeds import derive_seed

SLICE_SECONDS = 0.03
STREAM = "evaluate"


@dataclass(frozen=True, kw_only=True)
class Room:
    """What each process may use."""

    sub_envs: int
    memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class News:
    tally: Tally = field(default_factory=Tally)
    longest_running: int = 0
    notices: tuple[Notice, ...] = ()
    done: bool = False


class Player:
    """Keeps its envs from one checkpoint to the next, while their settings stay the same."""

    def __init__(self, request: Request, room: Room, *, worker: int) -> None:
        self._request, self._room, self._worker = request, room, worker
        self._settings: Any = None
        self._envs: SubEnvs | None = None
        self._loop: Loop | None = None
        self._notices: list[Notice] = []

    def open(self, trial: Trial) -> SubEnvs:
        model = trial.config["model_config"]
        atari = [model.get(key) for key in ("dim", "grayscale", "framestack")]
        settings = (trial.env, trial.wrappers, trial.config["env_config"], trial.search_path, atari)
        starts_afresh = isinstance(self._envs, GrowingEnvs) and self._envs.ignores_seeds
        if self._envs is not None and settings == self._settings and not starts_afresh:
            return self._envs
        self.close()
        self._settings, self._may_grow = settings, self._request.num_envs is None
        self._bytes_before = resident_bytes()
        self.play_seconds = self._build_seconds = 0.0
        seed_process(derive_seed(self._request.seed, STREAM))
        self._envs = envs = self._build(trial, 0)
        if isinstance(envs, SeparateEnvs):
            self._envs = GrowingEnvs(
                lambda index: self._build(trial, index), envs, places=self._room.sub_envs
            )
            for _ in range(0 if self._may_grow else self._room.sub_envs - 1):
                self._envs.grow()
        return self._envs

    def play(self, subject: Subject, envs: SubEnvs, indices: Iterator[int]) -> Generator[News, None, None]:
        request = self._request
        actor = subject.actor(envs.shape, explore=request.explore)
        seed_process(derive_seed(request.seed, STREAM))
        self._all_taken = False
        with ExitStack() as stack:
            observer, recording = open_viewer(request, subject.trial, envs, stack), None
            if request.record:
                from rlrun.evaluation.record import Recording

                observer = recording = Recording(request.record, envs.shape, actor, also=observer)
                stack.callback(recording.flush)
            self._loop = loop = evaluation_loop(
                subject.trial,
                envs,
                actor,
                self._starts(indices, envs),
                max_episode_steps=request.max_episode_steps,
                observer=observer,
            )
            if request.steps is not None:
                starts = [UNLIMITED] * envs.count
                loop.allow(Allowance(env_steps=deal(request.steps, envs.count), episode_starts=starts))
            done = False
            while not done:
                began = time.monotonic()
                done = loop.spend(seconds=SLICE_SECONDS)
                self.play_seconds += time.monotonic() - began
                if not done and isinstance(envs, GrowingEnvs):
                    self._consider_growing(envs)
                if done and recording:
                    recording.flush()
                yield self.news(done=done)
        for episode in filter(None, loop.episodes):
            envs.cut(episode.sub_env)

    def news(self, *, done: bool = False) -> News:
        """What has happened since this was last asked."""
        if self._loop is None:
            return News(done=done)
        notices, self._notices = tuple(self._notices), []
        longest = max((episode.length for episode in self._loop.episodes if episode), default=0)
        return News(tally=self._loop.take_tally(), longest_running=longest, notices=notices, done=done)

    @property
    def bytes_per_env(self) -> float:
        assert self._envs is not None
        return max(1, resident_bytes() - self._bytes_before) / len(self._envs.instances)

    def close(self) -> None:
        """What was played stays good. Ctrl-C also ends an env's own processes, and closing it then fails."""
        envs, self._envs = self._envs, None
        try:
            if envs is not None:
                envs.close()
        except Exception as error:
            message = f"The env could not be closed: {failure_text(error).splitlines()[-1]}"
            self._notices.append(Notice(level="warning", code="env-close", message=message))

    def _build(self, trial: Trial, index: int) -> SubEnvs:
        mode = "human" if self._request.render else "rgb_array" if self._request.video else None
        drawn = {**trial.config, "env_config": {**trial.config["env_config"], "render_mode": mode}}
        place, began = [(self._worker, index)], time.monotonic()
        try:
            envs = open_envs(replace(trial, config=drawn) if mode else trial, place, in_waves=True)
        except TypeError as error:
            if not mode or "render_mode" not in str(error):
                raise
            # An env that has one way of drawing takes no such argument.
            envs = open_envs(trial, place, in_waves=True)
        self.last_build_seconds = time.monotonic() - began
        self._build_seconds += self.last_build_seconds * (index > 0)
        return envs

    def _starts(self, indices: Iterator[int], envs: SubEnvs) -> Iterator[Start]:
        request = self._request
        by_wave = isinstance(envs, VectorEnvs) and not envs.seeds_each and not request.cases
        for index in indices:
            start = episode_start(index, seed=request.seed, stream=STREAM, cases=request.cases)
            if by_wave:
                # The only seed that the env is told is that of the wave's first episode.
                first = episode_start(
                    index - index % envs.count, seed=request.seed, stream=STREAM, cases=None
                )
                start = replace(start, seed=first.seed)
            yield start
        self._all_taken = True

    def _consider_growing(self, envs: GrowingEnvs) -> None:
        """Building never takes longer than playing has, so a costly env is not built again for nothing."""
        if not self._may_grow or self._all_taken:
            return
        most = min(envs.worth_having, 8 * len(envs.instances))
        if most > len(envs.instances):
            most = min(most, int(self._room.memory_bytes / self.bytes_per_env))
        while (
            len(envs.instances) < most and self._build_seconds + self.last_build_seconds < self.play_seconds
        ):
            try:
                envs.grow()
            except Exception as error:
                self._may_grow = False
                self._notices.append(no_more_envs(error))
                return


def no_more_envs(error: Exception) -> Notice:
    message = (
        f"Another instance of the env could not be built, so the evaluation goes on with fewer: "
        f"{failure_text(error).splitlines()[-1]}\nWith --num-envs 1 --workers 1 only one is ever built."
    )
    return Notice(level="warning", code="env-instances", message=message)
