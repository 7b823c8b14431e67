"""Commented experiment files to start from."""

from typing import Any

from rlrun.experiment.algorithms import DQN, OFFLINE, SAC, VTRACE, is_import_path
from rlrun.experiment.installed import ATARI_IDS, GYMNASIUM_ENVS
from rlrun.experiment.trial import Trial
from rlrun.experiment.writing import as_yaml
from rlrun.notices import Notice, UserError

_SAMPLING = {"num_env_runners": 0, "num_envs_per_env_runner": 8}
_VTRACE = {
    **_SAMPLING,
    "rollout_fragment_length": 25,
    "train_batch_size": 200,
    "min_time_s_per_iteration": 0,
    "min_sample_timesteps_per_iteration": 5000,
    "lr": 0.001,
    "gamma": 0.99,
    "entropy_coeff": 0.005,
    "model_config": {"fcnet_hiddens": [64, 64], "vf_share_layers": False},
}
_Q_LEARNING = {
    "rollout_fragment_length": 4,
    "min_sample_timesteps_per_iteration": 2000,
    "train_batch_size": 128,
    "lr": 0.001,
    "gamma": 0.99,
    "n_step": 3,
    "epsilon": [[0, 1.0], [20_000, 0.02]],
    "target_network_update_freq": 250,
    "replay_buffer_config": {"capacity": 100_000, "prioritized": False},
    "model_config": {"fcnet_hiddens": [128, 128], "fcnet_activation": "relu"},
}
_SOFT = {
    "metrics_num_episodes_for_smoothing": 20,
    "min_sample_timesteps_per_iteration": 1000,
    "num_steps_sampled_before_learning_starts": 1000,
    "train_batch_size": 256,
    "actor_lr": 0.001,
    "critic_lr": 0.001,
    "alpha_lr": 0.001,
    "gamma": 0.99,
    "replay_buffer_config": {"capacity": 200_000, "prioritized": False},
    "model_config": {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"},
}
STARTERS: dict[str, tuple[int, dict[str, Any]]] = {
    "PPO": (
        200_000,
        {
            **_SAMPLING,
            "train_batch_size": 2000,
            "minibatch_size": 250,
            "num_epochs": 10,
            "lr": 0.001,
            "gamma": 0.99,
            "lambda_": 0.95,
            "clip_param": 0.2,
            "use_kl_loss": False,
            "vf_loss_coeff": 0.5,
            "vf_clip_param": 1_000_000,
            "grad_clip": 0.5,
            "model_config": {"fcnet_hiddens": [64, 64]},
        },
    ),
    "IMPALA": (400_000, _VTRACE),
    "APPO": (400_000, _VTRACE),
    "DQN": (100_000, _Q_LEARNING),
    "R2D2": (
        100_000,
        {
            **_Q_LEARNING,
            "rollout_fragment_length": 16,
            "training_intensity": None,
            "train_batch_size": 640,
            "n_step": 1,
            "adam_epsilon": 1e-8,
            "burn_in": 4,
            "zero_init_states": False,
            "model_config": {"fcnet_hiddens": [64], "lstm_cell_size": 64, "max_seq_len": 16},
        },
    ),
    "SAC": (20_000, _SOFT),
    "TQC": (20_000, _SOFT),
}
"""Each algorithm's steps and settings, for small envs with vector observations."""

_COMMENTS = {
    "num_env_runners": "worker processes; more pay off only for a slow env",
    "num_envs_per_env_runner": "envs that are stepped together",
    "rollout_fragment_length": "steps of each env between two updates",
    "train_batch_size": "steps in a batch",
    "minibatch_size": "steps in a gradient update",
    "num_epochs": "passes over each batch",
    "min_sample_timesteps_per_iteration": "steps between two results",
    "lr": "the learning rate: a number, or [[step, value], ...]",
    "gamma": "the discount: rewards count for about 1 / (1 - gamma) steps",
    "lambda_": "lower gives advantages with less noise and more bias",
    "clip_param": "how far a batch may move the policy",
    "vf_clip_param": "high, so that large returns are still learned",
    "entropy_coeff": "raise it if the policy stops exploring too early",
    "epsilon": "the chance of a random action",
    "metrics_num_episodes_for_smoothing": "episodes in the mean return that is shown",
    "n_step": "rewards in each target",
    "burn_in": "steps that only warm up the LSTM",
    "observation_filter": "normalises observations by their running statistics",
    "target_entropy": "how random the policy is kept",
}


def check_has_starter(run: str) -> None:
    """A name that is no algorithm at all is left for the reading of the settings to refuse."""
    if run.upper() in (*OFFLINE, "DREAMERV3") or is_import_path(run):
        raise UserError(f"There are starter files for {', '.join(STARTERS)}, but none for {run}.")


def starter_notices(trial: Trial) -> list[Notice]:
    if trial.run in VTRACE and GYMNASIUM_ENVS.get(str(trial.env), {}).get("continuous_actions"):
        message = f"{trial.run}'s starter suits discrete actions. On {trial.env}, start from PPO or SAC."
        return [Notice(level="warning", code="untuned", message=message)]
    return []


def starter_text(trial: Trial, *, name: str) -> str:
    run, env, imports = trial.run, str(trial.env), trial.imports
    steps, config = _suited_to(run, env)
    lines = [
        "# `rlrun explain-stop FILE` shows what this will spend, and `rlrun train FILE` spends exactly that.",
        f"{_value(name)}:",
        f"  run: {run}",
        f"  env: {_value(env)}",
        *([f"  imports: {_value(list(imports))}"] if imports else []),
        "  stop:  # the first one reached ends the trial",
        f"    timesteps_total: {_value(steps)}",
        "    # episodes_total: 1000",
        "    # time_total_s: 600",
        "  # seeds: [0, 1, 2]  # a trial for each; with none, a seed is drawn and recorded",
        "  config:  # any value may be {grid_search: [a, b]}",
        "    env_config: {}  # handed to the env",
        *_lines(config, "    "),
        "    # evaluation_interval: 10  # in iterations; the best checkpoint is then kept",
    ]
    return "\n".join(lines) + "\n"


def _suited_to(run: str, env: str) -> tuple[int, dict[str, Any]]:
    steps, config = STARTERS[run][0], dict(STARTERS[run][1])
    known = GYMNASIUM_ENVS.get(env, {})
    continuous = False if env in ATARI_IDS else known.get("continuous_actions")
    if continuous and run in DQN:
        raise UserError(f"{run} needs discrete actions, and those of {env} are continuous. Try SAC or PPO.")
    if continuous is False and run == "TQC":
        raise UserError(f"TQC needs continuous actions, and those of {env} are discrete. Try DQN or PPO.")
    if continuous is False and run in SAC:
        config["target_entropy"] = 0.3
    if env.startswith("Pendulum-") and run not in SAC:
        config["gamma"] = 0.9
    if env in ATARI_IDS or known.get("package") in ("mujoco", "Box2D"):
        steps = 10_000_000 if env in ATARI_IDS else 1_000_000
        config |= {key: 0.0003 for key in ("lr", "actor_lr", "critic_lr", "alpha_lr") if key in config}
    if known.get("package") == "mujoco" and "num_envs_per_env_runner" in config:
        config["observation_filter"] = "MeanStdFilter"
    if env in ATARI_IDS and run != "R2D2":
        config.pop("model_config", None)
    if "lr" in config:
        config["lr"] = [[0, config["lr"]], [steps, config["lr"] / 10]]
    return steps, config


def _lines(settings: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for key, value in settings.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", *_lines(value, f"{indent}  ")]
        else:
            lines.append(
                f"{indent}{key}: {_value(value)}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")
            )
    return lines


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    if type(value) is int and value >= 10_000:
        return f"{value:_}"
    return as_yaml({"": value}).partition(": ")[2].strip()
