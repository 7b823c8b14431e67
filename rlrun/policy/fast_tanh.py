"""A tanh layer that hands large inputs to numpy.

torch calls MKL for it, which on AMD processors takes ten times as long: a third of a small network's update.
"""

from typing import Any

import numpy as np
import torch

FEWEST_VALUES = 4096
"""Below this, the way through Python costs more than it saves."""

# As an operator of torch's, it is recorded in graphs, so that they round as eager code does.
_LIBRARY = torch.library.Library("rlrun", "DEF")
_LIBRARY.define("tanh(Tensor values) -> Tensor")
_LIBRARY.impl("tanh", lambda values: torch.from_numpy(np.tanh(values.numpy(force=True))), "CPU")


class FastTanh(torch.nn.Module):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_exporting() or not values.is_cpu or values.numel() < FEWEST_VALUES:
            return values.tanh()
        return _ByNumpy.apply(values)


class _ByNumpy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        result = torch.ops.rlrun.tanh(values)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def use_fast_tanh(network: torch.nn.Module) -> None:
    for name, layer in list(network.named_modules(remove_duplicate=False)):
        if type(layer) is torch.nn.Tanh:
            network.set_submodule(name, FastTanh())
