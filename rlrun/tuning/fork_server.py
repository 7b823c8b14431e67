"""Imports torch and RLlib once, while Ray starts, and forks each of Ray's workers from itself.

It also leads the process group of Ray's other processes. When its standard input closes, however the
driver ended, it kills them all and removes their temporary folder.
"""

import gc
import importlib
import marshal
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress


def serve(folder: str, listening_descriptor: int, modules: list[str]) -> None:
    listener = socket.socket(fileno=listening_descriptor)
    workers: set[int] = set()
    threading.Thread(target=_end_with_driver, args=(folder, workers), daemon=True).start()
    gc.disable()  # Imports make little garbage, and looking for it takes a fifth of their time.
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception:  # The trial will import it again, and report the error.
            traceback.print_exc()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, lambda *_: _reap(workers))
    while True:
        client, _ = listener.accept()
        with client:
            if pid := os.fork():
                workers.add(pid)
                continue
            listener.close()
            _become_worker(client)
            return


def _become_worker(client: socket.socket) -> None:
    from rlrun.tuning.ray_internals import run_worker

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Whatever an env starts is in this group, and ends with it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with client.makefile("rb") as request:
        arguments, environment = marshal.loads(request.read())
    os.environ.update(environment)
    # A fork copies the state of these generators, which a fresh process would have drawn anew.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    run_worker(arguments)


def _reap(workers: set[int]) -> None:
    for pid in list(workers):
        with suppress(ChildProcessError):
            if os.waitpid(pid, os.WNOHANG)[0]:
                workers.discard(pid)
                _kill_group(pid)


def _end_with_driver(folder: str, workers: set[int]) -> None:
    os.read(0, 1)
    for pid in list(workers):
        _kill_group(pid)
    # A program of its own goes last: this process is in the group that it ends.
    script = 'kill -KILL -"$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }'
    os.posix_spawn("/bin/sh", ["sh", "-c", script, "sh", str(os.getpid()), folder], os.environ, setpgroup=0)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
