"""Runs a function of tensors as a recorded graph, without Python in between its operations.

The graph holds the very operations that the function ran, so results are the same. It reads other tensors,
such as weights and schedules, where they lie. Python numbers are frozen in: after changing one, `forget`.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from rlrun.policy.graph_passes import lean_copy, scripted

Tensors = dict[str, torch.Tensor]
MOST_GRAPHS = 64


class Captured:
    """Recording takes as long as hundreds of calls, so a shape of inputs gets a graph only `after` so many.

    A call that is not for `everything` may skip the outputs that are not `essential`.
    """

    def __init__(
        self,
        function: Callable[[Tensors], Tensors],
        *,
        after: float,
        essential: Collection[str] | None = None,
    ) -> None:
        self._function, self.after, self._essential = function, after, essential
        self.forget()

    def forget(self) -> None:
        self.graphs: dict[tuple[Any, ...], _Graph] = {}
        self._calls: Counter[tuple[Any, ...]] = Counter()

    def __call__(self, inputs: Tensors, *, everything: bool = False) -> Tensors:
        key = (*inputs, *[tensor.shape for tensor in inputs.values()])
        graph = self.graphs.get(key)
        if graph is None:
            self._calls[key] += 1
            if self._calls[key] <= self.after or len(self.graphs) >= MOST_GRAPHS:
                return self._function(inputs)
            try:
                graph = self.graphs[key] = _Graph(self._function, inputs, self._essential)
            except RuntimeError:
                # It branches on a tensor's value, or uses what TorchScript lacks.
                self.after = float("inf")
                return self._function(inputs)
        if everything:
            return dict(zip(graph.names, graph.whole(*inputs.values()), strict=True))
        with graph.mode:
            return dict(zip(graph.essential_names, graph.script(*inputs.values()), strict=True))


class _Graph:
    def __init__(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, essential: Collection[str] | None
    ) -> None:
        self.names: list[str] = []

        def positional(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            outputs = function(dict(zip(inputs, tensors, strict=True)))
            self.names = list(outputs)
            return list(outputs.values())

        # Recording and the first run draw random numbers, which the real call is still to draw.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            examples = [tensor.clone() for tensor in inputs.values()]
            recorded = make_fx(positional)(examples)
            self.essential_names = [name for name in self.names if essential is None or name in essential]
            self.whole = lean_copy(recorded, range(len(self.names)))
            lean = lean_copy(recorded, [self.names.index(name) for name in self.essential_names])
            # Autograd has nothing to do in a graph. But without it, an LSTM takes another kernel.
            has_lstm = any("rnn" in str(node.target) for node in lean.graph.nodes)
            self.mode: Any = nullcontext() if has_lstm else torch.inference_mode()
            self.script = scripted(lean)
            # The first run fixes how it is run. Unoptimised, it needs no warm-up and rounds as eager does.
            with torch.jit.optimized_execution(False):
                self.script(*examples)
