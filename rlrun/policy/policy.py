"""One network with its observation and action processing, working on whole arrays."""

import math
import random
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.algorithms.dqn.default_dqn_rl_module import DefaultDQNRLModule
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical, TorchSquashedGaussian
from ray.rllib.core.rl_module.apis import QNetAPI

from rlrun.experiment.trial import Trial
from rlrun.notices import UserError
from rlrun.policy.actions import ActionCodec
from rlrun.policy.capture import Captured, Tensors
from rlrun.policy.filter import MeanStdFilter
from rlrun.policy.given_draws import GivenDraws, uniform_draws
from rlrun.policy.groups import Group
from rlrun.policy.modules import MODULE_KINDS, build_module
from rlrun.policy.observations import ObservationEncoder, RawObservations
from rlrun.rollout.fragment import prefixed
from rlrun.rollout.lanes import Columns, Lane

CALLS_BEFORE_CAPTURE = 300
DRAWS_FOR_EPSILON = 2

# Rows from workers are views of Ray's object store. Tensors of them are only read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def config_for(trial: Trial, policy: str) -> dict[str, Any]:
    """The trial's settings, with this policy's own over them."""
    own = trial.config["algorithm_config_overrides_per_module"].get(policy, {})
    return {
        **trial.config,
        **own,
        "model_config": {**trial.config["model_config"], **own.get("model_config", {})},
    }


class Policy:
    def __init__(
        self, trial: Trial, name: str, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        self.name, self.observation_space, self.action_space = name, observation_space, action_space
        self.config = config = config_for(trial, name)
        model = config["model_config"]
        self.actions = ActionCodec(
            action_space, normalize=config["normalize_actions"], clip=config["clip_actions"]
        )
        self.uses_previous_action = bool(model.get("use_lstm") and model.get("lstm_use_prev_action"))
        self.uses_previous_reward = bool(model.get("use_lstm") and model.get("lstm_use_prev_reward"))
        self.has_own_code = bool(config["rl_module_spec"])
        """A user's module may draw on anything, so it is never captured."""
        self.observations = self._observation_encoder()
        filters = config["observation_filter"] == "MeanStdFilter" and self.observations.features
        self.filter = MeanStdFilter(self.observations.features) if filters else None
        self.module = build_module(
            trial.run,
            config,
            self.observations.space,
            self.actions.space,
            action_mask_size=self.observations.mask_size,
            search_path=trial.search_path,
        )
        self.device, self._on_gpu = torch.device("cpu"), False
        initial_state = tree.map_structure(np.asarray, self.module.get_initial_state())
        self.state = Group("state_in", initial_state)
        self.recurrent = bool(self.state.names)
        self._initial_memory = (np.zeros(self.actions.size, np.float32), *tree.flatten(initial_state))
        self._picks_by_q_value = isinstance(
            self.module, QNetAPI if trial.run in ("DQN", "R2D2") else DefaultDQNRLModule
        )
        self._epsilon = _schedule(
            config.get("epsilon") if not config.get("exploration_temperature") else None
        )
        # A graph makes no gradients anyway, but an LSTM's kernel, and so its rounding, depends on the mode.
        self._without_gradients = torch.no_grad() if self.recurrent else nullcontext()
        self.random = random.Random()
        self.draws_when_greedy = getattr(self.module, "draws_when_greedy", False)
        self.takes_streams = trial.run in MODULE_KINDS and not self.has_own_code
        """Whether nothing is drawn but its actions, so that each row can have a random stream of its own."""
        after = CALLS_BEFORE_CAPTURE if config["graph_capture"] and not self.has_own_code else math.inf
        self.choosers = {
            explore: Captured(partial(self.choose, explore=explore), after=after) for explore in (False, True)
        }

    def _observation_encoder(self) -> ObservationEncoder | RawObservations:
        space, config = self.observation_space, self.config
        is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
        if self.has_own_code and not is_vector:
            if config["observation_filter"] != "NoFilter":
                raise UserError(
                    f"With your own module, the observation filter needs a flat Box, not {space}."
                )
            return RawObservations(space)
        return ObservationEncoder(
            space,
            extra=self.actions.size * self.uses_previous_action + self.uses_previous_reward,
            mask_key=config["action_mask_key"] if isinstance(self.action_space, spaces.Discrete) else None,
            convolve=bool(config["model_config"].get("conv_filters")),
        )

    def to(self, device: torch.device) -> None:
        self.device, self._on_gpu = device, device.type != "cpu"
        self.module.to(device)
        for chooser in self.choosers.values():
            chooser.after = math.inf

    def inputs(self, lanes: Sequence[Lane], *, observe: bool = False) -> Columns:
        """With `observe`, the filter first learns from these observations."""
        encoder = self.observations
        columns = encoder.encode([lane.observation for lane in lanes])
        if self.filter is not None:
            assert encoder.vector_name is not None
            features = columns[encoder.vector_name][:, : encoder.features]
            if observe:
                self.filter.observe(features)
            features[:] = self.filter.apply(features)
        if self.recurrent:
            previous_actions, *states = zip(
                *[lane.memory or self._initial_memory for lane in lanes], strict=True
            )
            columns.update(zip(self.state.names, map(np.array, states), strict=True))
            if encoder.vector_name is not None:
                extra = columns[encoder.vector_name][:, encoder.features :]
                if self.uses_previous_action:
                    extra[:, : self.actions.size] = previous_actions
                if self.uses_previous_reward:
                    extra[:, self.actions.size * self.uses_previous_action] = [lane.reward for lane in lanes]
        return columns

    def act(
        self,
        lanes: Sequence[Lane],
        *,
        explore: bool,
        observe: bool,
        clock: int,
        streams: Sequence[object] = (),
    ) -> tuple[Sequence[Any], Columns]:
        columns = self.inputs(lanes, observe=observe)
        columns.update(self.pick(columns, explore=explore, clock=clock, streams=streams))
        if self.recurrent:
            states = [columns.pop(f"next_{name}") for name in self.state.names]
            previous: Any = (
                self.actions.as_vectors(columns) if self.uses_previous_action else [None] * len(lanes)
            )
            for lane, memory in zip(lanes, zip(previous, *states, strict=True), strict=True):
                lane.memory = memory
        return self.actions.for_env(columns), columns

    def pick(self, inputs: Columns, *, explore: bool, clock: int, streams: Sequence[object] = ()) -> Columns:
        """Actions, what a learner needs to know of them, and `next_state_in`. `streams` names one a row."""
        if streams:
            inputs = {**inputs, "draws": uniform_draws(streams, self.actions.size + DRAWS_FOR_EPSILON)}
        at_random = self._random_actions(inputs, clock) if explore and self._epsilon else {}
        if at_random and len(at_random) == len(next(iter(inputs.values()))) and not self.recurrent:
            return {"actions": np.array(list(at_random.values()))}
        with self._without_gradients:
            outputs = self.choosers[explore](self.tensors(inputs))
        picked = {name: tensor.numpy(force=True) for name, tensor in outputs.items()}
        for row, action in at_random.items():
            picked["actions"][row] = action
        return picked

    def _random_actions(self, inputs: Columns, clock: int) -> dict[int, int]:
        """By row, for the rows that epsilon picks."""
        epsilon, draw, encoder = self._epsilon(clock), self.random.random, self.observations

        def allowed(row: int) -> Sequence[int]:
            if not encoder.mask_size:
                return range(self.actions.size)
            assert encoder.vector_name is not None
            return np.flatnonzero(inputs[encoder.vector_name][row, -encoder.mask_size :]).tolist()

        if "draws" in inputs:
            given = enumerate(inputs["draws"][:, -DRAWS_FOR_EPSILON:].tolist())
            picks = [(row, allowed(row), share) for row, (luck, share) in given if luck < epsilon]
            return {row: actions[int(share * len(actions))] for row, actions, share in picks}
        rows = [row for row in range(len(next(iter(inputs.values())))) if draw() < epsilon]
        return {row: self.random.choice(allowed(row)) for row in rows}

    @torch.no_grad()
    def choose(self, inputs: Tensors, *, explore: bool) -> Tensors:
        module, batch = self.module, self.one_step_batch(inputs)
        if self._picks_by_q_value:
            outputs = module.compute_q_values(batch)
        else:
            outputs = module.forward_exploration(batch) if explore else module.forward_inference(batch)
        chosen = prefixed("next_", self.state.flatten(outputs.pop("state_out"))) if self.recurrent else {}
        kept = {
            key: outputs[key]
            for key in ("actions", "action_logp", "action_dist_inputs", "qf_preds")
            if key in outputs
        }
        if self.recurrent:
            kept = tree.map_structure(lambda tensor: tensor[:, 0], kept)
        with GivenDraws(inputs["draws"]) if "draws" in inputs else nullcontext():
            actions = self._take_actions(kept, explore=explore)
        return {**self.actions.group.flatten(actions), **kept, **chosen}

    def _take_actions(self, outputs: Tensors, *, explore: bool) -> Any:
        """Removes from the module's outputs what no learner needs."""
        if self._picks_by_q_value:
            values, temperature = outputs.pop("qf_preds"), explore and self.config["exploration_temperature"]
            return (
                TorchCategorical(logits=values / temperature).sample() if temperature else values.argmax(-1)
            )
        if "actions" in outputs:
            return outputs.pop("actions")
        logits = outputs["action_dist_inputs"]
        if explore:
            return self.module.get_exploration_action_dist_cls().from_logits(logits).sample()
        return _likeliest(self.module.get_inference_action_dist_cls().from_logits(logits))

    @torch.no_grad()
    def with_logp(self, columns: Columns) -> Columns:
        """The actions' log-probabilities are worked out for all rows at once, not while acting."""
        if "action_logp" in columns:
            return dict(columns)
        batch = self.nest(
            self.tensors({name: columns[name] for name in columns if name.startswith("action")})
        )
        distribution = self.module.get_exploration_action_dist_cls().from_logits(batch["action_dist_inputs"])
        return {**columns, "action_logp": distribution.logp(batch["actions"]).numpy(force=True)}

    def tensors(self, columns: Columns) -> Tensors:
        if not self._on_gpu:
            return {name: torch.from_numpy(column) for name, column in columns.items()}
        return {name: torch.from_numpy(column).to(self.device) for name, column in columns.items()}

    def nest(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Flat columns as the batch that RLlib's modules and losses take."""
        batch = {name: column for name, column in columns.items() if "/" not in name}
        groups = (self.observations.group, self.actions.group, self.state)
        for prefix, group in (*(("", group) for group in groups), ("new_", groups[0]), ("next_", self.state)):
            if group.names and prefix + group.names[0] in columns:
                batch[prefix + group.name] = group.nest(columns, prefix)
        return batch

    def one_step_batch(self, inputs: Tensors) -> dict[str, Any]:
        """For a recurrent module each row is a sequence of one step."""
        batch = self.nest(inputs)
        if self.recurrent:
            batch["obs"] = tree.map_structure(lambda tensor: tensor[:, None], batch["obs"])
        return batch


def _likeliest(distribution: Any) -> Any:
    actions = distribution.to_deterministic().sample()
    # RLlib leaves out the squashing here, although every action that it learned from had it.
    return torch.tanh(actions) if isinstance(distribution, TorchSquashedGaussian) else actions


def _schedule(setting: Any) -> Any:
    """A number, or [step, value] points with straight lines between them, as a function of the clock."""
    if not isinstance(setting, Sequence):
        return setting and (lambda clock: setting)
    steps, values = np.array(setting, dtype=np.float64).T
    return lambda clock: values[-1] if clock >= steps[-1] else np.interp(clock, steps, values)
