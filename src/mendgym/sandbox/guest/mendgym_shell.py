"""Keep a workspace open, and run one command after another in it."""

import importlib
import os
import select
import shlex
import shutil
import signal
import sys
import time
import traceback
from typing import Callable, Dict, List, Optional

import mendgym_files as files
import mendgym_launch as launch
from mendgym_isolation import TESTBED, Isolation, Json
from mendgym_process import Capped, descendants, end_descendants, end_largest_over, exit_code, fork, keep_private, reap
from mendgym_tunnel import Piece, Tunnel

_TIMED_OUT, _CANNOT_RUN = 124, 126
_MEMORY_CHECK_S, _IDLE_S = 0.1, 3_600
_LONGEST_ARGUMENT = 30_000  # in characters; Linux takes 128 kB
_JOIN_ARGUMENTS = 'IFS=; _command="$*"; unset IFS; set --; eval "$_command"'
_NEVER_WAIT = {"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "GIT_EDITOR": "true", "PIP_NO_INDEX": "1"}
_ANY_OWNER = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}


def serve(isolation: Isolation, request: Json, scratch: str, requests: int, replies: int) -> int:
    """Returns 0 if the client closed the workspace, and 1 if it went away or the workspace could not be made."""
    try:
        root = _prepare(isolation, request, scratch)
        tree = files.Tree(root, isolation.upper_folder(scratch), isolation.first_stamps())
    except Exception:
        launch.send(replies, {"error": traceback.format_exc(limit=-2)})
        return 1
    shell = Shell(isolation, request, root, requests)
    answers: Json = {"run": shell.run, "read": tree.read, "write": tree.write, "touched": tree.touched}
    answers.update(listen=shell.listen, start=shell.start, exchange=shell.exchange, stop=shell.stop)
    reply: Optional[Json] = {}
    while reply is not None:
        launch.send(replies, reply)
        shell.wait()
        asked = launch.receive(requests)
        if not asked:
            return int(asked is None)
        reply = answers[asked.pop("do")](**asked)
    return 1


def _prepare(isolation: Isolation, request: Json, scratch: str) -> str:
    """Make the workspace, and confine this process to it. Returns the project's root, as commands know it."""
    workspace = isolation.make_tree(request, scratch)
    launch.write_files(workspace, request)
    root = isolation.link_testbed(workspace)
    if request["activate"]:  # build caches go by the path that they were made under
        os.chdir(workspace)
        importlib.import_module(request["activate"]).activate()
    os.environ.update(_NEVER_WAIT, **_ANY_OWNER)
    launch.enter(request, root, isolation.temporary_folder(request, scratch))
    if not shutil.which("bash"):
        raise FileNotFoundError("A workspace needs bash, which is not installed.")
    if not shutil.which("python"):
        _add_program("python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    isolation.confine()
    keep_private()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # which a namespace's first process does not get
    return root


def _add_program(name: str, text: str) -> None:
    folder = os.path.join(os.environ["HOME"], "bin")
    launch.write_files(folder, {"files": [(name, text, True)]})
    os.environ["PATH"] += os.pathsep + folder


class Command:
    """A bash that has been started."""

    def __init__(self, pid: int, stream: int, output: Capped, earlier: List[int]) -> None:
        self.pid, self.stream, self.output = pid, stream, output
        self.earlier = earlier  # the processes that were there before it
        self.status: Optional[int] = None
        self.ran_out_of_memory = False


class Shell:
    """A command is over when its bash ends. What it left in the background runs on, under the same limits.

    The client either has a command `run`, or has it `start` and then `exchange`s bytes with it until it is to `stop`.
    """

    def __init__(self, isolation: Isolation, request: Json, root: str, requests: int) -> None:
        self._isolation, self._request, self._root, self._requests = isolation, request, root, requests
        self._streams: Dict[int, Capped] = {}
        self._command: Optional[Command] = None  # the latest
        self._tunnel: Optional[Tunnel] = None
        self._checked_at = time.monotonic()
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self, command: str, timeout_s: float) -> Optional[Json]:
        """None if the client went away."""
        begun = self._begin(command)
        self.wait(lambda: begun.status is not None, timeout_s)
        if begun.status is None:
            end_descendants(begun.pid, spared=begun.earlier)
        return self._finish(begun)

    def listen(self) -> Json:
        self._tunnel = self._tunnel or Tunnel()
        return {"port": self._tunnel.port}

    def start(self, command: str) -> Json:
        self._begin(command)
        return {}

    def exchange(self, pieces: List[Piece], wait_s: float) -> Optional[Json]:
        """Send these through the tunnel, and wait for bytes from it or for the end of what was started."""
        assert self._tunnel
        assert self._command
        tunnel, started = self._tunnel, self._command
        tunnel.send(pieces)
        self.wait(lambda: bool(tunnel.received) or started.status is not None, wait_s)
        received, tunnel.received = tunnel.received, []
        return None if self._has_client_left() else {"pieces": received, "has_ended": started.status is not None}

    def stop(self) -> Optional[Json]:
        """End what was started, with all that it has left in the background."""
        assert self._command
        started = self._command
        end_descendants(started.pid if started.status is None else 0, spared=started.earlier)
        return self._finish(started)

    def wait(self, is_over: Callable[[], bool] = lambda: False, timeout_s: float = float("inf")) -> None:
        """Until it `is_over`, or time is up, or the client speaks."""
        deadline = time.monotonic() + timeout_s
        while not is_over() and time.monotonic() < deadline:
            patience = min(_MEMORY_CHECK_S if _has_children() else _IDLE_S, deadline - time.monotonic())
            tunnelled = self._tunnel.watched() if self._tunnel else {}
            poll = select.poll()
            for stream in (self._requests, self._woken, *self._streams, *tunnelled):
                poll.register(stream, tunnelled.get(stream, select.POLLIN))
            for stream, _ in poll.poll(max(0.0, patience) * 1_000):
                if stream == self._requests:
                    return
                if self._tunnel and stream in tunnelled:
                    self._tunnel.serve(stream)
                else:
                    self._read(stream)
            ended = reap()
            if self._command:
                self._command.status = ended.get(self._command.pid, self._command.status)
            if time.monotonic() > self._checked_at + _MEMORY_CHECK_S:
                self._cap_memory()

    def _cap_memory(self) -> None:
        if end_largest_over(self._request["limits"]["memory_mb"] << 20) and self._command:
            self._command.ran_out_of_memory = True
        self._checked_at = time.monotonic()

    def _begin(self, command: str) -> Command:
        earlier = descendants() if _has_children() else []
        (stream, end), output = os.pipe(), Capped(self._request["limits"]["output_bytes"])
        self._streams[stream], self._checked_at = output, time.monotonic()
        pid = self._start(command if self._isolation.has_testbed else command.replace(TESTBED, self._root), end)
        os.close(end)
        self._command = Command(pid, stream, output, earlier)
        return self._command

    def _finish(self, command: Command) -> Optional[Json]:
        for _ in range(100):  # a writer in the background may never stop
            is_open = self._streams.get(command.stream) is command.output
            if not (is_open and select.select([command.stream], [], [], 0)[0]):
                break
            self._read(command.stream)
        if self._has_client_left():
            return None
        text = command.output.text()
        if not self._isolation.has_testbed:
            text = text.replace(self._root, TESTBED)
        if command.ran_out_of_memory:
            text += "\n[The memory limit was reached, so the largest process was killed.]\n"
        return {
            "exit_code": _TIMED_OUT if command.status is None else exit_code(command.status),
            "output": text,
            "timed_out": command.status is None,
        }

    def _has_client_left(self) -> bool:
        """It sends nothing while it waits for an answer."""
        return bool(select.select([self._requests], [], [], 0)[0])

    def _read(self, stream: int) -> None:
        if stream == self._woken:
            os.read(stream, 1 << 16)
        elif not self._streams[stream].read(stream):
            del self._streams[stream]
            os.close(stream)

    def _start(self, command: str, output: int) -> int:
        def become_it() -> int:
            self._isolation.confine_command()
            os.setsid()
            signal.set_wakeup_fd(-1)
            for target in (1, 2):
                os.dup2(output, target)
            try:
                os.chdir(self._root)
                launch.limit(self._request, has_own_user=self._isolation.has_own_user)
                return launch.execute(_bash(command))
            except (OSError, ValueError) as error:
                print(f"The command cannot be started: {error}", flush=True)
                return _CANNOT_RUN

        try:
            return fork(become_it)
        except BlockingIOError:  # what runs in the background has used up a container's processes
            end_descendants()
            reap()
            return fork(become_it)


def _bash(command: str) -> List[str]:
    parts = [command[at : at + _LONGEST_ARGUMENT] for at in range(0, len(command), _LONGEST_ARGUMENT)]
    return ["bash", "-c", command] if len(parts) < 2 else ["bash", "-c", _JOIN_ARGUMENTS, "bash", *parts]


def _has_children() -> bool:
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
