"""An override of a private method fails silently when Ray renames the method. These fail loudly."""

import inspect

from ray._private import services, worker
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.tune.execution.tune_controller import TuneController

from rlrun.tuning.ray_internals import _raylet_command
from rlrun.tuning.tune_internals import TuneLoop


def test_tune_still_has_the_methods_that_its_loop_replaces():
    names = [name for name in vars(TuneLoop) if name.startswith("_") and not name.startswith("__")]
    assert len(names) == 5
    for name in (*names, "checkpoint"):
        ours, theirs = (inspect.signature(getattr(owner, name)) for owner in (TuneLoop, TuneController))
        assert list(ours.parameters) == list(theirs.parameters)
    assert "exception" in inspect.signature(RayActorManager._actor_task_failed).parameters


def test_ray_still_gives_the_raylet_the_flags_that_are_replaced(tmp_path):
    command = _raylet_command(
        ["raylet", "--python_worker_command=python setup_worker.py w.py --a=1"], tmp_path
    )
    source = inspect.getsource(services.start_raylet)
    assert all(flag.partition("=")[0] + "=" in source for flag in command[1:])
    assert command[1].endswith(f"fork_client.py {tmp_path} w.py --a=1")
    assert "print_to_stdstream" in inspect.getsource(worker.listen_error_messages)
