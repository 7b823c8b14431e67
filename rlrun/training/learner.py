"""One policy's gradient updates: RLlib's loss, captured, with little around it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.utils.metrics import (
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    NUM_ENV_STEPS_TRAINED_LIFETIME,
    NUM_MODULE_STEPS_TRAINED,
    TD_ERROR_KEY,
)
from ray.rllib.utils.torch_utils import clip_gradients

from rlrun.experiment.trial import Trial
from rlrun.policy.capture import Captured, Tensors
from rlrun.policy.own_modules import edited_by_values
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import under
from rlrun.rollout.lanes import Columns
from rlrun.runs.records import State
from rlrun.training import rllib_learner
from rlrun.training.optimizer import FlatAdam, TargetNetworks

UPDATES_BEFORE_CAPTURE = 20
# No loss reads these, so changing them leaves its graph right.
OUTSIDE_THE_LOSS = {
    *("lr", "actor_lr", "critic_lr", "alpha_lr", "lambda_", "kl_target", "tau", "target_network_update_freq"),
    *("n_step", "training_intensity", "num_epochs", "minibatch_size", "train_batch_size"),
}


class PolicyLearner:
    def __init__(self, trial: Trial, policy: Policy, *, gpu: bool = False) -> None:
        self.policy, config = policy, policy.config
        self.rllib = rllib_learner.build_learner(trial, policy, gpu=gpu)
        if gpu:
            policy.to(self.rllib.device)
        self.steps_trained = 0
        self.threads = 1
        """For updates only: while acting, threads would mostly wait for each other."""
        self._clock = 0
        self._values_edit = policy.has_own_code and trial.run == "PPO" and config["use_critic"]
        self._logged = self.rllib.metrics.values
        self._optimizers = rllib_learner.optimizers(self.rllib, policy.name)
        if not config["learner_class"]:
            for optimizer in self._optimizers.values():
                optimizer.param_groups[0]["eps"] = config["adam_epsilon"]
        # A user's own code gets RLlib's update as it is. Clipping by `norm` looks at each tensor's values.
        by_norm = config["grad_clip"] and config["grad_clip_by"] == "norm"
        lean = not (policy.has_own_code or config["learner_class"] or by_norm or config["num_learners"] > 1)
        self._adams = {name: FlatAdam(optimizer) for name, optimizer in self._optimizers.items() if lean}
        follows_lean = lean and isinstance(self.rllib, DQNLearner)
        self._targets = TargetNetworks(policy.module.get_target_network_pairs()) if follows_lean else None
        essential = {f"gradient/{name}" for name in self._adams}
        essential |= {"mean_kl_loss"} if config.get("use_kl_loss") else set()
        essential |= {TD_ERROR_KEY} if config.get("replay_buffer_config", {}).get("prioritized") else set()
        after = UPDATES_BEFORE_CAPTURE if config["graph_capture"] and not gpu else math.inf
        self.gradients = Captured(self._gradients, after=after, essential=essential)
        rllib_learner.follow_schedules(self.rllib, policy.name, 0)

    def begin(self, clock: int) -> None:
        """Before the updates on one batch, at this count of env steps."""
        self._clock = clock
        if self.threads > 1:
            torch.set_num_threads(self.threads)
        self.rllib.before_gradient_based_update(timesteps=self._timesteps())

    def update(self, minibatch: Columns, *, log: bool) -> None:
        """Without `log`, the loss's metrics may keep their earlier values, which is faster."""
        inputs = self.policy.tensors(minibatch)
        if not self._adams:
            batch = self.policy.nest(inputs)
            self._values_edit = self._values_edit and edited_by_values(self.policy.module, batch)
            rllib_learner.stock_update(self.rllib, {self.policy.name: batch})
            return
        outputs = self.gradients(inputs, everything=log)
        gradients = [outputs.pop(f"gradient/{name}") for name in self._adams]
        self._logged.update(outputs)
        if self.policy.config["torch_skip_nan_gradients"] and not all(g.isfinite().all() for g in gradients):
            return
        for adam, gradient in zip(self._adams.values(), gradients, strict=True):
            adam.step(gradient)

    def end(self, steps_trained: int) -> None:
        """After the updates on one batch: schedules, the KL coefficient and target networks move."""
        if self.threads > 1:
            torch.set_num_threads(1)
        self.steps_trained += steps_trained
        self._logged[NUM_MODULE_STEPS_TRAINED] = steps_trained
        if self._targets is None:
            self.rllib.after_gradient_based_update(timesteps=self._timesteps())
            return
        # RLlib's target update goes through two state dicts, which takes longer than the gradient step.
        rllib_learner.update_schedules_only(self.rllib, self._timesteps())
        last, config = rllib_learner.last_target_updates(self.rllib), self.policy.config
        if self._clock - last[self.policy.name] >= config["target_network_update_freq"]:
            self._targets.follow(config["tau"])
            last[self.policy.name] = self._clock

    @property
    def td_errors(self) -> Any:
        return self._logged[TD_ERROR_KEY].numpy(force=True)

    def metrics(self) -> dict[str, float | None]:
        numbers = {
            name: value for name, value in self._logged.items() if isinstance(value, int | float | np.number)
        }
        numbers |= {
            name: value.item()
            for name, value in self._logged.items()
            if torch.is_tensor(value) and value.numel() == 1
        }
        return {name: float(value) if math.isfinite(value) else None for name, value in numbers.items()}

    def reconfigure(self, config: Mapping[str, Any]) -> None:
        """The new values are in force from the next update."""
        changed = {key for key, value in config.items() if self.policy.config[key] != value}
        self.policy.config = dict(config)
        rllib_learner.set_config(self.rllib.config, config)
        if changed - OUTSIDE_THE_LOSS:
            rllib_learner.forget_coefficient_settings(self.rllib)
            self.gradients.forget()
        rllib_learner.follow_schedules(self.rllib, self.policy.name, self._clock)

    def state(self) -> State:
        """All that it has learned, but the module's weights."""
        tensors = dict(rllib_learner.coefficients(self.rllib, self.policy.name))
        for name, optimizer in self._optimizers.items():
            for index, entries in optimizer.state_dict()["state"].items():
                tensors |= {
                    f"{name}/{index}/{key}": torch.as_tensor(value)
                    for key, value in entries.items()
                    if value is not None
                }
        values = {
            "clock": self._clock,
            "steps_trained": self.steps_trained,
            "last_target_update": rllib_learner.last_target_updates(self.rllib).get(self.policy.name, 0),
        }
        return State(
            values=values, arrays={name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}
        )

    @torch.no_grad()
    def load(self, state: State, *, keep_clocks: bool = False) -> None:
        """With `keep_clocks` the state is another trial's, whose steps are not this one's."""
        for name, tensor in rllib_learner.coefficients(self.rllib, self.policy.name).items():
            tensor.copy_(torch.tensor(state.arrays[name]))
        for name, optimizer in self._optimizers.items():
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            for index, parameter in enumerate(parameters):
                saved = {
                    key: torch.tensor(array) for key, array in under(f"{name}/{index}/", state.arrays).items()
                }
                if self._adams:
                    for key, tensor in saved.items():
                        optimizer.state[parameter][key].copy_(tensor)
                else:
                    optimizer.state[parameter] = {
                        k: v.to(parameter.device) if v.ndim else v for k, v in saved.items()
                    }
        if not keep_clocks:
            self._clock, self.steps_trained = state.values["clock"], state.values["steps_trained"]
            rllib_learner.last_target_updates(self.rllib)[self.policy.name] = state.values[
                "last_target_update"
            ]
        rllib_learner.follow_schedules(self.rllib, self.policy.name, self._clock)

    def _timesteps(self) -> dict[str, int]:
        return {
            NUM_ENV_STEPS_SAMPLED_LIFETIME: self._clock,
            NUM_ENV_STEPS_TRAINED_LIFETIME: self.steps_trained,
        }

    def _gradients(self, inputs: Tensors) -> Tensors:
        """Each optimizer's clipped gradient, and the tensors that the loss logged."""
        rllib, config = self.rllib, self.policy.config
        batch = {self.policy.name: self.policy.nest(inputs)}
        kept, rllib.metrics = rllib.metrics, rllib_learner.LoggedValues()
        try:
            losses = rllib.compute_losses(fwd_out=rllib.module.forward_train(batch), batch=batch)
            gradients = rllib.compute_gradients(losses)
        finally:
            logged, rllib.metrics = rllib.metrics.values, kept
        self._logged.update({name: value for name, value in logged.items() if not torch.is_tensor(value)})
        outputs = {name: value for name, value in logged.items() if torch.is_tensor(value)}
        outputs["total_loss"] = losses[self.policy.name].detach()
        for name, adam in self._adams.items():
            flat = {name: adam.flatten(gradients)}
            norm = clip_gradients(
                flat, grad_clip=config["grad_clip"] or None, grad_clip_by=config["grad_clip_by"]
            )
            if norm is not None:
                outputs[f"gradients_{name}_global_norm"] = norm
            skips = config["torch_skip_nan_gradients"]
            outputs[f"gradient/{name}"] = flat[name] if skips else flat[name].nan_to_num()
        return outputs
