"""From sampled rows to the batches that PPO's and V-trace's losses take."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlrun.budget.cadence import ceil_div
from rlrun.policy.policy import Policy
from rlrun.rollout.fragment import Rows
from rlrun.rollout.lanes import Columns

BYTES_AT_ONCE = 2**24
NEVER_TAKEN_LOGP = 50.0
"""Gives a row no weight in V-trace. With its real action's, a bootstrap row would cancel its own value."""


@torch.no_grad()
def values_of(policy: Policy, inputs: Columns) -> NDArray[Any]:
    count = len(next(iter(inputs.values())))
    chunk = ceil_div(count, ceil_div(sum(column.nbytes for column in inputs.values()), BYTES_AT_ONCE))
    parts = (
        policy.tensors({name: column[at : at + chunk] for name, column in inputs.items()})
        for at in range(0, count, chunk)
    )
    return np.concatenate(
        [
            policy.module.compute_values(policy.one_step_batch(part)).numpy(force=True).ravel()
            for part in parts
        ]
    )


def advantages_of(
    rows: Rows, values: NDArray[Any], final_values: NDArray[Any], *, gamma: float, lambda_: float
) -> NDArray[Any]:
    """Generalised advantage estimates. A time limit or a cut is bootstrapped; a termination is not."""
    last_rows = rows.lengths.cumsum() - 1
    next_values = np.roll(values, -1)
    next_values[last_rows] = np.where(rows.terminated, 0.0, final_values)
    errors = (rows.columns["rewards"] + gamma * next_values - values).tolist()
    carried = np.full(len(errors), gamma * lambda_)
    carried[last_rows] = 0.0
    advantage = 0.0
    for row, share in zip(range(len(errors) - 1, -1, -1), carried[::-1].tolist(), strict=True):
        errors[row] = advantage = errors[row] + share * advantage
    return np.array(errors, dtype=np.float32)


def on_policy_batch(policy: Policy, rows: Rows) -> Columns:
    """Real steps only, with advantages not yet standardised."""
    config, columns = policy.config, policy.with_logp(rows.columns)
    values, final_values = np.zeros(len(rows), np.float32), np.zeros(len(rows.segments), np.float32)
    if config["use_critic"]:
        values = values_of(policy, {name: columns[name] for name in rows.finals})
        final_values = values_of(policy, rows.finals)
    lambda_ = config["lambda_"] if config["use_gae"] else 1.0
    advantages = advantages_of(rows, values, final_values, gamma=config["gamma"], lambda_=lambda_)
    return {**columns, "advantages": advantages, "value_targets": advantages + values}


def on_policy_minibatches(
    policy: Policy, rows: Rows, *, updates: int, size: int, rng: np.random.Generator
) -> Iterator[Columns]:
    """Epoch follows epoch without a gap, so all minibatches have one size, and one graph serves them."""
    batch = on_policy_batch(policy, rows)
    advantages = batch["advantages"]
    batch["advantages"] = (advantages - advantages.mean()) / max(1e-4, advantages.std())
    units = len(rows)
    if policy.recurrent:
        index, mask = sequences(rows.lengths, policy.module.model_config["max_seq_len"])
        units, size = len(index), ceil_div(len(index) * size, len(rows))
    shuffle = rng.permutation if policy.config["shuffle_batch_per_epoch"] else np.arange
    order = np.concatenate([shuffle(units) for _ in range(ceil_div(updates * size, units))])
    for chosen in order[: updates * size].reshape(updates, size):
        if policy.recurrent:
            yield sequence_batch(batch, index[chosen], mask[chosen])
        else:
            yield {name: column.take(chosen, axis=0) for name, column in batch.items()}


def vtrace_batch(policy: Policy, rows: Rows, *, trajectory_length: int) -> Columns:
    """As RLlib lays it out: each segment is followed by a masked row with its final observation."""
    columns, ends = policy.with_logp(rows.columns), rows.lengths.cumsum()
    columns["terminateds"] = np.zeros(len(rows), bool)
    columns["terminateds"][ends - 1] = rows.terminated
    columns["loss_mask"] = np.ones(len(rows), bool)
    unreal = {"rewards": 0.0, "terminateds": False, "loss_mask": False, "action_logp": NEVER_TAKEN_LOGP}
    extra = {name: column[ends - 1] for name, column in columns.items()} | rows.finals | unreal
    batch = {name: np.insert(column, ends, extra[name], axis=0) for name, column in columns.items()}
    length = len(batch["rewards"])
    if policy.recurrent:
        index, mask = sequences(rows.lengths + 1, policy.module.model_config["max_seq_len"])
        # Padding repeats the last row, which is masked.
        return sequence_batch(
            batch, np.where(mask, index, length - 1), batch["loss_mask"][index] & mask, pad=length - 1
        )
    padded = round_up(ceil_div(length, trajectory_length)) * trajectory_length
    index = np.minimum(np.arange(padded), length - 1)
    return {name: column.take(index, axis=0) for name, column in batch.items()}


def sequences(lengths: NDArray[Any], most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows of each sequence that these segments split into, and which of them are real."""
    ends = lengths.cumsum().tolist()
    bounds = [
        (first, end)
        for length, end in zip(lengths.tolist(), ends, strict=True)
        for first in range(end - length, end, most)
    ]
    firsts, segment_ends = np.array(bounds).T
    index = firsts[:, None] + np.arange(most)
    return np.minimum(index, segment_ends[:, None] - 1), index < segment_ends[:, None]


def sequence_batch(batch: Columns, index: NDArray[Any], mask: NDArray[Any], *, pad: int = 0) -> Columns:
    """Masked sequences of the row `pad` fill it up to one of a few sizes, so that few graphs are needed."""
    more = ((0, round_up(len(index)) - len(index)), (0, 0))
    index, mask = np.pad(index, more, constant_values=pad), np.pad(mask, more)
    columns = {
        name: column[index[:, 0] if name.startswith("state_in") else index] for name, column in batch.items()
    }
    return {**columns, "loss_mask": mask, "seq_lens": mask.sum(axis=1)}


def round_up(count: int) -> int:
    """By less than a quarter."""
    step = 1 << max(0, count.bit_length() - 3)
    return ceil_div(count, step) * step
