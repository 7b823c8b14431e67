"""Collects one policy's rows as they are acted, and sorts them into segments."""

from collections.abc import Sequence

import numpy as np

from rlrun.rollout.fragment import Ending, Rows, Segment, join_columns
from rlrun.rollout.lanes import Actor, Columns, Lane


class Recorder:
    def __init__(self, policy: str, actor: Actor) -> None:
        self._policy, self._actor = policy, actor
        self._clear()

    def _clear(self) -> None:
        self._chunks: list[Columns] = []
        self._count = 0
        self._order: list[int] = []
        self._rewards: list[float] = []
        self._segments: list[Segment] = []
        self._finals: list[Columns] = []

    def add(self, lanes: Sequence[Lane], columns: Columns) -> None:
        self._chunks.append(columns)
        for row, lane in enumerate(lanes, self._count):
            lane.rows.append(row)
            lane.rewards_before.append(lane.reward)
        self._count += len(lanes)

    def close(self, lanes: Sequence[Lane], ending: Ending) -> None:
        """Ends these lanes' segments at their present observations."""
        self._finals.append(self._actor.inputs(self._policy, lanes))
        for lane in lanes:
            self._add_segment(lane, lane.steps, lane.reward, ending)

    def take(self, live: Sequence[Lane]) -> Rows | None:
        """All closed rows. A row is open, and stays, until its agent has seen what it led to."""
        if not self._chunks:
            return None
        columns = join_columns(self._chunks)
        if waiting := [lane for lane in live if lane.rows and lane.action is None]:
            self.close(waiting, Ending.CUT)
        open_lanes = [lane for lane in live if lane.rows]
        open_rows = [(lane.rows.pop(), lane.rewards_before.pop()) for lane in open_lanes]
        cut = [(lane, *open_row) for lane, open_row in zip(open_lanes, open_rows, strict=True) if lane.rows]
        if cut:
            inputs = self._actor.inputs(self._policy, [cut[0][0]])
            self._finals.append({name: columns[name][[row for _, row, _ in cut]] for name in inputs})
        for lane, _, reward in cut:
            self._add_segment(lane, lane.steps - 1, reward, Ending.CUT)

        rows = None
        if self._segments:
            order = np.array(self._order)
            ordered = {name: column.take(order, axis=0) for name, column in columns.items()}
            ordered["rewards"] = np.array(self._rewards, dtype=np.float32)
            rows = Rows(ordered, join_columns(self._finals), self._segments)
        self._clear()
        if open_lanes:
            self.add(
                open_lanes, {name: column[[row for row, _ in open_rows]] for name, column in columns.items()}
            )
        return rows

    def _add_segment(self, lane: Lane, end_step: int, last_reward: float, ending: Ending) -> None:
        length = len(lane.rows)
        self._segments.append(Segment(lane.id, end_step - length, length, ending))
        self._order += lane.rows
        self._rewards += lane.rewards_before[1:]
        self._rewards.append(last_reward)
        lane.rows, lane.rewards_before = [], []
