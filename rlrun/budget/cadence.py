"""The arithmetic of rounds, training steps and updates, which the plan prints and training follows."""

import math
from dataclasses import dataclass
from typing import Literal

from rlrun.experiment.trial import Trial

Cycle = Literal["on-policy", "replay", "asynchronous", "own-loop", "offline"]

CYCLES: dict[str, Cycle] = {
    "PPO": "on-policy",
    "DQN": "replay",
    "R2D2": "replay",
    "SAC": "replay",
    "TQC": "replay",
    "IMPALA": "asynchronous",
    "APPO": "asynchronous",
    "DreamerV3": "own-loop",
    "BC": "offline",
    "MARWIL": "offline",
    "CQL": "offline",
    "IQL": "offline",
}


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


@dataclass(frozen=True, kw_only=True)
class Cadence:
    """Sizes in env steps, which hold until a limit runs short.

    They are minima under `complete_episodes`. With `count_steps_by: agent_steps` a training step ends
    with the first round that brings its agent steps to `batch_steps`, and an iteration likewise.
    An offline algorithm's sizes count trained samples: its round is one batch read from the data set.
    """

    cycle: Cycle
    sub_envs: int
    round_steps: int
    rounds_per_training_step: int
    batch_steps: int
    min_iteration_steps: int
    learning_starts: int = 0
    epochs: int = 1
    minibatch_steps: int | None = None
    repeats: int = 1
    """Replay and own loop: updates in a training step. Asynchronous: how often each batch is learned from."""

    @property
    def training_step_steps(self) -> int:
        return self.round_steps * self.rounds_per_training_step

    @property
    def training_steps_per_iteration(self) -> int:
        return max(1, ceil_div(self.min_iteration_steps, self.training_step_steps))

    @property
    def iteration_steps(self) -> int:
        return self.training_step_steps * self.training_steps_per_iteration

    def updates_on(self, rows: int) -> int:
        """Gradient updates on one on-policy or asynchronous batch; none unless it fills a minibatch."""
        minibatch = self.minibatch_steps or self.batch_steps
        return ceil_div(self.epochs * rows, minibatch) if rows >= minibatch else 0

    def gradient_updates(self, env_steps: int) -> int:
        """Updates in a run of this many steps, with one agent, no recurrence and truncated episodes."""
        if self.cycle == "offline":
            return ceil_div(env_steps, self.batch_steps)
        if self.cycle == "asynchronous":
            batches, rest = divmod(env_steps, self.batch_steps)
            return self.repeats * (batches * self.updates_on(self.batch_steps) + self.updates_on(rest))
        whole, rest = divmod(env_steps, self.training_step_steps)
        if self.cycle == "on-policy":
            return whole * self.updates_on(self.training_step_steps) + self.updates_on(rest)
        # A last, short training step is stored and not learned from.
        first = max(1, ceil_div(self.learning_starts, self.training_step_steps))
        return self.repeats * max(0, whole - first + 1)


def cadence_of(trial: Trial) -> Cadence:
    config, cycle = trial.config, CYCLES[trial.run]
    workers, envs = config["num_env_runners"], config["num_envs_per_env_runner"]
    sub_envs = max(workers, 1) * envs
    batch, fragment = config["train_batch_size"], config["rollout_fragment_length"]
    if cycle == "offline":
        return Cadence(
            cycle=cycle,
            sub_envs=0,
            round_steps=batch,
            rounds_per_training_step=1,
            batch_steps=batch,
            min_iteration_steps=config["min_train_timesteps_per_iteration"],
        )
    if cycle == "own-loop":
        batch = config["batch_size_B"] * config["batch_length_T"]
    sizes = {
        "sub_envs": sub_envs,
        "batch_steps": batch,
        "min_iteration_steps": config["min_sample_timesteps_per_iteration"],
    }
    if cycle == "own-loop":
        round_steps = sub_envs * (1 if fragment == "auto" else fragment)
        return Cadence(
            cycle=cycle,
            round_steps=round_steps,
            rounds_per_training_step=1,
            learning_starts=batch,
            repeats=math.ceil(config["training_ratio"] * round_steps / batch),
            **sizes,
        )
    if cycle == "replay":
        if fragment == "auto":
            fragment = config["n_step"] if isinstance(config["n_step"], int) else config["n_step"][1]
        rounds, updates = 1, 1
        if config["training_intensity"]:
            # RLlib counts the local runner here although it does not sample. Tuned files rely on that.
            weight = config["training_intensity"] / (batch / (fragment * envs * (workers + 1)))
            rounds, updates = (round(1 / weight), 1) if weight < 1 else (1, round(weight))
        return Cadence(
            cycle=cycle,
            round_steps=sub_envs * fragment,
            rounds_per_training_step=rounds,
            learning_starts=config["num_steps_sampled_before_learning_starts"],
            repeats=updates,
            **sizes,
        )
    round_steps = batch if fragment == "auto" else sub_envs * fragment
    return Cadence(
        cycle=cycle,
        round_steps=round_steps,
        rounds_per_training_step=ceil_div(batch, round_steps) if cycle == "on-policy" else 1,
        epochs=config["num_epochs"],
        minibatch_steps=config["minibatch_size"],
        repeats=config["circular_buffer_iterations_per_batch"] if config.get("use_circular_buffer") else 1,
        **sizes,
    )
