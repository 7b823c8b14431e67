"""Every private name of Ray's core that rlrun uses to start it, join it and run its workers."""

import io
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import ray
from ray._private import node, ray_constants, services, state, utils, worker
from ray._private.runtime_env.context import RuntimeEnvContext
from ray._private.workers import default_worker, setup_worker
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.core.generated.common_pb2 import Language

from rlrun.tuning.signals import STOP_SIGNALS, block_stop_signals

_FORK_CLIENT = Path(__file__).with_name("fork_client.py")


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def init(**options: Any) -> None:
    """`ray.init`, which leaves the handlers of signals and logs as they are."""
    with replaced(utils, "set_sigterm_handler", lambda handler: None), _without_failure_handler():
        ray.init(configure_logging=False, **options)


def init_local(*, process_group: int, fork_server: Path, **options: Any) -> None:
    """Starts only the GCS, the raylet and its runtime-env agent, in the given process group."""

    class Process(services.ConsolePopen):
        def __init__(self, command: list[str], *, preexec_fn: Any, **keywords: Any) -> None:
            def prepare() -> None:
                block_stop_signals()
                preexec_fn()

            if command[0] == services.RAYLET_EXECUTABLE:
                command = _raylet_command(command, fork_server)
            super().__init__(command, preexec_fn=prepare, process_group=process_group, **keywords)

        def terminate(self) -> None:
            self.kill()

    with ExitStack() as stack:
        stack.enter_context(replaced(services, "ConsolePopen", Process))
        stack.enter_context(replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # The API server is the process that probes cloud metadata hosts, even with usage statistics off.
        for name in ("start_api_server", "start_monitor", "start_log_monitor", "start_reaper_process"):
            stack.enter_context(replaced(node.Node, name, lambda *_, **__: None))
        reread_authentication()
        init(address="local", include_dashboard=False, log_to_driver=False, **options)


def session_folder() -> str:
    return worker._global_node.get_session_dir_path()


def reread_authentication() -> None:
    """Ray reads its mode and token from the environment once, perhaps before rlrun has set them."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def worker_output_to(log: IO[str]) -> Iterator[None]:
    """Takes what Ray would print on the driver for its workers and its raylets."""

    def write(data: Mapping[str, Any], ignore_prefix: bool = False) -> None:
        log.writelines(f"({data.get('pid')}) {line}\n" for line in data["lines"])

    with replaced(worker, "print_to_stdstream", write):
        yield


def autoscaler_node_types() -> list[dict[str, float]]:
    """The resources of each kind of node that the cluster's autoscaler may add."""
    config = state.state.get_cluster_config()
    return [dict(group.resources) for group in config.node_group_configs if group.max_count] if config else []


def run_worker(arguments: Sequence[str]) -> None:
    """Does in this process what the raylet's command for a worker does in two fresh ones."""
    options, rest = setup_worker.parser.parse_known_args(arguments)
    context = RuntimeEnvContext.deserialize(options.serialized_runtime_env_context or "{}")
    if context.command_prefix or context.py_executable != sys.executable or "PYTHONPATH" in context.env_vars:
        context.exec_worker(rest, Language.PYTHON)  # A user's own runtime env.
    utils.update_envs(context.env_vars)
    log = os.dup(1)
    with _without_failure_handler():
        mode, process = default_worker.initialize_default_worker([a for a in rest if a.startswith("--")])
    for descriptor in (1, 2):  # Ray has pointed them at files that go with its temporary folder.
        os.dup2(log, descriptor)
    sys.stdout, sys.stderr = _WorkerOutput(1), _WorkerOutput(2)
    _outlast_stop_signals()
    if mode == ray.WORKER_MODE:
        process.core_worker.run_task_loop()
        return
    while True:  # It spills objects, in threads of its own.
        signal.pause()


class _WorkerOutput(io.TextIOWrapper):
    """Leaves out the marks that a worker prints for Ray's log monitor."""

    def __init__(self, descriptor: int) -> None:
        file = io.FileIO(descriptor, "w", closefd=False)
        super().__init__(file, encoding="utf-8", errors="backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        with suppress(OSError):  # A full disk is the driver's to report.
            if not text.startswith((":job_id:", ":actor_name:", ":task_name:")):
                super().write(text)
        return len(text)


def _outlast_stop_signals() -> None:
    """With handlers, and no mask, so that the processes which an env starts can still be ended."""

    def restore() -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    os.register_at_fork(after_in_child=restore)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _without_failure_handler() -> Any:
    """Ray's handler for crashes would take over SIGTERM."""
    return replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)


def _raylet_command(command: list[str], fork_server: Path) -> list[str]:
    flags = dict(argument.partition("=")[::2] for argument in command[1:])
    worker_arguments = flags["--python_worker_command"].partition("setup_worker.py")[2].lstrip('"')
    client = [sys.executable, "-S", "-P", str(_FORK_CLIENT), str(fork_server)]
    changes = {
        "--python_worker_command": shlex.join(client) + worker_arguments,
        "--num_prestart_python_workers": "0",
        # The dashboard agent only exports metrics, but the raylet needs a process in its place.
        "--dashboard_agent_command": "/bin/sh -c 'exec cat'",
        "--metrics-agent-port": "-1",
        "--metrics_export_port": "-1",
        "--dashboard_agent_listen_port": "-1",
    }
    kept = [argument for argument in command if argument.partition("=")[0] not in changes]
    return kept + [f"{flag}={value}" for flag, value in changes.items()]
