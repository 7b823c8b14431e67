"""Rewrites a recorded graph so that it makes fewer calls. No rewrite changes a result, even by rounding."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

aten = torch.ops.aten

RESHAPES = (aten.view.default, aten._unsafe_view.default)
IN_PLACE = {aten.relu.default: aten.relu_.default, aten.tanh.default: aten.tanh_.default}
# Given a Python number, these first make a tensor of it and convert that, which is most of their time.
WITH_TENSOR = {
    **{op: op for op in (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)},
    aten.mul.Scalar: aten.mul.Tensor,
    aten.div.Scalar: aten.div.Tensor,
    aten.ge.Scalar: aten.ge.Tensor,
    aten.le.Scalar: aten.le.Tensor,
}


def lean_copy(recorded: GraphModule, outputs: Collection[int]) -> GraphModule:
    """A copy with only what these outputs need."""
    graph = Graph()
    results: Any = graph.graph_copy(recorded.graph, {})
    graph.output([results[index] for index in outputs])
    rewriter = _Rewriter(graph, recorded)
    for node in list(graph.nodes):
        if node.op == "call_function":
            rewriter.rewrite(node)
    graph.eliminate_dead_code(is_impure_node=lambda node: node.is_impure() or _draws(node))
    return GraphModule(rewriter.root, graph)


def scripted(module: GraphModule) -> Any:
    for node in module.graph.nodes:  # TorchScript picks overloads itself.
        node.target = getattr(node.target, "overloadpacket", node.target)
    module.recompile()
    return torch.jit.script(module).forward


class _Rewriter:
    def __init__(self, graph: Graph, recorded: GraphModule) -> None:
        self._graph, self.root = graph, torch.nn.Module()
        self._written = _written_to(graph)
        self._constants: dict[Node, Any] = {}
        self._weights: dict[Node, torch.Tensor] = {}
        """Views of weights. They see every update, since weights are changed in place."""
        for node in graph.find_nodes(op="get_attr"):
            tensor = getattr(recorded, str(node.target))
            # A weight's alias has its values and no gradient. A schedule must stay itself: it swaps its data.
            if isinstance(tensor, torch.nn.Parameter):
                tensor = self._weights[node] = tensor.detach()
            setattr(self.root, str(node.target), tensor)

    def rewrite(self, node: Node) -> None:
        if same := _unchanged_input(node):
            node.replace_all_uses_with(same)
        elif node.target in RESHAPES and _source(node).target in RESHAPES:
            node.update_arg(0, _source(_source(node)))
        elif _is_view(node) and _source(node) in self._weights:
            self._work_out(node, self._weights)
        elif (
            node not in self._written
            and not _draws(node)
            and set(node.all_input_nodes) <= self._constants.keys()
        ):
            self._work_out(node, self._constants)
        elif node.target in (aten.index_put.default, aten.index_put_.default):
            self._forget_selection_size(node)
        elif node.target is aten.addmm.default and node.args[2] in self._weights and not node.kwargs:
            # TorchScript would split it into a product and a sum, which is slower and may round otherwise.
            bias, inputs, transposed = node.args
            node.target = aten.linear.default
            node.args = (inputs, self._attribute(node, self._weights[transposed].t()), bias)  # type: ignore[index]
        elif (
            node.target in IN_PLACE
            and _source(node).target is aten.linear.default
            and len(_source(node).users) == 1
        ):
            node.target = IN_PLACE[node.target]
        elif node.target in WITH_TENSOR and _joins_floats_and_a_number(node):
            node.target = WITH_TENSOR[node.target]
            node.update_arg(1, self._attribute(node, torch.tensor(node.args[1], dtype=torch.float32)))
        for place, value in enumerate(node.args):
            if isinstance(value, float) and not math.isfinite(value):  # TorchScript has no literal for these.
                node.update_arg(place, self._attribute(node, value))

    def _work_out(self, node: Node, known: dict[Node, Any]) -> None:
        """Once, and not at each call."""
        arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), known.__getitem__)
        value = node.target(*arguments, **keywords)  # type: ignore[operator]
        # An expanded gradient is left for `_forget_selection_size` to find.
        if isinstance(value, torch.Tensor) and node.target is not aten.expand.default:
            stored = self._attribute(node, value)
            stored.meta = node.meta
            node.replace_all_uses_with(stored)
            node = stored
        known[node] = value

    def _forget_selection_size(self, node: Node) -> None:
        """The gradient of `data[mask].sum()` is recorded with the size that the mask happened to select."""
        values: Any = node.args[2]
        if values.target is aten.expand.default and _source(values).meta["val"].ndim == 0:
            node.update_arg(2, _source(values))

    def _attribute(self, user: Node, value: Any) -> Node:
        name = f"value_{len(vars(self.root))}"
        setattr(self.root, name, value)
        with self._graph.inserting_before(user):
            return self._graph.create_node("get_attr", name)


def _source(node: Node) -> Node:
    source = node.args[0]
    assert isinstance(source, Node)
    return source


def _unchanged_input(node: Node) -> Node | None:
    if node.target in (aten.detach.default, aten.alias.default):
        return _source(node)
    if node.target is aten.t.default and _source(node).target is aten.t.default:
        return _source(_source(node))
    if (
        node.target in (*RESHAPES, aten.expand.default)
        and _source(node).meta["val"].shape == node.meta["val"].shape
    ):
        return _source(node)
    return None


def _joins_floats_and_a_number(node: Node) -> bool:
    return isinstance(node.args[1], int | float) and _source(node).meta["val"].dtype == torch.float32


def _is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False) or node.target in RESHAPES


def _draws(node: Node) -> bool:
    """Random draws always stay, or those after them would differ from eager ones."""
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _written_to(graph: Graph) -> set[Node]:
    """The tensors that an operation changes in place, with all that share their memory."""
    written: set[Node] = set()
    for node in reversed(graph.nodes):
        mutates = (
            node.op == "call_function" and hasattr(node.target, "_schema") and node.target._schema.is_mutable
        )
        if mutates or (node in written and _is_view(node)):
            written |= {node, _source(node)}
    return written
