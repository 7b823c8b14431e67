"""Turns a list of observations into the arrays that a network takes."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlrun.envs.spaces import Path, leaves, structure
from rlrun.notices import RunFailure
from rlrun.policy.groups import Group

SMALLEST_IMAGE_SIDE = 12
"""Anything smaller, such as a board, is flattened."""


class ObservationEncoder:
    """Images keep their type, with channels last. All else becomes one float vector, one-hot if discrete.

    The vector is: the observation's own `features`, `extra` entries for the caller to fill, the action mask.
    """

    def __init__(self, space: spaces.Space[Any], *, extra: int, mask_key: str | None, convolve: bool) -> None:
        parts = leaves(space)
        self.mask = next((part for part in parts if part[0] == (mask_key,)), None)
        self.images = [part for part in parts if _is_image(part[1], convolve)]
        self.vectors = [part for part in parts if part is not self.mask and not _is_image(part[1], convolve)]
        self.features = sum(spaces.flatdim(leaf) for _, leaf in self.vectors)
        self.mask_size = spaces.flatdim(self.mask[1]) if self.mask else 0
        self._extra = extra
        inputs: dict[str, spaces.Space[Any]] = {
            f"image_{index}": spaces.Box(
                leaf.low.min(),
                leaf.high.max(),
                channels_last(np.empty((1, *leaf.shape))).shape[1:],
                _image_type(leaf),
            )
            for index, (_, leaf) in enumerate(self.images)
        }
        if size := self.features + extra + self.mask_size:
            inputs["vector"] = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.space: spaces.Space[Any] = (
            spaces.Dict(inputs) if len(inputs) > 1 else next(iter(inputs.values()))
        )
        self.group = Group("obs", structure(self.space))
        by_key = dict(zip(sorted(inputs), self.group.names, strict=True))
        self.image_names = [by_key[f"image_{index}"] for index in range(len(self.images))]
        self.vector_name = by_key.get("vector")
        self._is_plain_vector = isinstance(space, spaces.Box) and len(space.shape) == 1 and not extra

    def encode(self, observations: Sequence[Any]) -> dict[str, NDArray[Any]]:
        if self._is_plain_vector:
            return {"obs": gather(observations, (), self.vectors[0][1], np.float32)}
        columns = {}
        for name, (path, leaf) in zip(self.image_names, self.images, strict=True):
            image = channels_last(gather(observations, path, leaf, _image_type(leaf)))
            columns[name] = np.ascontiguousarray(image)
        if self.vector_name is None:
            return columns
        pieces = [flat(gather(observations, path, leaf, np.float32), leaf) for path, leaf in self.vectors]
        if self._extra:
            pieces.append(np.zeros((len(observations), self._extra), np.float32))
        if self.mask:
            mask = gather(observations, *self.mask, np.float32).reshape(len(observations), -1)
            # A last observation often allows nothing, and its value is still looked up.
            pieces.append(np.where(mask.any(axis=1, keepdims=True), mask != 0, True).astype(np.float32))
        columns[self.vector_name] = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
        return columns


class RawObservations:
    """For a user's own module, which gets observations as the env gives them, as it does from RLlib."""

    features = mask_size = 0
    vector_name = None

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.group = Group("obs", structure(space))
        self._leaves = leaves(space)

    def encode(self, observations: Sequence[Any]) -> dict[str, NDArray[Any]]:
        return {
            name: gather(observations, path, leaf, np.float32 if leaf.dtype.kind == "f" else leaf.dtype)
            for name, (path, leaf) in zip(self.group.names, self._leaves, strict=True)
        }


def gather(observations: Sequence[Any], path: Path, leaf: spaces.Space[Any], dtype: Any) -> NDArray[Any]:
    """One leaf of each observation, stacked."""
    assert leaf.shape is not None
    try:
        values = (
            [reduce(getitem, path, observation) for observation in observations] if path else observations
        )
        batch = np.array(values, dtype=dtype).reshape(len(observations), *leaf.shape)
    except (LookupError, TypeError, ValueError) as error:
        where = "".join(f"[{key!r}]" for key in path)
        raise RunFailure(
            f"The env returned an observation{where} that does not fit its space, {leaf}: {error}"
        ) from None
    # The dot product is the quicker test, but it can overflow on finite values.
    if batch.dtype.kind == "f" and not math.isfinite(np.vdot(batch, batch)) and not np.isfinite(batch).all():
        bad = batch[~np.isfinite(batch.reshape(len(batch), -1)).all(axis=1)][0]
        raise RunFailure(f"The env returned an observation with NaN or infinity in it: {bad}")
    return batch


def flat(batch: NDArray[Any], leaf: spaces.Space[Any]) -> NDArray[Any]:
    """A row for each value; discrete ones are one-hot."""
    if batch.ndim != 2:
        batch = batch.reshape(len(batch), -1)
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return batch
    sizes = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
    values = batch.astype(np.int64) - np.ravel(leaf.start)
    if ((values < 0) | (values >= sizes)).any():
        raise RunFailure(f"The env returned an observation outside its space, {leaf}.")
    one_hot = np.zeros((len(batch), sizes.sum()), np.float32)
    one_hot[np.arange(len(batch))[:, None], values + (sizes.cumsum() - sizes)] = 1.0
    return one_hot


def channels_last(images: Any) -> Any:
    """A batch of grey images, of images with channels first or last, or of stacks of images."""
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 5:
        images = images.swapaxes(1, 2).swapaxes(2, 3)
        return images.reshape(*images.shape[:3], -1)
    return images.swapaxes(1, 2).swapaxes(2, 3) if images.shape[1] < min(images.shape[2:]) // 2 else images


def _is_image(leaf: spaces.Space[Any], convolve: bool) -> bool:
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) not in (2, 3, 4):
        return False
    if len(leaf.shape) == 2 and leaf.dtype != np.uint8:
        return False
    return convolve or min(channels_last(np.empty((1, *leaf.shape))).shape[1:3]) >= SMALLEST_IMAGE_SIDE


def _image_type(leaf: spaces.Box) -> Any:
    return np.uint8 if leaf.dtype == np.uint8 else np.float32
