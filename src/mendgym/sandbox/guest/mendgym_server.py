"""Import once, then fork a fresh process for each request. Requests and replies are lines of JSON.

The fork comes before the request is read, so the server's memory never holds a patch that a later run could find.
It ends when its input closes, so it cannot outlive its client.
"""

import gc
import importlib
import json
import os
import resource
import select
import signal
import sys
import time
import traceback
from typing import Any, List, Optional

import mendgym_launch as launch
import mendgym_shell as shell
from mendgym_isolation import Isolation, Json
from mendgym_process import Capped, cpu_seconds, exit_code, fork, largest_over, resident_bytes

_ALWAYS_PRELOADED = ("glob", "socket", "struct", "subprocess")  # which most runs would import for themselves
_TICK_S = 0.25
_OVER_A_LIMIT = 134  # as after an abort, and not as after a kill, which may have come from outside


def main() -> None:
    config = json.loads(sys.argv[1])
    programs, path = os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)
    if programs not in path.split(os.pathsep):  # an image may leave it to a script to activate its environment
        os.environ["PATH"] = programs + os.pathsep + path
    module, _, attribute = config["isolation"].partition(":")
    isolation: Isolation = getattr(importlib.import_module(module), attribute)(config)
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for name in (*_ALWAYS_PRELOADED, *config["preload"]):
        module, _, attribute = name.partition(":")  # some libraries import their parts only when asked
        try:
            getattr(importlib.import_module(module), attribute, None)
        except (Exception, SystemExit):
            continue  # the run that needs it will say so
    if hasattr(gc, "freeze"):
        gc.freeze()  # collections in a child would copy every inherited page
    if isolation.serves_once:
        _serve(isolation, requests, replies)
    else:
        while os.waitpid(fork(lambda: _serve(isolation, requests, replies)), 0)[1] == 0:
            pass
    os._exit(0)


def _serve(isolation: Isolation, requests: int, replies: int) -> int:
    """Supervise one request, and reply once nothing of it is left. Returns 0 if another request may follow."""
    request = launch.receive(requests)
    if request is None:
        return 1
    scratch = isolation.make_scratch()
    try:
        isolation.enter(request)
        if request["argv"]:
            reply = _supervise(isolation, request, scratch, requests)
        else:
            failed = isolation.host_workspace(lambda: shell.serve(isolation, request, scratch, requests, replies))
            reply = None if failed else {"closed": True}
    except OSError:
        reply = {"error": traceback.format_exc(limit=-1)}
    finally:
        isolation.remove_scratch(scratch)
    launch.send(replies, reply)
    return 0 if reply else 1


def _supervise(isolation: Isolation, request: Json, scratch: str, requests: int) -> Optional[Json]:
    """Start the run, gather what it writes, and end it. Returns None if the client went away."""
    (output, output_end), (report, report_end), (faults, faults_end) = os.pipe(), os.pipe(), os.pipe()
    started = time.monotonic()
    first = fork(lambda: _first_process(isolation, request, scratch, output_end, report_end, faults_end))
    for end in (output_end, report_end, faults_end):
        os.close(end)
    limits = request["limits"]
    streams = {output: Capped(limits["output_bytes"]), report: Capped(limits["report_bytes"]), faults: Capped(10000)}
    watched, deadline = [*streams], started + limits["timeout_s"]
    ready: List[int] = []
    paused = 0.0
    # The first process alone holds `faults`, so that pipe closes when the run is over, whatever it left running.
    while faults in watched and requests not in ready and time.monotonic() < deadline:
        asked = time.monotonic()
        ready = select.select([*watched, requests], [], [], max(0, min(_TICK_S, deadline - asked)))[0]
        if time.monotonic() - asked > 2 * _TICK_S:  # the machine stood still, which is not the run's time
            paused += time.monotonic() - asked
            deadline += time.monotonic() - asked
        watched = [stream for stream in watched if stream not in ready or streams[stream].read(stream)]
    unreaped_s = 0.0
    if faults in watched:
        unreaped_s = cpu_seconds(isolation.processes())
        os.kill(first, signal.SIGKILL)
    status = os.waitpid(first, 0)[1]
    ending = isolation.end_run(first)
    for stream in watched:
        while (
            select.select([stream], [], [], 0)[0] and streams[stream].read(stream) and time.monotonic() < deadline + 1
        ):
            pass
    if requests in ready:
        return None
    if streams[faults].size:
        return {"error": streams[faults].text()}
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    code, printed = exit_code(status), isolation.with_usual_paths(streams[output].text())
    if ending.pop("overran", False):
        code, printed = _OVER_A_LIMIT, printed + "\n[The run went over the disk limit.]\n"
    return {
        **ending,
        "exit_code": code,
        "timed_out": faults in watched,
        "output": printed,
        "report": isolation.with_usual_paths(streams[report].text()),
        "wall_s": time.monotonic() - started - paused,
        "cpu_s": max(unreaped_s, usage.ru_utime + usage.ru_stime) + time.process_time(),
    }


def _first_process(isolation: Isolation, request: Json, scratch: str, output: int, report: int, faults: int) -> int:
    """Prepare the workspace, start the command, and wait for it. In a new PID namespace, ending ends the whole run."""
    try:
        os.setsid()
        workspace = isolation.make_tree(request, scratch)
        launch.write_files(workspace, request)
        launch.set_streams(request.pop("stdin"), scratch, output, report, keep=[faults, *isolation.kept_descriptors()])
        isolation.confine()
    except Exception:
        os.write(faults, traceback.format_exc(limit=-2).encode())
        return 1
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    temporary = isolation.temporary_folder(request, scratch)

    def become_command() -> int:
        isolation.confine_command()
        return launch.run(request, workspace, temporary, faults, has_own_user=isolation.has_own_user)

    command = fork(become_command)
    if isolation.memory_check_s is not None:
        _cap_memory((request["limits"]["memory_mb"] << 20) + resident_bytes("self"), isolation.memory_check_s)
    while True:
        pid, status = os.wait()
        if pid == command:
            return exit_code(status)


def _cap_memory(limit_bytes: int, interval_s: float) -> None:
    def check(*ignored: Any) -> None:
        if largest_over(limit_bytes):
            os.write(2, b"\n[The run's processes together went over the memory limit.]\n")
            os._exit(_OVER_A_LIMIT)
        signal.setitimer(signal.ITIMER_REAL, interval_s)

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, interval_s)


if __name__ == "__main__":
    main()
