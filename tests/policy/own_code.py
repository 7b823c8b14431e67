"""Connectors, callbacks and the like, written as RLlib's users write them."""

from collections import Counter

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.examples.connectors.classes.add_other_agents_row_index_to_xy_pos import (
    AddOtherAgentsRowIndexToXYPos,
)
from ray.rllib.examples.connectors.classes.count_based_curiosity import CountBasedCuriosity
from ray.rllib.examples.envs.classes.action_mask_env import ActionMaskEnv
from ray.tune import register_env

SEEN = []
"""What this process's pieces and callbacks were given."""


class Clock(gymnasium.Env):
    """Shows the step, in an array that it reuses. Five steps, each paying `pay` times the action plus one."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, shape=(1,), pay=1.0):
        self.observation_space = gymnasium.spaces.Box(0.0, 9.0, tuple(shape))
        self.pay, self._shown = pay, np.zeros(shape, np.float32)

    def reset(self, *, seed=None, options=None):
        self._shown[:] = 1
        return self._shown, {}

    def step(self, action):
        self._shown += 1
        return self._shown, self.pay * (action + 1), self._shown.flat[0] == 6, False, {"half": 0.5}


class Pausing(MultiAgentEnv):
    """`a` moves, then `b`, who ends. After a step in which nobody acts, `a` moves, and `__all__` ends."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)
    possible_agents = ("a", "b")
    STEPS = (
        ("a", {"b": 0}, {"a": 1.0}, {}, {}),
        ("b", {}, {"a": 2.0, "b": 10.0}, {"b": True}, {}),
        ("", {"a": 1}, {"a": 4.0}, {}, {}),
        ("a", {}, {"a": 8.0}, {}, {"__all__": True}),
    )

    def reset(self, *, seed=None, options=None):
        self._steps = iter(self.STEPS)
        return {"a": 0}, {}

    def step(self, actions):
        movers, *results = next(self._steps)
        assert list(actions) == list(movers)
        return *results, {}


def masked_env(config):
    box = gymnasium.spaces.Box(-1.0, 1.0, (3,))
    return ActionMaskEnv({"observation_space": box, "action_space": gymnasium.spaces.Discrete(20)})


register_env("clock-by-tune", lambda config: Clock(pay=config["pay"]))
gymnasium.register("ClockByGymnasium-v0", Clock)


def history(env, spaces, device):
    return [PrevActionsPrevRewards(n_prev_actions=2, n_prev_rewards=1), FlattenObservations()]


def frames(env):
    return FrameStackingEnvToModule(num_frames=3)


def learner_frames(observation_space, action_space):
    return FrameStackingLearner(num_frames=3)


def rows_of_others(env, spaces, device):
    return [AddOtherAgentsRowIndexToXYPos(), FlattenObservations(multi_agent=True)]


def filter_second(env, spaces, device):
    return [FlattenObservations(), MeanStdFilter()]


class AlwaysOne(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        self.foreach_batch_item_change_in_place(batch, "actions", lambda action, *_: np.int64(1))
        return batch


class Visits(ConnectorV2):
    """Adds to each observation how often it has been called."""

    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            self.calls["all"] += 1
            episode.set_observations(at_indices=-1, new_data=episode.get_observations(-1) + self.calls["all"])
        return batch

    def get_state(self, *args, **kwargs):
        return {"calls": self.calls}

    def set_state(self, state):
        self.calls = state["calls"]


class Unsaveable(Visits):
    def get_state(self, *args, **kwargs):
        return {"thing": object()}


class AddsColumn(ConnectorV2):
    column = "step"

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            steps = np.arange(episode.t_started, episode.t, dtype=float)
            self.add_n_batch_items(batch, self.column, steps, len(steps), episode)
        return batch


class AddsObservations(AddsColumn):
    column = "obs"


class LooksBack(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        for episode in episodes:
            before = episode.get_observations(slice(-3, 0), neg_index_as_lookback=True, fill=0.0)
            SEEN.append((episode.t_started, before.ravel().tolist()))
        return batch


class NotingLearner(PPOTorchLearner):
    def compute_loss_for_module(self, *, batch, **kwargs):
        SEEN.append({name: column.numpy(force=True) for name, column in batch.items()})
        return super().compute_loss_for_module(batch=batch, **kwargs)


class ConnectingLearner(PPOTorchLearner):
    def build(self):
        super().build()
        self._learner_connector.prepend(CountBasedCuriosity())


class WideCatalog(PPOCatalog):
    def __init__(self, observation_space, action_space, model_config_dict):
        super().__init__(observation_space, action_space, {**model_config_dict, "fcnet_hiddens": [13]})


class Noting(RLlibCallback):
    def on_algorithm_init(self, *, algorithm, **kwargs):
        SEEN.append(f"init {algorithm.config.gamma}")

    def on_checkpoint_loaded(self, *, algorithm):
        SEEN.append(f"loaded {algorithm.iteration}")

    def on_environment_created(self, *, env, env_runner, **kwargs):
        SEEN.append(f"env {env.num_envs} {env_runner.config.in_evaluation}")

    def on_episode_created(self, *, episode, **kwargs):
        SEEN.append(f"created {episode.is_reset}")

    def on_episode_start(self, *, episode, **kwargs):
        SEEN.append(f"start {len(episode)}")

    def on_episode_step(self, *, episode, **kwargs):
        SEEN.append(f"step {len(episode)}")

    def on_episode_end(self, *, episode, **kwargs):
        SEEN.append(f"end {episode.is_terminated} {episode.is_truncated}")

    def on_sample_end(self, *, samples, **kwargs):
        SEEN.append(f"sample {[len(episode) for episode in samples]}")

    def on_evaluate_start(self, **kwargs):
        SEEN.append("evaluate")

    def on_evaluate_end(self, *, evaluation_metrics, **kwargs):
        SEEN.append(f"evaluated {evaluation_metrics['env_runners']['episode_len_mean']}")

    def on_train_result(self, *, algorithm, result, **kwargs):
        SEEN.append(f"result {algorithm.iteration} {result['num_env_steps_sampled_lifetime']}")


class Measuring(RLlibCallback):
    def on_episode_step(self, *, metrics_logger, **kwargs):
        metrics_logger.log_value("steps", 1, reduce="lifetime_sum")

    def on_episode_end(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("return", episode.get_return(), reduce="mean")
        metrics_logger.log_dict({"length": {"most": len(episode)}}, reduce="max")

    def on_postprocess_trajectory(self, **kwargs): ...


def raise_pay(*, algorithm, result, **kwargs):
    def set_pay(env_runner):
        env_runner.env.unwrapped.set_attr("pay", 10.0**algorithm_iteration)
        return env_runner.worker_index

    algorithm_iteration = algorithm.iteration
    result["workers"] = sum(algorithm.env_runner_group.foreach_env_runner(set_pay))
    if algorithm.eval_env_runner_group:
        algorithm.eval_env_runner_group.foreach_env_runner(set_pay)


def edit_result(*, result, **kwargs):
    result["env_runners"]["episode_return_mean"] = -1.0
    result["done"] = result["training_iteration"] == 2


def edit_count(*, result, **kwargs):
    result["timesteps_total"] = 0


def wipe_rewards(*, samples, **kwargs):
    for episode in samples:
        episode.set_rewards(new_data=np.zeros(len(episode)), at_indices=slice(None))


def copy_to_opponent(*, algorithm, **kwargs):
    algorithm.get_module("b").set_state(algorithm.get_module("a").get_state())


def want_more(*, algorithm, **kwargs):
    algorithm.learner_group.get_weights()


def set_learning_rate(*, algorithm, **kwargs):
    algorithm.config.lr = 0.1


def note_episode(*, episode, **kwargs):
    SEEN.append(episode)
