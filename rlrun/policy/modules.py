"""Builds each algorithm's RLModule. RLlib's own are extended only to obey action masks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.algorithms.appo.torch.default_appo_torch_rl_module import DefaultAPPOTorchRLModule
from ray.rllib.algorithms.bc.bc_catalog import BCCatalog
from ray.rllib.algorithms.bc.torch.default_bc_torch_rl_module import DefaultBCTorchRLModule
from ray.rllib.algorithms.cql.torch.default_cql_torch_rl_module import DefaultCQLTorchRLModule
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.iql.torch.default_iql_torch_rl_module import DefaultIQLTorchRLModule
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.algorithms.tqc.torch.default_tqc_torch_rl_module import DefaultTQCTorchRLModule
from ray.rllib.algorithms.tqc.tqc_catalog import TQCCatalog
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.models.torch.heads import TorchFreeLogStdMLPHead
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS
from ray.rllib.core.rl_module.rl_module import RLModule

from rlrun.notices import UserError
from rlrun.policy.fast_layers import use_fast_layers
from rlrun.policy.networks import AnyRankFreeLogStdHead, ImageCatalog, PlainCriticCatalog
from rlrun.policy.own_modules import Scripted, load_subclass

# RLlib's modules build one of its deprecated classes, and then blame the caller.
logging.getLogger("ray._common.deprecation").addFilter(
    lambda record: "RLModuleConfig" not in record.getMessage()
)

FORBIDDEN_MARGIN = 60.0
"""How far below the best allowed action a forbidden one is put: never drawn, yet with a finite logarithm."""

Batch = dict[str, Any]


def masked(module: Any, batch: Batch, outputs: Batch, key: str, observation: str = "obs") -> Batch:
    """Lowers the logits or Q-values under `key` for actions that the observation's last entries forbid."""
    if size := module.model_config["action_mask_size"]:
        vector = batch[observation]["vector"] if isinstance(batch[observation], dict) else batch[observation]
        allowed = vector[..., -size:] > 0
        best = torch.where(allowed, outputs[key].detach(), -torch.inf).amax(dim=-1, keepdim=True)
        outputs[key] = torch.where(allowed, outputs[key], best - FORBIDDEN_MARGIN)
    return outputs


class ActorCritic(DefaultPPOTorchRLModule):
    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return masked(self, batch, super()._forward(batch, **kwargs), "action_dist_inputs")

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        return masked(self, batch, super()._forward_train(batch, **kwargs), "action_dist_inputs")


class ActorCriticWithTarget(ActorCritic, DefaultAPPOTorchRLModule):
    def forward_target(self, batch: Batch) -> Batch:
        return masked(self, batch, super().forward_target(batch), TARGET_NETWORK_ACTION_DIST_INPUTS)


class QNetwork(DefaultDQNTorchRLModule):
    def _qf_forward_helper(self, batch: Batch, encoder: Any, head: Any) -> Batch:
        return masked(self, batch, super()._qf_forward_helper(batch, encoder, head), "qf_preds")


class SoftActorCritic(DefaultSACTorchRLModule):
    def _forward_inference(self, batch: Batch) -> Batch:
        return masked(self, batch, super()._forward_inference(batch), "action_dist_inputs")

    def _forward_train_discrete(self, batch: Batch) -> Batch:
        outputs = super()._forward_train_discrete(batch)
        if self.model_config["action_mask_size"]:
            for suffix, observation in (("", "obs"), ("_next", "new_obs")):
                key = f"action_log_probs{suffix}"
                outputs[key] = masked(self, batch, outputs, key, observation)[key].log_softmax(dim=-1)
                outputs[f"action_probs{suffix}"] = outputs[key].exp()
        return outputs


class Clone(DefaultBCTorchRLModule):
    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return masked(self, batch, super()._forward(batch, **kwargs), "action_dist_inputs")


class ConservativeActorCritic(DefaultCQLTorchRLModule):
    def setup(self) -> None:
        super().setup()
        # It draws random actions from this space, to set beside the actor's, which run from -1 to 1.
        self.action_space: Any = spaces.Box(-1.0, 1.0, self.action_space.shape)


class CloneCatalog(ImageCatalog, BCCatalog): ...


class ActorCriticCatalog(ImageCatalog, PPOCatalog):
    def build_pi_head(self, framework: str) -> Any:
        head = super().build_pi_head(framework)
        return AnyRankFreeLogStdHead(head.config) if isinstance(head, TorchFreeLogStdMLPHead) else head


class QNetworkCatalog(ImageCatalog, DQNCatalog): ...


class SoftActorCriticCatalog(PlainCriticCatalog, SACCatalog): ...


class QuantileCriticCatalog(PlainCriticCatalog, TQCCatalog): ...


@dataclass(frozen=True)
class ModuleKind:
    module_class: Any
    catalog_class: Any
    action_spaces: tuple[type, ...] = (spaces.Space,)
    config_keys: tuple[str, ...] = ()
    """The settings that RLlib copies into the model's config."""
    shares_layers: bool = False
    recurrent: bool = True


_Q_NETWORK = ModuleKind(
    QNetwork,
    QNetworkCatalog,
    (spaces.Discrete,),
    ("double_q", "dueling", "epsilon", "num_atoms", "v_min", "v_max"),
)
MODULE_KINDS = {
    "PPO": ModuleKind(ActorCritic, ActorCriticCatalog),
    "IMPALA": ModuleKind(ActorCritic, ActorCriticCatalog, shares_layers=True),
    "APPO": ModuleKind(ActorCriticWithTarget, ActorCriticCatalog),
    "DQN": _Q_NETWORK,
    "R2D2": _Q_NETWORK,
    "SAC": ModuleKind(
        SoftActorCritic, SoftActorCriticCatalog, (spaces.Discrete, spaces.Box), ("twin_q",), recurrent=False
    ),
    "TQC": ModuleKind(
        DefaultTQCTorchRLModule,
        QuantileCriticCatalog,
        (spaces.Box,),
        ("twin_q", "n_quantiles", "n_critics", "top_quantiles_to_drop_per_net"),
        recurrent=False,
    ),
    "BC": ModuleKind(Clone, CloneCatalog),
    "MARWIL": ModuleKind(ActorCritic, ActorCriticCatalog),
    "CQL": ModuleKind(
        ConservativeActorCritic, SoftActorCriticCatalog, (spaces.Box,), ("twin_q", "num_actions")
    ),
    "IQL": ModuleKind(DefaultIQLTorchRLModule, SoftActorCriticCatalog, (spaces.Box,), ("twin_q",)),
}


def build_module(
    run: str,
    config: Mapping[str, Any],
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    *,
    action_mask_size: int,
    search_path: Sequence[str],
) -> Any:
    if run not in MODULE_KINDS:
        from rlrun.policy.own_algorithm import build_own_module

        return build_own_module(run, config, observation_space, action_space, search_path)
    kind, spec = MODULE_KINDS[run], config["rl_module_spec"] or {}
    if not isinstance(action_space, kind.action_spaces):
        names = " or ".join(space.__name__ for space in kind.action_spaces)
        raise UserError(f"{run} needs {names} actions, and this env has {action_space}. PPO and BC take any.")
    if run == "TQC" and isinstance(observation_space, spaces.Dict):
        raise UserError("RLlib's TQC takes one image or vectors, not both. SAC takes any observation.")
    if config["model_config"].get("use_lstm") and not kind.recurrent:
        raise UserError(f"RLlib's {run} has no recurrent model. Stack observations with a wrapper instead.")
    model_config = {
        "vf_share_layers": kind.shares_layers,
        "max_seq_len": 20,
        "action_mask_size": action_mask_size,
        "fusion_critic": any(key.startswith("fusionnet_") for key in config["model_config"]),
        **{key: config[key] for key in kind.config_keys},
        **config["model_config"],
    }
    bases = {"module_class": RLModule, "catalog_class": Catalog}
    own = {key: load_subclass(path, bases[key], search_path) for key, path in spec.items() if path}
    module_class = own.get("module_class", kind.module_class)
    module = module_class(
        observation_space=observation_space,
        action_space=action_space,
        inference_only=False,
        model_config=model_config,
        catalog_class=own.get("catalog_class", None if "module_class" in own else kind.catalog_class),
    )
    if not own:
        use_fast_layers(module)
        # RLlib's own layers act alike in training and inference, and switching takes as long as acting.
        module.forward_inference = module._forward_inference
        module.forward_exploration = module._forward_exploration
    return module if isinstance(module, torch.nn.Module) else Scripted(module)
