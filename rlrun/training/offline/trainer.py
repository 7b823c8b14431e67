"""Puts together the parts of a trial that learns from recorded steps."""

from collections.abc import Generator
from contextlib import closing, suppress

import pyarrow as pa

from rlrun.envs.interface import EnvShape
from rlrun.envs.sub_envs import open_envs
from rlrun.evaluation.record import recorded_shape
from rlrun.experiment.recordings import data_files
from rlrun.notices import UserError
from rlrun.training.examiner import open_evaluation_envs
from rlrun.training.offline.cycle import OfflineCycle
from rlrun.training.trainer import Trainer


class OfflineTrainer(Trainer):
    def _open_envs(self, worker_processes: int) -> Generator[None, None, EnvShape]:
        yield from ()
        shape = self._shape()
        if shape.multi_agent:
            raise UserError(f"{self.trial.run} has one agent, and {self.trial.env} has several.")
        return shape

    def _shape(self) -> EnvShape:
        """An env is built for its spaces alone only if neither evaluation nor the data tells them."""
        trial = self.trial
        if trial.config["evaluation_interval"]:
            self._evaluation_envs = open_evaluation_envs(trial, training_instances=0)
            return self._evaluation_envs.shape
        # Reading the data set reports a file that is damaged.
        with suppress(OSError, pa.ArrowException):
            files = data_files(trial.config["input"][0])
            if shape := files and recorded_shape(files[0]):
                return shape
        with closing(open_envs(trial, [(0, 0)])) as envs:
            return envs.shape

    def _cycle_class(self) -> type[OfflineCycle]:
        return OfflineCycle
