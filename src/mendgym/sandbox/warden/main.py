"""Start a sandbox server under Landlock and the filter, and follow it until it ends."""

import fcntl
import json
import os
import resource
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from mendgym.sandbox.warden import CHANNEL, calls, kernel
from mendgym.sandbox.warden.landlock import Ruleset
from mendgym.sandbox.warden.layout import Layout
from mendgym.sandbox.warden.pairing import Pairing
from mendgym.sandbox.warden.requests import Requests
from mendgym.sandbox.warden.task import Decision, Task
from mendgym.sandbox.warden.tracing import Tracer
from mendgym.sandbox.warden.tree import remove_folder


def main() -> NoReturn:
    """The argument is JSON, as `backends/landlock.py` writes it. The standard streams become the server's."""
    config = json.loads(sys.argv[1])
    os.umask(0o022)
    holder = os.path.realpath(tempfile.mkdtemp(dir=config["staging"]))
    try:
        fcntl.flock(os.open(f"{holder}/lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)  # so that nobody prunes it
        layout = Layout(
            f"{holder}/new", config["shown"], config["output"], config["stores"]["layers"], config["is_hurried"]
        )
        layout.make()
        _guard(layout, config)
    except Exception:
        traceback.print_exc(limit=-1)
    finally:
        os.closerange(0, 2)  # the client need not wait for the rest
        remove_folder(holder)
        os._exit(0)


def _guard(layout: Layout, config: Mapping[str, Any]) -> None:
    _confine_self()
    channel, servers_end = socket.socketpair()
    if not (server := os.fork()):
        channel.close()
        _become_server(layout, config, servers_end)
    servers_end.close()
    with open(os.devnull, "r+b") as nothing:
        for stream in (0, 1):
            os.dup2(nothing.fileno(), stream)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        tracer = Tracer(server)
    except PermissionError as error:
        raise PermissionError("ptrace is forbidden here, even of a process's own children") from error
    channel.send(b"!")
    _, listeners, _, _ = socket.recv_fds(channel, 1, 1)
    requests, pairing = Requests(layout, tracer.tasks, [*config["stores"].values()]), Pairing()
    handlers, about_cores = calls.handlers(), calls.about_cores()

    def decide(task: Task) -> Decision:
        if task.call in about_cores:
            pairing.part()
        else:
            pairing.note_call(task.id)
        handler = handlers.get(task.call)  # a filter of the run's own may stop further calls
        return handler(requests.run, task) if handler else None

    def note_end(thread: int) -> None:
        pairing.part()
        requests.run.processes.note_end(thread)

    if listeners:  # or else the server has failed, and says why
        _start(lambda: tracer.hand_over_descriptors(listeners[0]), server)
        _start(lambda: requests.serve(channel, meanwhile=pairing.part), server)
    try:
        tracer.follow(decide, note_end)
    finally:
        for thread in list(tracer.tasks):
            with suppress(ProcessLookupError):
                os.kill(thread, signal.SIGKILL)


def _confine_self() -> None:
    """It may use every file, but can no longer look into the user's processes, even if a run's link leads it there."""
    kernel.forbid_new_privileges()
    rules = Ruleset()
    rules.allow_writing(["/"])
    rules.enforce()
    rules.close()


def _become_server(layout: Layout, config: Mapping[str, Any], channel: socket.socket) -> NoReturn:
    """An environment's packages can run code as soon as its interpreter starts, so the walls must stand by then."""
    try:
        program = calls.program(is_hurried=layout.is_hurried)
        layout.rules_for_server(config["version"]).enforce()
        os.chdir(f"{layout.home}/fixed/root")
        kernel.drop_capabilities()
        if channel.recv(1):  # it is traced now
            socket.send_fds(channel, [b"!"], [kernel.install_filter(program)])
            os.dup2(channel.fileno(), CHANNEL)
            os.execve(config["command"][0], config["command"], config["env"] | layout.variables())
    except OSError as error:
        print(f"The server cannot be confined and started: {error}", file=sys.stderr, flush=True)
    os._exit(1)


def _start(work: Callable[[], None], server: int) -> None:
    """In a thread. If that fails, the server ends, so that no run goes on unwatched or waits in vain."""

    def work_or_end() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])  # it is for the tracer's thread
        try:
            work()
        except BaseException:
            traceback.print_exc(limit=-2)
            os.kill(server, signal.SIGKILL)

    threading.Thread(target=work_or_end, daemon=True).start()
