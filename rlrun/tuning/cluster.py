"""Runs on an existing Ray cluster, which shares no disk with the run folder."""

import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.exceptions import ActorUnavailableError, AuthenticationError

from rlrun.budget.plan import Plan, TrialPlan
from rlrun.budget.resources import Machine
from rlrun.experiment.records import Experiments
from rlrun.experiment.trial import Trial
from rlrun.notices import Notice, UserError
from rlrun.tuning import ray_internals
from rlrun.tuning.local_ray import environment, quiet_ray
from rlrun.tuning.placement import ANYWHERE, Placement, share
from rlrun.tuning.shipping import gather_code

_MOST_UNPLACED = 64
"""Enough demand for an autoscaler to act on."""
_UNLIMITED = 2**62


@contextmanager
def joined(address: str, experiments: Experiments, log_file: Path) -> Iterator[None]:
    """Connects, and sends rlrun itself and the user's code along."""
    if ray.is_initialized():
        raise UserError(f"This process already uses a Ray instance, so it cannot join {address}.")
    _check_reachable(address)
    with ExitStack() as stack:
        stack.enter_context(quiet_ray(stack.enter_context(log_file.open("a", buffering=1, errors="replace"))))
        stack.enter_context(
            environment({"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"})
        )
        code = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rlrun")))
        gather_code(experiments, code)
        stack.callback(ray.shutdown)
        try:
            ray_internals.init(address=address, runtime_env={"working_dir": str(code)})
        except (ConnectionError, AuthenticationError, RuntimeError) as error:
            raise UserError(f"Cannot join the Ray cluster at {address}.\n{error}") from None
        yield


def cluster_machine() -> Machine:
    """A trial and its workers share one node, so it is planned for the largest. Memory is the cluster's."""
    addable = ray_internals.autoscaler_node_types()
    return Machine(
        cpus=max(1, int(max(node.get("CPU", 0) for node in (*_live_nodes(), *addable)))),
        gpus=_UNLIMITED,  # `Cluster` refuses what does not fit: another node might have had it.
        memory_bytes=_UNLIMITED if addable else int(ray.cluster_resources()["memory"]),
    )


class Cluster(Placement):
    is_cluster = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._addable = ray_internals.autoscaler_node_types()
        nodes = [*_live_nodes(), *self._addable]
        for planned in plan.trials:
            if not any(node.get("CPU", 0) >= 1 and node.get("GPU", 0) >= planned.gpus for node in nodes):
                most = max(nodes, key=lambda node: (node.get("CPU", 0) >= 1, node.get("GPU", 0)))
                raise UserError(
                    f"Trial {planned.trial.id} can never start on this cluster. It needs "
                    f"{_needs(planned)} on one node, and the best has "
                    f"{most.get('CPU', 0):g} CPUs and {most.get('GPU', 0):g} GPUs.\n"
                    "Add such a node, or ask for less, as with --set config.num_gpus=0"
                )

    def has_room(self, group: Sequence[TrialPlan], running: Sequence[TrialPlan], *, unplaced: int) -> bool:
        # Two populations that were each placed in part would wait for each other.
        return unplaced == 0 if len(group) > 1 else unplaced < _MOST_UNPLACED

    def resources(self, planned: TrialPlan, *, members: int, restarted: bool) -> Mapping[str, float]:
        nodes = [
            node for node in (*_live_nodes(), *self._addable * members) if node.get("GPU", 0) >= planned.gpus
        ]
        gpus = {"GPU": share(planned.gpus, [node["GPU"] for node in nodes], members)} if planned.gpus else {}
        if restarted and members > 1:  # The others hold what CPUs are left, and wait for this one.
            return ANYWHERE | gpus
        return {"CPU": share(planned.cpus, [node.get("CPU", 0) for node in nodes], members)} | gpus

    def threads(self, planned: TrialPlan, *, members: int, trials: int) -> int:
        return planned.cpus

    def on_node(self, trial: Trial) -> Trial:
        return replace(trial, search_path=(".",))

    def lost_nodes(self) -> int:
        return sum(not node["Alive"] for node in ray.nodes())

    def lost_a_node(self, death: Exception, *, lost_before: int) -> bool:
        # A call can fail before the cluster has noticed why.
        return isinstance(death, ActorUnavailableError) or self.lost_nodes() > lost_before

    def waiting_notice(self, planned: TrialPlan) -> Notice | None:
        until = "the autoscaler to add a node" if self._addable else "other jobs on the cluster to free them"
        message = f"Trials need {_needs(planned)} on one node, and are waiting for {until}."
        return Notice(level="info", code="waiting", message=message)


def _needs(planned: TrialPlan) -> str:
    workers = planned.cpus - 1
    cpus = f"1 CPU + {workers} for workers = {planned.cpus} CPUs" if workers else "1 CPU"
    return cpus + f" and {planned.gpus:g} GPU{'s' * (planned.gpus > 1)}" * bool(planned.gpus)


def _live_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying for minutes."""
    if "://" in address:
        raise UserError(
            f"{address} is for Ray Client or Ray Jobs, and Tune needs its driver on a node of the cluster.\n"
            "Run rlrun on such a node, with --address auto or the head's HOST:PORT."
        )
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("write it as HOST:PORT, or auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Ray cluster at {address}: {error}.") from None
