"""A Ray instance for this process alone: loopback only, with a token, and gone when it is done."""

import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from rlrun.import_paths import fast_imports
from rlrun.tuning.signals import block_stop_signals

TRAINING_MODULES = ("rlrun.tuning.trainable", "rlrun.training.session", "torch._dynamo")
"""The last is what torch imports, in about a second, when a process first captures a graph."""

_SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "enable_pipe_based_agent_to_parent_health_check": True,  # Agents end with the raylet.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "worker_niceness": 0,  # At Ray's 15, any other program on the machine starves a trial.
    "task_events_report_interval_ms": 0,
    # Forks are cheap, but the first must wait for the imports, which are slow on a network file system.
    "worker_maximum_startup_concurrency": 64,
    "worker_register_timeout_seconds": 600,
}
# By default glibc gives a large batch's tensors back to the system, and each update faults them in again.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(2**25),  # Older versions allow no more; larger tensors come from the pad.
    "MALLOC_TOP_PAD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}
# The server finds modules, rlrun among them, where this process does.
_SERVE = """import json, sys
sys.path[:] = json.loads(sys.argv[1])
from rlrun.tuning.fork_server import serve
serve(sys.argv[2], int(sys.argv[3]), sys.argv[4:])"""
# Ray puts sockets 70 characters deep in its folder, and the path of a socket may have 103.
_LONGEST_TEMP_PATH = 18


@contextmanager
def local_ray(
    *, cpus: float, gpus: float = 0, log_file: Path | None = None, preload: Sequence[str] = TRAINING_MODULES
) -> Iterator[Callable[[], None]]:
    """Starts Ray unless it is running. Its workers begin with the modules of `preload` imported.

    Yields a check to call now and then, which raises ConnectionError if Ray can start no more workers.
    """
    if is_running():
        yield lambda: None
        return
    with ExitStack() as stack:
        log = stack.enter_context((log_file or Path(os.devnull)).open("a", buffering=1, errors="replace"))
        stack.callback(_restore_authentication)
        stack.enter_context(environment(_private_settings()))
        parent = tempfile.gettempdir()
        folder = Path(
            tempfile.mkdtemp(prefix="rlrun", dir=parent if len(parent) <= _LONGEST_TEMP_PATH else "/tmp")
        )
        server = stack.enter_context(_fork_server(folder, log, ["rlrun.tuning.ray_internals", *preload]))
        stack.enter_context(quiet_ray(log))

        import ray

        from rlrun.tuning import ray_internals

        stack.callback(ray.shutdown)
        try:
            ray_internals.init_local(
                process_group=server.pid,
                fork_server=folder / "fork",
                num_cpus=max(1, int(cpus)),
                num_gpus=int(gpus),
                _temp_dir=str(folder),
                _system_config=dict(_SYSTEM_CONFIG),
            )
        except Exception as error:
            raise ConnectionError(f"it did not start. {error}") from error
        yield partial(_check_alive, server)


def is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def quiet_ray(log: IO[str]) -> Iterator[None]:
    """Imports Ray, and sends what it logs or prints on the driver to `log`."""
    with fast_imports():
        from rlrun.tuning import ray_internals

    logger, handler = logging.getLogger("ray"), logging.StreamHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with (
        ray_internals.replaced(logger, "handlers", [handler]),
        ray_internals.replaced(logging, "raiseExceptions", False),  # The disk may be full.
        ray_internals.worker_output_to(log),
    ):
        yield


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _check_alive(server: subprocess.Popen[bytes]) -> None:
    if server.poll() is not None:
        raise ConnectionError(f"the process that starts its workers ended with code {server.returncode}.")


def _restore_authentication() -> None:
    from rlrun.tuning.ray_internals import reread_authentication

    reread_authentication()


def _private_settings() -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this is what binds Ray to loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
    }


@contextmanager
def _fork_server(folder: Path, log: IO[str], modules: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    # Bound here, so that a worker which is asked for during the server's imports waits in the queue.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "fork"))
        listener.listen(128)
        arguments = [json.dumps(list(map(str, sys.path))), str(folder), str(listener.fileno()), *modules]
        server = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, *arguments],
            env={**_ALLOCATOR, **os.environ},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            process_group=0,
            preexec_fn=block_stop_signals,
        )
    try:
        yield server
    finally:
        server.communicate()
        with suppress(ProcessLookupError, PermissionError):  # In case it had died before.
            os.killpg(server.pid, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)
