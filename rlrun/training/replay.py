"""One policy's replay buffer: a ring of observations, each stored once and linked to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.rollout.fragment import Ending, Rows, prefixed, under
from rlrun.rollout.lanes import Columns
from rlrun.runs.records import State
from rlrun.training.priorities import Priorities

NONE = -1
LINKS = {"next": np.int32, "previous": np.int32, "step": np.int32, "terminated": np.bool_}

Places = NDArray[Any]


class ReplayBuffer:
    """A place holds an observation and, unless that is the last of its episode so far, what was done on it.

    Only the steps of an episode that are multiples of `stride` are drawn: they begin its sequences.
    """

    def __init__(self, settings: Mapping[str, Any], *, stride: int = 1) -> None:
        self._settings, self._stride = settings, stride
        self.capacity = max(int(settings["capacity"]), 8)
        self.columns: Columns = {}
        self.links: Columns = {name: np.zeros(0, dtype) for name, dtype in LINKS.items()}
        self._input_names: list[str] = []
        self._written = 0
        self._awaited: dict[int, int] = {}
        """For each lane that goes on, which of the places written holds its present observation."""
        self._priorities = Priorities(self.capacity) if settings["prioritized"] else None
        self._highest_priority = 1.0

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def add(self, rows: Rows) -> None:
        if len(rows) > (most := self.capacity // 4):
            for start in range(0, len(rows), most):
                self.add(rows.between(start, min(start + most, len(rows))))
            return
        places, following, steps, last_rows, new_heads = self._allot(rows)
        self._grow(rows)
        links, finals = self.links, following[last_rows]
        for name, column in self.columns.items():
            column[places] = rows.columns[name]
        for name in self._input_names:
            self.columns[name][finals] = rows.finals[name]
        links["next"][finals], links["next"][places] = NONE, following
        links["previous"][new_heads], links["previous"][following] = NONE, places
        links["step"][places] = steps
        links["terminated"][following] = False
        links["terminated"][finals] = [segment.ending == Ending.TERMINATED for segment in rows.segments]
        if self._priorities is not None:
            self._priorities.set(finals, 0.0)
            self._priorities.set(places, self._highest_priority * (steps % self._stride == 0))

    def _allot(self, rows: Rows) -> tuple[Places, Places, Places, list[int], list[int]]:
        """The rows' places, those after them, their steps; each segment's last row; new lanes' places."""
        places: list[int] = []
        following: list[int] = []
        steps: list[int] = []
        last_rows, new_heads = [], []
        oldest_to_stay = self._written + len(rows) + len(rows.segments) - self.capacity
        for lane, first_step, length, ending in rows.segments:
            head = self._awaited.pop(lane, NONE)
            if head < max(oldest_to_stay, 0):
                head = self._written
                self._written += 1
                new_heads.append(head % self.capacity)
            fresh = range(self._written, self._written + length)
            self._written += length
            places += (head, *fresh[:-1])
            following += fresh
            steps += range(first_step, first_step + length)
            last_rows.append(len(places) - 1)
            if ending == Ending.CUT:
                self._awaited[lane] = fresh[-1]
        ring = np.array([places, following]) % self.capacity
        return ring[0], ring[1], np.array(steps), last_rows, new_heads

    def _grow(self, rows: Rows) -> None:
        if not self.columns:
            self._input_names = list(rows.finals)
            names = [
                *rows.finals,
                "rewards",
                *(name for name in rows.columns if name.split("/")[0] == "actions"),
            ]
            self.columns = {name: rows.columns[name][:0].copy() for name in names}
        if len(self) > len(self.links["next"]):
            size = min(self.capacity, len(self) * 9 // 8 + 256)
            for array in (*self.columns.values(), *self.links.values()):
                # In place: the system moves pages rather than copying them, so memory never doubles.
                array.resize((size, *array.shape[1:]), refcheck=False)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Places, NDArray[np.float32]]:
        """Places of steps, and the weights that undo the bias of their priorities."""
        if self._priorities is not None:
            places, relative = self._priorities.draw(count, rng)
            return places, (relative ** -self._settings["beta"]).astype(np.float32)
        found, tries = np.zeros(0, np.int64), 2 * count * self._stride
        while len(found) < count:
            places = rng.integers(len(self), size=tries)
            places = places[self._can_begin(places)]
            found = np.concatenate([found, places]) if len(found) else places
        return found[:count], np.ones(count, np.float32)

    def has_steps(self) -> bool:
        # Few places can hold no beginning; once there are many, sequences must have begun among them.
        return len(self) > 4 * self._stride + 4096 or bool(self._can_begin(np.arange(len(self))).any())

    def _can_begin(self, places: Places) -> NDArray[np.bool_]:
        is_step = self.links["next"][places] != NONE
        return is_step if self._stride == 1 else is_step & (self.links["step"][places] % self._stride == 0)

    def set_priorities(self, places: Places, td_errors: NDArray[Any]) -> None:
        assert self._priorities is not None
        errors = np.nan_to_num(np.abs(td_errors), nan=0.0).astype(np.float64)
        values = np.maximum(errors + self._settings["eps"], 1e-12) ** self._settings["alpha"]
        self._highest_priority = max(self._highest_priority, float(values.max()))
        self._priorities.set(places, values)

    def transitions(self, places: Places, *, n_step: Any, gamma: float) -> Columns:
        """Returns over up to `n_step` steps: fewer where the episode, or what is stored of it, ends."""
        links, rewards = self.links, self.columns["rewards"]
        batch = {name: column.take(places, axis=0) for name, column in self.columns.items()}
        reached, steps = links["next"][places], np.ones(places.shape, np.float32)
        for step in range(1, n_step if isinstance(n_step, int) else n_step.max()):
            beyond = links["next"][reached]
            goes_on = (beyond != NONE) & (step < n_step)
            batch["rewards"] += np.float32(gamma**step) * rewards[reached] * goes_on
            reached, steps = np.where(goes_on, beyond, reached), steps + goes_on
        for name in self._input_names:
            prefix = "next_" if name.startswith("state_in") else "new_"
            batch[prefix + name] = self.columns[name].take(reached, axis=0)
        return {**batch, "terminateds": links["terminated"][reached], "n_step": steps}

    def sequences(self, beginnings: Places, *, burn_in: int) -> tuple[Places, NDArray[np.bool_]]:
        """Up to `burn_in` earlier steps, then up to `stride` to learn from, which the mask marks."""
        following, preceding = self.links["next"], self.links["previous"]
        place, burned = beginnings, np.zeros(len(beginnings), np.int64)
        for _ in range(burn_in):
            before = preceding[place]
            # An older place may have been written again since.
            is_there = (before != NONE) & (following[before] == place)
            place, burned = np.where(is_there, before, place), burned + is_there
        places, real = [place], [np.ones(len(place), bool)]
        for _ in range(burn_in + self._stride - 1):
            after = following[place]
            real.append(following[after] != NONE)
            places.append(place := np.where(real[-1], after, place))
        position = np.arange(burn_in + self._stride) - burned[:, None]
        return np.stack(places, axis=1), np.stack(real, axis=1) & (position >= 0) & (position < self._stride)

    def state(self) -> State:
        arrays = prefixed("columns/", self.columns) | prefixed("links/", self.links)
        if self._priorities is not None:
            arrays["priorities"] = self._priorities.values
        values = {
            "written": self._written,
            "inputs": self._input_names,
            "highest_priority": self._highest_priority,
        }
        return State(
            values=values, arrays={name: array[: len(self)].copy() for name, array in arrays.items()}
        )

    def load(self, state: State) -> None:
        self._written, self._input_names = state.values["written"], state.values["inputs"]
        self._highest_priority = state.values["highest_priority"]
        self.columns, self.links = (
            {name: np.array(array) for name, array in sorted(under(prefix, state.arrays).items())}
            for prefix in ("columns/", "links/")
        )
        if self._priorities is not None:
            self._priorities.set(np.arange(len(self)), state.arrays["priorities"])
