"""Envs, Trainables and a logger that write down what really happens to them."""

import json
import os
import signal
from pathlib import Path

from ray import tune
from ray.tune.logger import LoggerCallback

from tests.envs import Counting


def note(path, **facts):
    with Path(path).open("a") as log:
        log.write(json.dumps(facts) + "\n")


class Mortal(Counting):
    """Kills its own process at a step, once for each of `lives` in all."""

    def __init__(self, tally, die_at, lives=1):
        super().__init__(tally)
        self._die_at, self._deaths, self._lives = die_at, Path(f"{tally}.deaths"), lives

    def step(self, action):
        self._deaths.touch()
        if self._total == self._die_at and self._deaths.stat().st_size < self._lives:
            self._deaths.write_text(self._deaths.read_text() + ".")
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class Rebuilt(tune.Trainable):
    """Its score grows by `rate` in each step of `size` env steps. It saves the score and the count."""

    def setup(self, config):
        self.score, self.steps, self.buffer = 0.0, 0, []
        self.rate, self.size = config["rate"], config.get("size", 10)
        self._note("setup")
        Path(self.logdir, "notes.txt").write_text(self.trial_id)

    def step(self):
        if self.rate == self.config.get("fail_with") and self.steps >= 20:
            raise ArithmeticError("this member broke")
        self.score += self.rate
        self.steps += self.size
        self.buffer.append(self.steps)
        self._note("step", size=self.size, rate=self.rate, buffer=len(self.buffer))
        return {"score": self.score, "steps": self.steps, "inner": {"rate": self.rate}, "text": "left out"}

    def save_checkpoint(self, checkpoint_dir):
        return {"score": self.score, "steps": self.steps}

    def load_checkpoint(self, checkpoint):
        self.score, self.steps = checkpoint["score"], checkpoint["steps"]

    def _note(self, event, **facts):
        note(self.config["log"], trial=self.trial_id, event=event, pid=os.getpid(), **facts)


class Climber(Rebuilt):
    def reset_config(self, new_config):
        self.rate = new_config["rate"]
        return True


def climb(config):
    done = 0
    if checkpoint := tune.get_checkpoint():
        done = int(Path(checkpoint.path, "done").read_text())
    for step in range(done + 1, 6):
        note(config["log"], event="step", step=step)
        folder = Path(config["log"] + f".{os.getpid()}")
        folder.mkdir(exist_ok=True)
        (folder / "done").write_text(str(step))
        tune.report({"score": step * config["rate"]}, checkpoint=tune.Checkpoint.from_directory(folder))


class FileLogger(LoggerCallback):
    def __init__(self, path, fail=False):
        self._path, self._fail = path, fail

    def log_trial_start(self, trial):
        note(self._path, event="start", name=str(trial), lr=trial.config["lr"])

    def log_trial_result(self, iteration, trial, result):
        if self._fail:
            raise ConnectionError("the store is down")
        note(self._path, event="result", steps=result["timesteps_total"])

    def log_trial_end(self, trial, failed=False):
        note(self._path, event="end", failed=failed)
