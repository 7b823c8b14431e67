"""The raw results: every sample of each entry, in one JSON file that is saved as they come."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.speed.contenders import Sample
from benchmarks.speed.workloads import Job, Workload


class Results:
    def __init__(self, path: Path, workloads: dict[str, Workload]) -> None:
        """Keeps what an earlier call measured, unless its job has changed since."""
        self.path, self.workloads = path, workloads
        earlier = json.loads(path.read_text()) if path.exists() else {}
        self._records: dict[str, dict[str, Any]] = {}
        for name, workload in workloads.items():
            for label, entry in workload.entries.items():
                key, described = f"{name}: {label}", json.loads(json.dumps(asdict(entry)))
                is_same = earlier.get(key, {}).get("entry") == described
                self._records[key] = earlier[key] if is_same else {"entry": described, "samples": []}

    def forget(self, name: str, label: str) -> None:
        self._all(name, label).clear()

    def add(self, name: str, label: str, sample: Sample) -> None:
        self._all(name, label).append(sample)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self._records, indent=1))
        partial.replace(self.path)

    def has_failed(self, name: str, label: str) -> bool:
        return any("error" in sample for sample in self._all(name, label))

    def best_variant(self, name: str, label: str) -> Job | None:
        """By the first sample of each, which were taken side by side."""
        good = [sample for sample in self._all(name, label) if "error" not in sample]
        firsts = {str(sample["variant"]): sample for sample in reversed(good)}
        best = min(firsts.values(), key=lambda sample: sample[self.workloads[name].figure], default=None)
        return best and best["variant"]

    def samples(self, name: str, label: str) -> list[Sample]:
        """Those of the best variant."""
        best = self.best_variant(name, label)
        return [one for one in self._all(name, label) if one["variant"] == best and "error" not in one]

    def _all(self, name: str, label: str) -> list[Sample]:
        return self._records[f"{name}: {label}"]["samples"]
