"""What is run. A training job is an rlrun experiment, which each peer translates."""

from dataclasses import dataclass
from typing import Any

RLRUN, RLLIB, SB3, SBX = "rlrun", "RLlib", "SB3", "SBX"
PYTHON = "python"

Job = dict[str, Any]

ONE_THREAD = ({"threads": 1},)
ONE_OR_TWO_THREADS = ({"threads": 1}, {"threads": 2})


@dataclass(frozen=True)
class Entry:
    program: str
    job: Job
    variants: tuple[Job, ...] = ({},)
    """Each is tried once, and the fastest is repeated."""


@dataclass(frozen=True)
class Workload:
    figure: str
    """What picks the fastest variant, and which counts must agree."""
    entries: dict[str, Entry]
    runs: int = 1
    """In each repeat."""


def network(width: int, activation: str, **more: Any) -> Job:
    return {"fcnet_hiddens": [width, width], "fcnet_activation": activation, **more}


LSTM = {"use_lstm": True, "lstm_cell_size": 64}
PPO = {
    "num_envs_per_env_runner": 8,
    "train_batch_size": 2048,
    "minibatch_size": 256,
    "num_epochs": 4,
    "lr": 3e-4,
    "lambda_": 0.95,
    "clip_param": 0.2,
    "use_kl_loss": False,
    "vf_loss_coeff": 0.5,
    "grad_clip": 0.5,
    "model_config": network(64, "tanh", vf_share_layers=False),
}
PPO_CONTINUOUS = PPO | {"model_config": PPO["model_config"] | {"free_log_std": True}}
PPO_IMAGES = PPO | {"train_batch_size": 512, "model_config": {"vf_share_layers": True}}
PPO_LSTM = PPO | {"model_config": network(64, "tanh", vf_share_layers=True, max_seq_len=16, **LSTM)}
DQN = {
    "rollout_fragment_length": 4,
    "train_batch_size": 64,
    "num_steps_sampled_before_learning_starts": 100,
    "min_sample_timesteps_per_iteration": 500,
    "target_network_update_freq": 500,
    "lr": 5e-4,
    "epsilon": 0.05,
    "double_q": False,
    "dueling": False,
    "replay_buffer_config": {"prioritized": False, "capacity": 50_000},
    "model_config": network(64, "relu"),
}
DQN_PRIORITIZED = DQN | {"replay_buffer_config": DQN["replay_buffer_config"] | {"prioritized": True}}
R2D2 = DQN | {
    "rollout_fragment_length": 16,
    "train_batch_size": 960,
    "training_intensity": 60,  # One update of 32 sequences every 16 steps.
    "min_sample_timesteps_per_iteration": 320,
    "burn_in": 10,
    "zero_init_states": False,
    "double_q": True,
    "model_config": network(64, "relu", max_seq_len=20, **LSTM),
}
SAC = {
    "train_batch_size": 256,
    "num_steps_sampled_before_learning_starts": 100,
    "actor_lr": 3e-4,
    "critic_lr": 3e-4,
    "alpha_lr": 3e-4,
    "replay_buffer_config": {"prioritized": False, "capacity": 50_000},
    "model_config": network(64, "relu"),
}
SAC_WIDE = SAC | {"model_config": network(256, "relu")}
APPO = {
    "num_env_runners": 1,
    "num_learners": 0,
    "num_envs_per_env_runner": 10,
    "rollout_fragment_length": 50,
    "train_batch_size": 500,
    "use_circular_buffer": False,  # It drops batches when the learner lags, so the work would differ.
    "min_time_s_per_iteration": 0,
    "min_sample_timesteps_per_iteration": 5000,
    "model_config": network(64, "tanh", vf_share_layers=False),
}
MPE = PPO | {"train_batch_size": 1000, "minibatch_size": 250, "policies": "independent"}


def pbt(interval: int) -> Job:
    mutations = {"lr": {"loguniform": [1e-5, 1e-2]}, "gamma": {"uniform": [0.9, 0.999]}}
    scheduler = {"type": "pbt", "time_attr": "timesteps_total", "perturbation_interval": interval}
    return {"num_samples": 4, "scheduler": scheduler | {"hyperparam_mutations": mutations}}


def grid(points: int) -> Job:
    return {"lr": {"grid_search": [(index + 1) / 10_000 for index in range(points)]}}


def experiment(run: str, env: str, config: Job, steps: int, **top: Any) -> Job:
    config = {"seed": 0, "num_env_runners": 0, **config}
    return {"run": run, "env": env, "stop": {"timesteps_total": steps}, "config": config, **top}


def training(
    run: str, env: str, config: Job, steps: dict[str, int], variants: Any = ONE_OR_TWO_THREADS, **top: Any
) -> dict[str, Entry]:
    return {
        program: Entry(
            program,
            {"task": "train", "experiment": experiment(run, env, config, count, **top)},
            ({},) if program == RLRUN else variants,
        )
        for program, count in steps.items()
    }


def workloads(*, quick: bool) -> dict[str, Workload]:
    """`quick` gives sizes that only show whether everything runs."""

    def size(full: int, tiny: int) -> int:
        return tiny if quick else full

    def steady(run: str, env: str, config: Job, unit: int, **units: int) -> dict[str, Entry]:
        """A slower contender takes fewer steps. The unit is whole iterations, with learning in the first."""
        return training(run, env, config, {name: unit * size(count, 2) for name, count in units.items()})

    def whole(figure: str, env: str, run: str, config: Job, steps: int, **more: Any) -> Workload:
        return Workload(figure, training(run, env, config, {RLRUN: steps, RLLIB: steps}, **more))

    def explaining(config: Job) -> Entry:
        job = {"task": "explain-stop", "experiment": experiment("PPO", "CartPole-v1", config, 100_352)}
        return Entry(RLRUN, job)

    cartpole, pendulum = "CartPole-v1", "Pendulum-v1"
    frames, stamped = "benchmarks.speed.envs:Frames", "benchmarks.speed.envs:StampedCartPole"
    spread = "mpe2.simple_spread_v4:parallel_env"
    prioritized = steady("DQN", cartpole, DQN_PRIORITIZED, 500, rlrun=80)[RLRUN]
    interval = size(5000, 500)
    population = ("DQN", cartpole, DQN, {RLRUN: interval * size(5, 2)})
    evaluation = {"task": "evaluate", "env": cartpole, "episodes": size(2000, 4)}
    widths = [(100, 1), (500, 1), (2000, 1), (500, 2)]
    widths = tuple({"envs": size(envs, 2), "threads": threads} for envs, threads in widths)
    return {
        "ppo-cartpole": Workload(
            "steady", steady("PPO", cartpole, PPO, 2048, rlrun=49, SB3=49, SBX=32, RLlib=12)
        ),
        "ppo-pendulum": Workload(
            "steady", steady("PPO", pendulum, PPO_CONTINUOUS, 2048, rlrun=64, SB3=32, SBX=32)
        ),
        "dqn": Workload(
            "steady",
            steady("DQN", cartpole, DQN, 500, rlrun=80, SB3=24, SBX=24, RLlib=4)
            | {"rlrun, prioritised": prioritized},
        ),
        "sac": Workload("steady", steady("SAC", pendulum, SAC, 400, rlrun=10, SB3=4, SBX=8)),
        "sac-256": Workload("steady", steady("SAC", pendulum, SAC_WIDE, 400, rlrun=3, SB3=3)),
        "ppo-images": Workload("steady", steady("PPO", frames, PPO_IMAGES, 512, rlrun=8, SB3=8)),
        "ppo-lstm": Workload("steady", steady("PPO", cartpole, PPO_LSTM, 2048, rlrun=24, RLlib=8)),
        # Its episodes are long, so both fill their batches with sequences of the full length.
        "r2d2": Workload("steady", steady("R2D2", "MountainCar-v0", R2D2, 320, rlrun=16, RLlib=4)),
        "appo": Workload("steady", steady("APPO", cartpole, APPO, 5000, rlrun=24, RLlib=8)),
        "mpe": Workload("steady", steady("PPO", spread, MPE, 1000, rlrun=12, RLlib=4)),
        "launch": whole("first_step", stamped, "PPO", PPO, 2048),
        # From here on stock RLlib has a process for each core or more, so a second thread has none.
        "launch-workers": whole(
            "first_step", stamped, "PPO", PPO | {"num_env_runners": 4}, 2048, variants=ONE_THREAD
        ),
        "sweep": whole("seconds", cartpole, "PPO", PPO | grid(size(16, 2)), 2048, variants=ONE_THREAD),
        "pbt": whole("seconds", cartpole, "DQN", DQN, 500 * size(3, 2), variants=ONE_THREAD, **pbt(500)),
        "pbt-exploits": Workload(
            "seconds",
            training(*population, **pbt(interval))
            | {"rlrun, no scheduler": training(*population, num_samples=4)[RLRUN]},
        ),
        "evaluate": Workload(
            "seconds", {RLRUN: Entry(RLRUN, evaluation), SB3: Entry(SB3, evaluation, widths)}
        ),
        "explain-stop": Workload(
            "seconds",
            {
                RLRUN: explaining(PPO),
                "rlrun, 1,000 trials": explaining(PPO | grid(1000)),
                "rlrun --help": Entry(RLRUN, {"task": "help"}),
                "import ray.tune": Entry(PYTHON, {"task": "import", "module": "ray.tune"}),
            },
            runs=size(3, 1),
        ),
    }
