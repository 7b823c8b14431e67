"""The keys of `model_config`."""

from dataclasses import replace
from typing import Any

from rlrun.experiment.algorithms import CQL, SAC
from rlrun.experiment.checks import (
    FLAG,
    MAPPING,
    NULL,
    POSITIVE,
    SIZE,
    TEXT,
    Check,
    either,
    list_of,
    one_of,
    optional,
    then,
)
from rlrun.experiment.findings import suggestion
from rlrun.experiment.installed import ACTIVATIONS, INITIALIZERS, MODEL_DEFAULTS
from rlrun.experiment.rules import Applied, Section, Table, dropped, within

_RLLIB_ACTIVATIONS = ("linear", "relu", "tanh", "elu", "swish", "silu", "softmax")
_ACTIVATIONS = {name.lower(): name for name in (*ACTIVATIONS, *_RLLIB_ACTIVATIONS)}
_SIDES = either(SIZE, list_of(SIZE, "", least=1))


def _activation(value: Any) -> str:
    name = "linear" if value is None else TEXT.convert(value).lower()
    if name.replace("_", "") not in _ACTIVATIONS:
        raise ValueError(suggestion(name, _ACTIVATIONS.values()))
    return _ACTIVATIONS[name.replace("_", "")]


def _convolution(layer: Any) -> list[Any]:
    if not isinstance(layer, list) or len(layer) not in (3, 4):
        raise ValueError
    padding = [one_of("same", "valid").convert(name) for name in layer[3:]]
    return [SIZE.convert(layer[0]), _SIDES.convert(layer[1]), _SIDES.convert(layer[2]), *padding]


def _ending_in(suffix: str) -> str:
    return " ".join(f"model_config.{name}" for name in MODEL_DEFAULTS if name.endswith(suffix))


ACTIVATION = Check(
    "linear, relu, tanh or another activation of torch.nn", {"type": ["string", "null"]}, _activation
)
LAYERS = either(list_of(SIZE, "a list of layer sizes, as in [64, 64]"), then(NULL, lambda _: []))
_CONVOLUTIONS = list_of(Check("", {"type": "array"}, _convolution), "a list of [channels, kernel, stride]")
_INITIALIZER = replace(one_of(*INITIALIZERS), expected="a function of torch.nn.init, as in orthogonal_")

MODEL: Table = [
    ("model_config _model_config rl_module_spec.model_config", Section("model_config")),
    (_ending_in("_hiddens"), Applied(LAYERS, "")),
    (_ending_in("_activation"), Applied(ACTIVATION, "")),
    (_ending_in("_initializer"), Applied(optional(_INITIALIZER), "")),
    (_ending_in("_initializer_kwargs"), Applied(either(NULL, MAPPING), "")),
    (_ending_in("_layernorm"), Applied(FLAG, "")),
    ("model_config.conv_filters", Applied(then(optional(_CONVOLUTIONS), lambda layers: layers or None), "")),
    (
        within(
            "model_config", "vf_share_layers free_log_std use_lstm lstm_use_prev_action lstm_use_prev_reward"
        ),
        Applied(FLAG, ""),
    ),
    ("model_config.log_std_clip_param", Applied(POSITIVE, "")),
    (within("model_config", "max_seq_len lstm_cell_size"), Applied(SIZE, "")),
    ("model_config.critic_hiddens", Applied(LAYERS, "The critics' own layers.", SAC + CQL)),
    ("model_config.critic_activation", Applied(ACTIVATION, "The critics' own activation.", SAC + CQL)),
    ("model_config.dim", Applied(SIZE, "The side of an Atari frame.")),
    (within("model_config", "grayscale framestack"), Applied(FLAG, "For Atari frames.")),
    (
        within("rl_module_spec", "observation_space action_space inference_only learner_only"),
        dropped("rlrun works this out itself"),
    ),
]
