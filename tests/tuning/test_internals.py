"""An override of a private method fails silently when Ray renames the method. These fail loudly."""

import inspect

from ray._private import node, services, worker
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.tune.execution.tune_controller import TuneController

from rlrun.tuning.tune_internals import TuneLoop


def test_tune_still_has_the_methods_that_its_loop_replaces():
    names = [name for name in vars(TuneLoop) if name.startswith("_") and not name.startswith("__")]
    assert len(names) == 5
    for name in (*names, "checkpoint"):
        ours, theirs = (inspect.signature(getattr(owner, name)) for owner in (TuneLoop, TuneController))
        assert list(ours.parameters) == list(theirs.parameters)
    assert "exception" in inspect.signature(RayActorManager._actor_task_failed).parameters


def test_ray_still_starts_processes_and_prints_through_what_is_replaced():
    assert "ConsolePopen(" in inspect.getsource(services.start_ray_process)
    assert "print_to_stdstream(" in inspect.getsource(worker.listen_error_messages)
    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
