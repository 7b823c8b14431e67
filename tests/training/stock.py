"""Stock RLlib as the oracle: its learner with the same settings and weights, and its own episodes."""

import itertools
from collections import defaultdict

import gymnasium
import numpy as np
import torch
import tree
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from rlrun.budget.allowance import UNLIMITED, Allowance
from rlrun.envs.build import EnvContext, build_env
from rlrun.envs.interface import Start
from rlrun.envs.sub_envs import open_envs
from rlrun.policy.policy_set import PolicySet, TrainingActor
from rlrun.rollout.loop import Loop
from rlrun.training.learner import PolicyLearner
from rlrun.training.rllib_learner import CONFIG_CLASSES


class Sampled:
    """One sub-env's steps through rlrun's loop, with the moves noted so that RLlib can play them again."""

    def __init__(self, trial, *, steps=UNLIMITED, episodes=UNLIMITED):
        torch.manual_seed(0)
        self.trial, envs = trial, open_envs(trial, [(0, 0)])
        self.policies = PolicySet(trial, envs.shape)
        self.policies.seed(0)
        self.name, self.policy = next(iter(self.policies.policies.items()))
        self.learner = PolicyLearner(trial, self.policy)
        self.moves = moves = defaultdict(lambda: defaultdict(dict))

        class Noting(TrainingActor):
            def act(self, policy, lanes, clock):
                actions, columns = super().act(policy, lanes, clock)
                for row, (lane, action) in enumerate(zip(lanes, actions, strict=True)):
                    moves[lane.episode.start.seed][lane.episode.length][lane.agent] = (
                        action,
                        columns["actions"][row],
                    )
                return actions, columns

        seeds = itertools.count()
        actor = Noting(self.policies, explore=True)
        loop = Loop(envs, actor, lambda _: Start(id=0, seed=next(seeds)), record=[self.name])
        loop.allow(Allowance(env_steps=[steps], episode_starts=[episodes]))
        assert loop.spend()
        self.rows = loop.take_fragment()[self.name]

    def stock_learner(self, model_config, **training):
        config = CONFIG_CLASSES[self.trial.run]().training(**training).learners(num_learners=0)
        config.rl_module(model_config=model_config).env_runners(rollout_fragment_length=10)
        spec = config.get_default_rl_module_spec()
        spec.observation_space, spec.action_space = self.policy.observation_space, self.policy.action_space
        spec.model_config = config.model_config
        learner = config.get_default_learner_class()(
            config=config, module_spec=MultiRLModuleSpec(rl_module_specs={"default_policy": spec})
        )
        learner.build()
        learner.shutdown()
        learner.module["default_policy"].load_state_dict(self.policy.module.state_dict())
        return learner

    def stock_episodes(self, module):
        """The policy's lanes, by RLlib's own bookkeeping, with what its module gives on them."""
        kind, env = (
            self.policies.shape.kind,
            build_env(self.trial, EnvContext(self.trial.config["env_config"])),
        )
        play = _play_alone if kind == "single-agent" else _play_together
        env = (
            env
            if kind == "single-agent"
            else {"parallel": ParallelPettingZooEnv, "turn-based": PettingZooEnv}[kind](env)
        )
        lanes = [
            lane for seed, moves in self.moves.items() for lane in play(env, seed, moves.values(), self.name)
        ]
        return [_with_outputs(lane, module) for lane in lanes]


def _play_alone(env: gymnasium.Env, seed, moves, _):
    episode = SingleAgentEpisode(observations=[env.reset(seed=seed)[0]])
    for move in moves:
        for_env, action = move["agent"]
        observation, reward, terminated, truncated, _ = env.step(for_env)
        episode.add_env_step(observation, action, reward, terminated=terminated, truncated=truncated)
    return [episode]


def _play_together(env, seed, moves, agent):
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=lambda agent, _: agent)
    episode.add_env_reset(observations=env.reset(seed=seed)[0])
    for move in moves:
        observations, rewards, terminateds, truncateds, _ = env.step(
            {who: acts[0] for who, acts in move.items()}
        )
        actions = {who: acts[1] for who, acts in move.items()}
        episode.add_env_step(observations, actions, rewards, terminateds=terminateds, truncateds=truncateds)
    return [episode.agent_episodes[agent]]


@torch.no_grad()
def _with_outputs(lane, module):
    outputs, state = defaultdict(list), tree.map_structure(lambda s: s[None], module.get_initial_state())
    for observation, action in zip(lane.get_observations(), lane.get_actions(), strict=False):
        batch = (
            {"obs": torch.tensor(observation)[None, None], "state_in": state}
            if state
            else {"obs": torch.tensor(observation)[None]}
        )
        out = module.forward_inference(batch)
        if state:
            state = out["state_out"]
            outputs["state_out"].append(tree.map_structure(lambda s: s[0].numpy(), state))
        if "action_dist_inputs" in out:
            logits = out["action_dist_inputs"].reshape(1, -1)
            logp = (
                module.get_exploration_action_dist_cls().from_logits(logits).logp(torch.tensor(action)[None])
            )
            outputs["action_dist_inputs"].append(logits[0].numpy())
            outputs["action_logp"].append(logp[0].numpy())
    return SingleAgentEpisode(
        observations=list(lane.get_observations()),
        actions=list(lane.get_actions()),
        rewards=[np.float32(reward) for reward in lane.get_rewards()],
        terminated=lane.is_terminated,
        truncated=lane.is_truncated,
        extra_model_outputs=dict(outputs),
        len_lookback_buffer=0,
    ).to_numpy()


def through_connectors(learner, episodes):
    batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes, shared_data={})
    return tree.map_structure(np.asarray, dict(batch["default_policy"]))
