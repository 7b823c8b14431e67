"""The sums behind a plan's sizes, written out with the user's own settings."""

from rlrun.budget.sizes import Sizes
from rlrun.budget.spelling import counted, shown
from rlrun.experiment.trial import Trial

_WHY_BOUNDS = {
    "min_time_s_per_iteration": "{setting} ties it to the clock",
    "min_train_timesteps_per_iteration": "{setting} may stretch it",
    "batch_mode": "{setting} lets episodes run to their end",
    "count_steps_by": "{setting} ties it to the number of agents",
    "num_env_runners": "{run}'s workers deliver as they are ready",
    "num_envs_per_env_runner": "the VectorEnv's own num_envs holds (--probe finds it)",
    "mutations": "the batch changes during the run",
    "run": "{run} first fills its replay buffer",
}


def round_sum(trial: Trial, sizes: Sizes) -> str:
    if sizes.cadence.cycle == "offline":
        return shown(trial, "train_batch_size")
    workers, envs = shown(trial, "num_env_runners"), shown(trial, "num_envs_per_env_runner")
    sub_envs, notes = (f"{workers} x {envs}", []) if trial.config["num_env_runners"] else (envs, [workers])
    fragment = shown(trial, "rollout_fragment_length")
    if trial.config["rollout_fragment_length"] != "auto":
        text = f"{sub_envs} x {fragment}"
    elif sizes.cadence.cycle == "replay":
        text, notes = f"{sub_envs} x {shown(trial, 'n_step')}", [fragment, *notes]
    else:
        text, notes = f"{shown(trial, 'train_batch_size')} shared among {sub_envs}", [fragment, *notes]
    return f"{text}, with {' and '.join(notes)}" if notes else text


def training_step_sum(trial: Trial, sizes: Sizes) -> str:
    cadence = sizes.cadence
    rounds = counted(cadence.rounds_per_training_step, "round")
    if cadence.cycle == "on-policy":
        return f"{rounds} to fill {shown(trial, 'train_batch_size')}"
    if cadence.cycle == "asynchronous":
        return f"{rounds}; the learner takes batches of {shown(trial, 'train_batch_size')}"
    if cadence.cycle == "offline":
        return "1 update"
    ratio = "training_ratio" if cadence.cycle == "own-loop" else "training_intensity"
    return f"{rounds}, then {counted(cadence.repeats, 'update')}" + (
        f", from {shown(trial, ratio)}" if trial.config[ratio] else ""
    )


def iteration_sum(trial: Trial, sizes: Sizes) -> str:
    cadence = sizes.cadence
    steps = counted(cadence.training_steps_per_iteration, "training step")
    minimum = shown(trial, _minimum_key(sizes))
    text = f"{steps} to reach {minimum}" if cadence.min_iteration_steps else f"{steps}, as {minimum}"
    return "; ".join([text, *why_bounds(trial, sizes)])


def why_bounds(trial: Trial, sizes: Sizes) -> list[str]:
    return [
        _WHY_BOUNDS[cause].format(run=trial.run, setting=shown(trial, cause) if cause in trial.config else "")
        for cause in sizes.causes
    ]


def iteration_in_words(trial: Trial, sizes: Sizes) -> str:
    """As in `4 workers x 8 envs x 20 steps = 640 steps a round; ... makes that 40 rounds, 25,600 steps.`"""
    cadence, config = sizes.cadence, trial.config
    unit = "sample" if cadence.cycle == "offline" else "step"
    rounds = cadence.rounds_per_training_step * cadence.training_steps_per_iteration
    share, uneven = divmod(cadence.round_steps, cadence.sub_envs or 1)
    if cadence.cycle == "offline":
        text = f"{shown(trial, 'train_batch_size')} is one round"
    elif uneven or (config["rollout_fragment_length"] == "auto" and cadence.cycle != "replay"):
        text = f"{shown(trial, 'train_batch_size')} is one round, on {counted(cadence.sub_envs, 'env')}"
    else:
        workers = f"{counted(config['num_env_runners'], 'worker')} x " if config["num_env_runners"] else ""
        factors = f"{workers}{counted(config['num_envs_per_env_runner'], 'env')} x {counted(share, unit)}"
        text = f"{factors} = {counted(cadence.round_steps, unit)} a round"
    if rounds == 1:
        text += ", and so an iteration"
    else:
        filler = "train_batch_size" if cadence.cycle == "on-policy" else "training_intensity"
        cause = _minimum_key(sizes) if cadence.training_steps_per_iteration > 1 else filler
        text += f"; {shown(trial, cause)} makes that {rounds:,} rounds, {cadence.iteration_steps:,} {unit}s"
    if sizes.causes:
        text += f". But {' and '.join(why_bounds(trial, sizes))}: it has {counted(sizes.iteration, unit)}"
    return f"{text}."


def update_sum(trial: Trial, sizes: Sizes) -> str:
    cadence, config = sizes.cadence, trial.config
    if cadence.cycle == "offline":
        return f"one for each {shown(trial, 'train_batch_size')}"
    if cadence.cycle == "own-loop":
        return f"on {shown(trial, 'batch_size_B')} sequences of {shown(trial, 'batch_length_T')}"
    if cadence.cycle == "replay":
        return f"from {shown(trial, 'num_steps_sampled_before_learning_starts')} on, {_replay_batch(trial)}"
    rows = cadence.training_step_steps if cadence.cycle == "on-policy" else cadence.batch_steps
    minibatch = shown(trial, "minibatch_size" if config["minibatch_size"] else "train_batch_size")
    each = f"{cadence.updates_on(rows) * cadence.repeats:,} a batch"
    if cadence.repeats > 1:
        each += f", {shown(trial, 'circular_buffer_iterations_per_batch')} times over"
    return f"{each}: {shown(trial, 'num_epochs')} x {rows:,} steps / {minibatch}"


def _replay_batch(trial: Trial) -> str:
    config = trial.config
    if not config["model_config"].get("use_lstm"):
        return f"each on {shown(trial, 'train_batch_size')}"
    length, burn_in = config["model_config"]["max_seq_len"], config["burn_in"]
    sequences = max(1, config["train_batch_size"] // (burn_in + length))
    return (
        f"each on {counted(sequences, 'sequence')} x ({burn_in} of burn-in + {length} to learn from) "
        f"= {counted(sequences * (burn_in + length), 'step')}"
    )


def _minimum_key(sizes: Sizes) -> str:
    return f"min_{'train' if sizes.cadence.cycle == 'offline' else 'sample'}_timesteps_per_iteration"
