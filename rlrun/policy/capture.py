"""Runs a function of tensors as a recorded graph, without Python in between its operations.

The graph holds the very operations that the function ran, so results are the same. It reads other tensors,
such as weights and schedules, where they lie. Python numbers are frozen in: after changing one, `forget`.
"""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

Tensors = dict[str, torch.Tensor]
MOST_GRAPHS = 64

aten = torch.ops.aten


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
        key = tuple([(name, tensor.shape) for name, tensor in inputs.items()])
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
            self.whole = _pruned(recorded, range(len(self.names)))
            lean = _pruned(recorded, [self.names.index(name) for name in self.essential_names])
            self.script = torch.jit.script(lean).forward
            # The first run fixes how it is run. Unoptimised, it needs no warm-up and rounds as eager does.
            with torch.jit.optimized_execution(False):
                self.script(*examples)


def _pruned(recorded: torch.fx.GraphModule, outputs: Collection[int]) -> torch.fx.GraphModule:
    """A copy with only what these outputs need, in the form that TorchScript takes."""
    graph, root = torch.fx.Graph(), torch.nn.Module()
    copies: dict[torch.fx.Node, torch.fx.Node] = {}
    results: Any = graph.graph_copy(recorded.graph, copies)
    graph.output([results[index] for index in outputs])
    for node in list(graph.nodes):
        if node.op == "get_attr":
            tensor = getattr(recorded, node.target)
            # A weight's alias has its values and no gradient. A schedule must stay itself: it swaps its data.
            setattr(root, node.target, tensor.detach() if tensor.requires_grad else tensor)
        elif node.target is aten.detach.default:
            node.replace_all_uses_with(node.args[0])
        elif node.target in (aten.index_put.default, aten.index_put_.default):
            _forget_selection_size(node)
        for place, value in enumerate(node.args):
            if isinstance(value, float) and not math.isfinite(value):
                # TorchScript has no literal for these.
                setattr(root, f"{node.name}_{place}", value)
                with graph.inserting_before(node):
                    node.update_arg(place, graph.create_node("get_attr", f"{node.name}_{place}"))
    module = torch.fx.GraphModule(root, graph)
    graph.eliminate_dead_code(is_impure_node=_has_effect)
    for node in graph.nodes:
        node.target = getattr(node.target, "overloadpacket", node.target)
    module.recompile()
    return module


def _forget_selection_size(node: torch.fx.Node) -> None:
    """The gradient of `data[mask].sum()` is recorded with the size that the mask happened to select."""
    values: Any = node.args[2]
    if values.target is aten.expand.default and values.args[0].meta["val"].ndim == 0:
        node.update_arg(2, values.args[0])


def _has_effect(node: torch.fx.Node) -> bool:
    """Random draws stay too, or those after them would differ from eager ones."""
    return node.is_impure() or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
