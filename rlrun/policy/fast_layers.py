"""Layers that take large inputs past MKL, which torch calls for them and which is slow on AMD processors.

There its tanh takes ten times as long as numpy's, and its matrix product twice as long as oneDNN's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Below these, the detour costs more than it saves.
FEWEST_VALUES = 2**12
FEWEST_PRODUCTS = 2**23

# As an operator of torch's, it is recorded in graphs, so that they round as eager code does.
_LIBRARY = torch.library.Library("rlrun", "DEF")
_LIBRARY.define("tanh(Tensor values) -> Tensor")
_LIBRARY.impl("tanh", lambda values: torch.from_numpy(np.tanh(values.numpy(force=True))), "CPU")


def use_fast_layers(network: nn.Module) -> None:
    """In place, so that weights keep their names and their initial values."""
    for layer in network.modules() if torch.backends.mkl.is_available() else ():
        layer.__class__ = _FASTER.get(type(layer), type(layer))


class FastTanh(nn.Tanh):
    def forward(self, input: Tensor) -> Tensor:
        is_large = _runs_on_cpu(input) and input.numel() >= FEWEST_VALUES
        return _NumpyTanh.apply(input) if is_large else input.tanh()


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        is_large = _runs_on_cpu(input) and input.numel() * self.out_features >= FEWEST_PRODUCTS
        if is_large and input.ndim == 2 and self.bias is not None:
            return _DnnLinear.apply(input, self.weight, self.bias)
        return super().forward(input)


_FASTER: dict[type, type] = {nn.Tanh: FastTanh, nn.Linear: FastLinear}


def _runs_on_cpu(values: Tensor) -> bool:
    return values.is_cpu and not torch.compiler.is_exporting()


class _NumpyTanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        result = torch.ops.rlrun.tanh(values)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


class _DnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(values, weight)
        return _linear(values, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, weight), wanted = context.saved_tensors, context.needs_input_grad
        return (
            _linear(gradient, weight.t()) if wanted[0] else None,
            _linear(gradient.t(), values.t()) if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


def _linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
