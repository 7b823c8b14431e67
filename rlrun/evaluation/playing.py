"""Plays each checkpoint's episodes, in as many processes and sub-envs as pay."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import psutil
import torch

from rlrun.budget.allowance import UNLIMITED
from rlrun.budget.cadence import ceil_div
from rlrun.budget.machine import available_cpus, available_memory
from rlrun.envs.interface import SubEnvs
from rlrun.evaluation import helpers
from rlrun.evaluation.growing_envs import GrowingEnvs
from rlrun.evaluation.player import News, Player, Room
from rlrun.evaluation.request import Request
from rlrun.evaluation.results import CheckpointResult, EpisodeResult, Evaluation, Progress
from rlrun.evaluation.subjects import Subject
from rlrun.evaluation.viewing import headless
from rlrun.experiment.env_facts import facts_of
from rlrun.notices import Notice, RunFailure, UserError, failure_text
from rlrun.policy.random_streams import streams_left_alone

MOST_SUB_ENVS = 256
EPISODES_FOR_A_PROCESS = 4
SECONDS_BEFORE_HELP = 0.1
SECONDS_UNTIL_STALLED = 5.0
SHARE_OF_MEMORY = 0.5
OBJECTS_OF_A_TICK = 20 * MOST_SUB_ENVS
"""They are freed in the next tick, and with a lower threshold would be searched for garbage in each."""


class Playing:
    def __init__(
        self,
        subjects: Sequence[Subject],
        request: Request,
        *,
        notices: Sequence[Notice],
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._subjects, self._request, self._on_progress = subjects, request, on_progress
        self._notices = dict.fromkeys(notices)
        self._processes, self._room = _division(subjects, request)
        self._episodes: list[list[EpisodeResult]] = [[] for _ in subjects]
        self._env_steps = self._discarded = self._finished = self._current = 0
        self._began = time.monotonic()
        self._multi_agent = False

    def run(self) -> None:
        """After a KeyboardInterrupt, `result` still has what was finished."""
        request = self._request
        with ExitStack() as stack:
            stack.enter_context(streams_left_alone())
            stack.enter_context(headless(request))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            stack.callback(gc.set_threshold, *gc.get_threshold())
            gc.set_threshold(OBJECTS_OF_A_TICK)
            others = helpers.Helpers(self._subjects, request, self._room, count=self._processes - 1)
            player = Player(request, self._room, worker=0)
            stack.enter_context(closing(others))
            stack.callback(lambda: self._book(player.news()))
            stack.enter_context(closing(player))
            try:
                for index, subject in enumerate(self._subjects):
                    self._current = index
                    self._play(subject, player, others)
            except (UserError, RunFailure):
                raise
            except Exception as error:
                raise RunFailure(failure_text(error)) from error

    def result(self, *, partial: bool) -> Evaluation:
        checkpoints = []
        for subject, played in zip(self._subjects, self._episodes, strict=True):
            episodes = sorted(played, key=lambda episode: episode.index)
            if self._request.steps is not None:
                # Of a vector env's last wave, the short episodes alone would be left.
                episodes = [episode for place, episode in enumerate(episodes) if episode.index == place]
            checkpoints.append(CheckpointResult.of(subject, episodes))
        return Evaluation.of(
            checkpoints,
            self._request,
            env_steps=self._env_steps,
            discarded_env_steps=self._discarded,
            seconds=time.monotonic() - self._began,
            partial=partial,
            notices=tuple(self._notices),
        )

    def _play(self, subject: Subject, player: Player, others: helpers.Helpers) -> None:
        envs = player.open(subject.trial)
        self._multi_agent = envs.shape.multi_agent
        self._may_never_end = not (self._request.max_episode_steps or facts_of(subject.trial).time_limit)
        self._last_ending, self._longest_finished, self._return_sum = time.monotonic(), 0, 0.0
        may_get_help = others.count > 0 and isinstance(envs, GrowingEnvs)
        indices, longest = others.begin(), 0
        if may_get_help and self._request.workers:
            others.engage(self._current, most=others.count)
            may_get_help = False
        with closing(player.play(subject, envs, indices)) as playing:
            for news in playing:
                self._book(news)
                longest = news.longest_running
                may_get_help = may_get_help and not getattr(envs, "ignores_seeds", False)
                if may_get_help and player.play_seconds > SECONDS_BEFORE_HELP + 2 * player.last_build_seconds:
                    fitting = int(self._room.memory_bytes * self._processes / player.bytes_per_env) - 1
                    others.engage(self._current, most=max(0, min(fitting, others.unclaimed)))
                    may_get_help = False
                self._hear(others, longest, seconds=0)
        while others.busy:
            self._hear(others, 0, seconds=0.1)
        self._notices |= dict.fromkeys(_findings(envs, self._request))

    def _hear(self, others: helpers.Helpers, longest: int, *, seconds: float) -> None:
        for news in others.news(seconds=seconds):
            self._book(news)
        if self._on_progress is None:
            return
        longest, played = max([longest, *others.busy.values()]), len(self._episodes[self._current])
        stalled = time.monotonic() - self._last_ending > SECONDS_UNTIL_STALLED
        self._on_progress(
            Progress(
                trial=self._subjects[self._current].trial.id,
                episodes_finished=self._finished,
                episodes=self._request.episodes and self._request.episodes * len(self._subjects),
                env_steps=self._env_steps,
                return_mean=self._return_sum / played if played else None,
                longest_running=longest,
                may_never_end=self._may_never_end and stalled and longest > 2 * self._longest_finished,
            )
        )

    def _book(self, news: News) -> None:
        self._notices |= dict.fromkeys(news.notices)
        self._env_steps += news.tally.env_steps
        self._discarded += news.tally.discarded_env_steps
        trial = self._subjects[self._current].trial.id
        for score in news.tally.scores:
            self._episodes[self._current].append(
                EpisodeResult.of(score, trial, multi_agent=self._multi_agent)
            )
            self._finished += 1
            self._return_sum += score.total
            self._last_ending = time.monotonic()
            self._longest_finished = max(self._longest_finished, score.length)


def _division(subjects: Sequence[Subject], request: Request) -> tuple[int, Room]:
    """The most processes, and what each may use."""
    cap = min(subject.trial.max_env_instances or UNLIMITED for subject in subjects)
    asked = (request.workers or 1) * (request.num_envs or 1)
    if asked > cap:
        raise UserError(
            f"--workers x --num-envs is {asked} envs, and the experiment has max_env_instances: {cap}.\n"
            f"Ask for fewer, or add --set max_env_instances={asked}."
        )
    episodes = request.episodes or 1
    if request.workers:
        processes = min(request.workers, episodes)
    elif request.one_by_one or request.num_envs or not helpers.FORKS:
        processes = 1
    else:
        processes = max(1, min(available_cpus(), cap, episodes // EPISODES_FOR_A_PROCESS))
    # Each video has an encoder of its own.
    most = 1 if request.one_by_one or request.video else MOST_SUB_ENVS
    sub_envs = min(request.num_envs or most, cap // processes, ceil_div(episodes, processes))
    memory = min(available_memory(), psutil.virtual_memory().available) * SHARE_OF_MEMORY
    return processes, Room(sub_envs=sub_envs, memory_bytes=int(memory / processes))


def _findings(envs: SubEnvs, request: Request) -> list[Notice]:
    if not isinstance(envs, GrowingEnvs):
        if request.num_envs in (None, envs.count) and request.workers in (None, 1):
            return []
        message = (
            f"--num-envs and --workers do not apply to a vector env. One instance was built, with its own "
            f"{envs.count} sub-envs."
        )
        return [Notice(level="warning", code="vector-env", message=message)]
    if envs.ignores_seeds:
        message = (
            "The env's reset does not call super().reset(seed=seed), so seeds may not fix its episodes.\n"
            "Such an env is played on one instance, unless --num-envs or --workers asks for more."
        )
        return [Notice(level="info", code="unseeded-env", message=message)]
    if not envs.draws_globally or len(envs.instances) == 1:
        return []
    message = (
        "The env's step draws from random, np.random or torch, which its sub-envs share, so the result "
        "depends on --num-envs.\nLeave that option out, or draw from self.np_random."
    )
    return [Notice(level="warning", code="global-random", message=message)]
