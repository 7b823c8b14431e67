"""Adam and target updates with one torch call each. This layer's private torch names are all here."""

from collections.abc import Iterable, Mapping

import torch


class FlatAdam:
    """Takes over a torch Adam: its parameters and moments become views into one tensor each.

    On small networks the time goes into the number of calls, not into their arithmetic.
    """

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        (self._settings,) = optimizer.param_groups
        self._parameters = self._settings["params"]
        self._values = torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters])
        self._moments = [torch.zeros_like(self._values) for _ in range(2)]
        self._steps = torch.zeros((), device=self._values.device)
        sizes = [parameter.numel() for parameter in self._parameters]
        parts = zip(
            self._parameters, *(whole.split(sizes) for whole in (self._values, *self._moments)), strict=True
        )
        for parameter, values, first, second in parts:
            parameter.data = values.view_as(parameter)
            moments = {"exp_avg": first.view_as(parameter), "exp_avg_sq": second.view_as(parameter)}
            optimizer.state[parameter] = {"step": self._steps, **moments}

    def flatten(self, gradients: Mapping[torch.Tensor, torch.Tensor | None]) -> torch.Tensor:
        found = [(gradients.get(parameter), parameter) for parameter in self._parameters]
        return torch.cat(
            [(torch.zeros_like(like) if part is None else part).reshape(-1) for part, like in found]
        )

    def step(self, gradient: torch.Tensor) -> None:
        settings = self._settings
        self._steps.add_(1)
        torch._fused_adam_(
            [self._values],
            [gradient],
            self._moments[:1],
            self._moments[1:],
            [],
            [self._steps],
            lr=settings["lr"],
            beta1=settings["betas"][0],
            beta2=settings["betas"][1],
            weight_decay=0.0,
            eps=settings["eps"],
            amsgrad=False,
            maximize=False,
        )


class TargetNetworks:
    def __init__(self, pairs: Iterable[tuple[torch.nn.Module, torch.nn.Module]]) -> None:
        self._sources, self._targets = (
            [parameter.detach() for network in side for parameter in network.parameters()]
            for side in zip(*pairs, strict=True)
        )

    def follow(self, tau: float) -> None:
        torch._foreach_lerp_(self._targets, self._sources, tau)
