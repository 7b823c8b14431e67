"""Writes a policy as an ONNX model, after checking that it acts as the policy does."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import tree
from gymnasium import spaces

from rlrun.envs.interface import Start
from rlrun.envs.spaces import space_to_data, structure
from rlrun.notices import RunFailure
from rlrun.policy.policy import Policy
from rlrun.policy.whole_policy import WholePolicy
from rlrun.rollout.lanes import Columns, Episode, Lane

CHECKED_EPISODES = 16
CHECKED_STEPS = 3


@dataclass(frozen=True)
class Port:
    """An input or an output of the model. Its first axis is the batch."""

    name: str
    dtype: str
    shape: tuple[int, ...]


def to_onnx(policy: Policy) -> tuple[bytes, list[Port], list[Port]]:
    """The model, its inputs and its outputs."""
    whole = WholePolicy(policy).eval()
    _, inputs = next(_examples(whole))
    batch = torch.export.Dim("batch")
    try:
        with _quiet():
            program = torch.onnx.export(
                whole,
                tuple(map(torch.from_numpy, inputs.values())),
                input_names=whole.input_names,
                output_names=whole.output_names,
                dynamic_shapes={"tensors": tuple({0: batch} for _ in inputs)},
                verbose=False,
            )
    except torch.onnx.errors.OnnxExporterError as error:
        raise RunFailure(f"torch cannot export {policy.name} to ONNX: {error.__cause__ or error}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    sides = {"observation_space": policy.observation_space, "action_space": policy.action_space}
    onnx.helper.set_model_props(
        model, {name: json.dumps(space_to_data(side)) for name, side in sides.items()}
    )
    content = model.SerializeToString()
    return content, _ports(inputs), _ports(_check(content, whole))


def _check(content: bytes, whole: WholePolicy) -> Columns:
    """Returns the model's last outputs."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    outputs: Columns = {}
    agrees = np.ones(CHECKED_EPISODES, bool)
    for lanes, inputs in _examples(whole):
        if "next_state" in outputs:
            inputs["state"] = outputs["next_state"]
        outputs = dict(zip(whole.output_names, session.run(None, inputs), strict=True))
        actions, _ = whole.policy.act(lanes, explore=False, observe=False, clock=0)
        for name, ours in zip(
            whole.output_names, zip(*map(tree.flatten, actions), strict=True), strict=False
        ):
            close = np.isclose(outputs[name], np.array(ours), rtol=1e-3, atol=1e-3)
            agrees &= close.reshape(len(lanes), -1).all(axis=1)
    # Rounding may tip one choice between two equally good actions.
    if (~agrees).sum() > 1:
        raise RunFailure(f"The ONNX model does not act as {whole.policy.name} does, so it was not written.")
    return outputs


def _examples(whole: WholePolicy) -> Iterator[tuple[list[Lane], Columns]]:
    """Random steps of a few episodes: as the policy takes them, and as the model does."""
    policy, random = whole.policy, np.random.default_rng(0)
    lanes = [
        Lane(row, row, policy.name, Episode(row, Start(id=row)), None) for row in range(CHECKED_EPISODES)
    ]
    sources = [_tamed(leaf, seed) for seed, (_, leaf) in enumerate(whole.observed)]
    for _ in range(CHECKED_STEPS):
        columns = [np.array([source.sample() for _ in lanes]) for source in sources]
        for row, lane in enumerate(lanes):
            parts = [column[row] for column in columns]
            lane.observation = tree.unflatten_as(structure(policy.observation_space), parts)
            lane.reward = random.normal()
        columns += [np.zeros((len(lanes), sum(whole.state_sizes)), np.float32)] * policy.recurrent
        columns += [np.array([lane.reward for lane in lanes], np.float32)] * policy.uses_previous_reward
        yield lanes, dict(zip(whole.input_names, columns, strict=True))


def _tamed(leaf: Any, seed: int) -> spaces.Space[Any]:
    """Many envs give the largest float as a bound, and samples up to it would overflow."""
    if leaf.dtype.kind == "f":
        low = np.where(leaf.low < -1e4, -np.inf, leaf.low).astype(leaf.dtype)
        leaf = spaces.Box(
            low, np.where(leaf.high > 1e4, np.inf, leaf.high).astype(leaf.dtype), dtype=leaf.dtype.type
        )
    leaf = deepcopy(leaf)
    leaf.seed(seed)
    return leaf


def _ports(arrays: Columns) -> list[Port]:
    return [Port(name, str(array.dtype), array.shape[1:]) for name, array in arrays.items()]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of packages that are not used, and of its own deprecated calls."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
