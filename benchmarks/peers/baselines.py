"""Stable-Baselines3, or SBX, which has its interface: `python -m benchmarks.peers.baselines JOB COUNTS`."""

import json
import sys
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

Data = dict[str, Any]


class SmallCnn(BaseFeaturesExtractor):
    """rlrun's default network for 84x84 images."""

    def __init__(self, observation_space: gymnasium.Space) -> None:
        super().__init__(observation_space, features_dim=256)
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(observation_space.shape[0], 16, 8, stride=4),
            torch.nn.ReLU(),
            torch.nn.Conv2d(16, 32, 4, stride=2),
            torch.nn.ReLU(),
            torch.nn.Flatten(),
            torch.nn.Linear(32 * 9 * 9, 256),
            torch.nn.ReLU(),
        )

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def vector_env(name: str, count: int) -> DummyVecEnv:
    """The fastest form for cheap envs: in this process, with no monitor and no checker."""
    make = resolve_name(name) if ":" in name else lambda: gymnasium.make(name, disable_env_checker=True)
    return DummyVecEnv([make] * count)


def keywords(run: str, config: Data) -> Data:
    """Both libraries' default activations are the experiment's: tanh for PPO, else ReLU."""
    if run == "PPO":
        return {
            "n_steps": config["train_batch_size"] // config["num_envs_per_env_runner"],
            "batch_size": config["minibatch_size"],
            "n_epochs": config["num_epochs"],
            "learning_rate": config["lr"],
            "gae_lambda": config["lambda_"],
            "clip_range": config["clip_param"],
            "vf_coef": config["vf_loss_coeff"],
            "max_grad_norm": config["grad_clip"],
        }
    replay = {
        "batch_size": config["train_batch_size"],
        "buffer_size": config["replay_buffer_config"]["capacity"],
        "learning_starts": config["num_steps_sampled_before_learning_starts"],
    }
    if run == "SAC":
        return replay | {"learning_rate": config["critic_lr"]}
    return replay | {
        "learning_rate": config["lr"],
        "train_freq": config["rollout_fragment_length"],
        "target_update_interval": config["target_network_update_freq"],
        "exploration_initial_eps": config["epsilon"],
        "exploration_final_eps": config["epsilon"],
    }


def torch_counts(model: Any) -> tuple[int, int]:
    """Updates and trained weights, as the optimizers have them."""
    owners = (model.actor, model.critic) if hasattr(model, "critic") else (model.policy,)
    states = [state for owner in owners for state in owner.optimizer.state.values()]
    return int(states[0]["step"]), sum(state["exp_avg"].numel() for state in states)


def jax_counts(model: Any) -> tuple[int, int]:
    """Reading the step waits for the updates that JAX still has queued."""
    import jax

    found = (getattr(model.policy, name, None) for name in ("actor_state", "vf_state", "qf_state"))
    states = [state for state in found if state is not None]
    return int(states[0].step), sum(leaf.size for state in states for leaf in jax.tree.leaves(state.params))


def train(job: Data) -> Data:
    run, env_name, config = (job["experiment"][key] for key in ("run", "env", "config"))
    library, counts = ("sbx", jax_counts) if job["program"] == "SBX" else ("stable_baselines3", torch_counts)
    env = vector_env(env_name, config.get("num_envs_per_env_runner", 1))
    if len(env.observation_space.shape) == 3:
        policy, network = "CnnPolicy", {"features_extractor_class": SmallCnn, "net_arch": []}
    else:
        policy, network = "MlpPolicy", {"net_arch": config["model_config"]["fcnet_hiddens"]}
    model = resolve_name(f"{library}:{run}")(
        policy, env, policy_kwargs=network, seed=config["seed"], device="cpu", **keywords(run, config)
    )
    steps, curve = job["experiment"]["stop"]["timesteps_total"], []
    for mark in (int(steps * job["warm_up_share"]), steps):
        model.learn(mark - model.num_timesteps, reset_num_timesteps=not curve)
        updates, parameters = counts(model)
        curve.append((time.monotonic(), model.num_timesteps, updates))
    model.save("model")  # rlrun and Tune end with a checkpoint too.
    return {
        "curve": curve,
        "env_steps": model.num_timesteps,
        "updates": updates,
        "minibatch": model.batch_size,
        "parameters": parameters,
    }


def evaluate(job: Data) -> Data:
    env = vector_env(job["env"], job["envs"])
    # Not PPO itself, whose optimizer would cost a second of imports that evaluation can do without.
    policy = stable_baselines3.ppo.MlpPolicy(
        env.observation_space,
        env.action_space,
        lambda _: 0.0,
        ortho_init=False,
        optimizer_class=lambda *_, **__: None,
    )
    _make_balancing(policy)
    _, lengths = evaluate_policy(policy, env, job["episodes"], return_episode_rewards=True, warn=False)
    return {"env_steps": int(sum(lengths))}


@torch.no_grad()
def _make_balancing(policy: Any) -> None:
    """Wires a linear controller through the 64x64 network, so that no training is needed."""
    first, _, second, _ = policy.mlp_extractor.policy_net
    for layer, row in ((first, [0.1, 0.5, 5.0, 1.0]), (second, [1.0]), (policy.action_net, [-1.0])):
        layer.weight[0], layer.bias[0] = 0, 0
        layer.weight[0, : len(row)] = torch.tensor(row)
    policy.action_net.weight[1], policy.action_net.bias[1] = 0, 0


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    torch.set_num_threads(job["threads"])
    Path(sys.argv[2]).write_text(json.dumps({"train": train, "evaluate": evaluate}[job["task"]](job)))
