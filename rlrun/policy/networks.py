"""The encoders that RLlib's catalogs lack: for images of any size, and a plain critic."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.core.models.base import ENCODER_OUT, Encoder
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.models.configs import ModelConfig, RecurrentEncoderConfig
from ray.rllib.core.models.torch.base import TorchModel
from ray.rllib.core.models.torch.encoder import TorchLSTMEncoder
from ray.rllib.core.models.torch.heads import TorchFreeLogStdMLPHead


@dataclass
class JointEncoderConfig(ModelConfig):
    """Encodes each image, then sends them and all vectors through `top`, if there is one."""

    images: dict[str, tuple[Any, float]] = field(default_factory=dict)
    """The CNN's config and the largest pixel value, by key."""
    top: Any = None
    with_actions: bool = False

    @property
    def image_features(self) -> int:
        return sum(int(cnn.output_dims[0]) for cnn, _ in self.images.values())

    @property
    def output_dims(self) -> tuple[int, ...]:
        return self.top.output_dims if self.top else (self.image_features,)

    def build(self, framework: str) -> "JointEncoder":
        return JointEncoder(self)


class JointEncoder(TorchModel, Encoder):
    def __init__(self, config: JointEncoderConfig) -> None:
        TorchModel.__init__(self, config)
        Encoder.__init__(self, config)
        self.cnns = torch.nn.ModuleDict({key: cnn.build("torch") for key, (cnn, _) in config.images.items()})
        self.top = config.top and config.top.build("torch")

    def _forward(self, inputs: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        observation = inputs["obs"]
        if not isinstance(observation, dict):
            observation = {next(iter(self.cnns), "vector"): observation}
        pieces = [
            cnn({"obs": _scaled(observation[key], self.config.images[key][1])})[ENCODER_OUT]
            for key, cnn in self.cnns.items()
        ]
        pieces += [observation["vector"]] if "vector" in observation else []
        pieces += [inputs["actions"]] if self.config.with_actions else []
        joined = torch.cat(pieces, dim=-1) if len(pieces) > 1 else pieces[0]
        return self.top({"obs": joined}) if self.top else {ENCODER_OUT: joined}


def _scaled(images: torch.Tensor, brightest: float) -> torch.Tensor:
    """In place, as a second copy of a batch takes as long as a convolution."""
    return images.to(torch.float32, copy=True).div_(brightest)


class RecurrentJointEncoderConfig(RecurrentEncoderConfig):
    def build(self, framework: str = "torch") -> "RecurrentJointEncoder":
        return RecurrentJointEncoder(self)


class RecurrentJointEncoder(TorchLSTMEncoder):
    """RLlib's LSTM can fold the time axis of one tensor only, not of images with a vector."""

    def __init__(self, config: RecurrentJointEncoderConfig) -> None:
        super().__init__(replace(config, tokenizer_config=None))
        self.joint = config.tokenizer_config.build("torch")

    def _forward(self, inputs: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        folded = tree.map_structure(lambda part: part.flatten(0, 1), inputs["obs"])
        tokens = self.joint({"obs": folded})[ENCODER_OUT]
        return super()._forward(
            {**inputs, "obs": tokens.unflatten(0, tree.flatten(inputs["obs"])[0].shape[:2])}
        )


class AnyRankFreeLogStdHead(TorchFreeLogStdMLPHead):
    """RLlib's fails on a time axis."""

    def _forward(self, inputs: torch.Tensor, **kwargs: Any) -> torch.Tensor:
        outputs = super()._forward(inputs.flatten(0, -2))
        return outputs.unflatten(0, inputs.shape[:-1]) if inputs.ndim > 2 else outputs


def default_conv_filters(side: int) -> list[list[Any]]:
    """For 84 x 84 x 4, the two layers of the first Atari DQN: about 3M multiply-adds with the dense layer."""
    filters: list[list[Any]] = []
    while side > 11 or not filters:
        channels, kernel, stride = (16, 8, 4) if side >= 64 and not filters else (32, 4, 2)
        filters.append([channels, kernel, stride, "valid"])
        side = (side - kernel) // stride + 1
    return filters


def joint_encoder_config(
    space: spaces.Space[Any], model: dict[str, Any], *, action_size: int = 0
) -> JointEncoderConfig:
    """`space` is what `ObservationEncoder` makes: a vector, an image, or a Dict of images and a vector."""
    parts: dict[str, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {"image_0": space}
    vectors = [parts.pop(key) for key, part in list(parts.items()) if len(part.shape) == 1]
    config = JointEncoderConfig(with_actions=bool(action_size))
    for key, image in parts.items():
        filters = model["conv_filters"] or default_conv_filters(min(image.shape[:2]))
        cnn = Catalog._get_encoder_config(image, {**model, "conv_filters": filters, "use_lstm": False})
        config.images[key] = (cnn, float(image.high.max()) if image.dtype == np.uint8 else 1.0)
    others = action_size + sum(vector.shape[0] for vector in vectors)
    if others or not model["conv_filters"]:
        dense = {"fcnet_hiddens": model["fcnet_hiddens"][-1:], "fcnet_activation": model["conv_activation"]}
        joined = spaces.Box(-np.inf, np.inf, (config.image_features + others,))
        config.top = Catalog._get_encoder_config(
            joined, {**model, **({} if others else dense), "use_lstm": False}
        )
    return config


class ImageCatalog:
    """Mixed into an algorithm's catalog."""

    @classmethod
    def _get_encoder_config(
        cls, observation_space: spaces.Space[Any], model_config_dict: dict[str, Any], action_space: Any = None
    ) -> Any:
        if len(observation_space.shape or ()) == 1:
            return Catalog._get_encoder_config(observation_space, model_config_dict)
        encoder = joint_encoder_config(observation_space, model_config_dict)
        if not model_config_dict["use_lstm"]:
            return encoder
        recurrent = Catalog._get_encoder_config(spaces.Box(0, 1, encoder.output_dims), model_config_dict)
        return RecurrentJointEncoderConfig(**{**vars(recurrent), "tokenizer_config": encoder})


class PlainCriticCatalog(ImageCatalog):
    """SAC's critic as papers and classic files mean it: one MLP over the observation and the action."""

    observation_space: Any
    action_space: Any
    qf_head_config: Any
    _model_config_dict: dict[str, Any]

    def build_qf_encoder(self, framework: str) -> Any:
        model = dict(self._model_config_dict)
        if model["fusion_critic"]:
            return super().build_qf_encoder(framework)  # type: ignore[misc]
        model["fcnet_hiddens"] = model.get("critic_hiddens") or model["fcnet_hiddens"]
        model["fcnet_activation"] = model.get("critic_activation") or model["fcnet_activation"]
        action_size = self.action_space.shape[0] if isinstance(self.action_space, spaces.Box) else 0
        encoder = joint_encoder_config(self.observation_space, model, action_size=action_size)
        self.qf_head_config.input_dims = encoder.output_dims
        return encoder.build(framework)
