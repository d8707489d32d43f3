"""Fill a run's workspace, apply its limits, and become its command."""

import atexit
import fcntl
import importlib
import json
import os
import re
import resource
import runpy
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from typing import Any, Callable, Dict, List, Optional

from mendgym_process import mapped_bytes

REPORT_FD = 3
_OWN_FRAME = re.compile(r'  File "([^"]*/mendgym_\w+\.py|[^"]*runpy(\.py|>))"')
_MB = 1 << 20

Json = Dict[str, Any]


def receive(requests: int) -> Optional[Json]:
    """None if the client went away. It sends nothing more until it has an answer."""
    line = bytearray()
    while not line.endswith(b"\n"):
        chunk = os.read(requests, 1 << 16)
        if not chunk:
            return None
        line += chunk
    request: Json = json.loads(line.decode())
    return request


def send(replies: int, reply: Optional[Json]) -> None:
    with open(replies, "w", closefd=False) as file:
        file.write(json.dumps(reply) + "\n")


def remove_folder(folder: str) -> None:
    for above, names, _ in os.walk(folder):  # a command may have locked some
        for path in (os.path.join(above, name) for name in names):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def base_folders(stores: Json, request: Json) -> List[str]:
    """What the workspace is made of, topmost first."""
    snapshot = [os.path.join(stores["snapshots"], request["snapshot"])] if request["snapshot"] else []
    return snapshot + [os.path.join(stores["layers"], layer) for layer in request["layers"]]


def copy_folders(folders: List[str], target: str) -> str:
    """Merge them as an overlay would."""
    os.makedirs(target, exist_ok=True)
    for folder in folders:
        for item in os.scandir(folder):
            copy = os.path.join(target, item.name)
            if item.is_dir(follow_symlinks=False):
                if not os.path.lexists(copy) or (os.path.isdir(copy) and not os.path.islink(copy)):
                    copy_folders([item.path], copy)
            elif not os.path.lexists(copy):
                shutil.copy2(item.path, copy, follow_symlinks=False)
    return target


def write_files(workspace: str, request: Json) -> None:
    """Later entries win: whatever stands in a file's way is removed, and no link is followed."""
    for path, text, executable in request["files"]:
        parts = path.split("/")
        for depth in range(1, len(parts)):
            parent = os.path.join(workspace, *parts[:depth])
            if text is not None and (os.path.islink(parent) or os.path.isfile(parent)):
                os.unlink(parent)
        target = os.path.join(workspace, path)
        if os.path.isdir(target) and not os.path.islink(target):
            shutil.rmtree(target)
        elif os.path.lexists(target):
            os.unlink(target)
        if text is not None:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o755 if executable else 0o644), "wb") as file:
                file.write(text.encode("latin-1"))


def set_streams(stdin: str, scratch: str, output: int, report: int, keep: List[int]) -> None:
    """Leave only the standard streams, the report pipe and `keep` open."""
    name = os.path.join(scratch, "stdin")
    with open(name, "w+", encoding="utf-8") as file:
        os.unlink(name)
        file.write(stdin)
        file.seek(0)
        os.dup2(file.fileno(), 0)
    for source, target in ((output, 1), (output, 2), (report, REPORT_FD)):
        os.dup2(source, target)
    bounds = sorted([REPORT_FD, *keep, 1024])
    for kept, next_kept in zip(bounds, bounds[1:]):
        os.closerange(kept + 1, next_kept)


def take_report_pipe() -> int:
    """Move the report pipe out of the way of the code under test, and of its subprocesses."""
    moved = fcntl.fcntl(REPORT_FD, fcntl.F_DUPFD, 200)
    os.set_inheritable(moved, False)
    os.close(REPORT_FD)
    return moved


def take_stdin() -> str:
    """Read what the client sent, and leave nothing of it to be read again."""
    with open(0, encoding="utf-8", closefd=False) as file:
        text = file.read()
    os.ftruncate(0, 0)
    return text


def enter(request: Json, workspace: str, temporary: str) -> None:
    os.chdir(workspace)
    os.environ.update(request["env"], HOME=os.path.join(temporary, "home"), TMPDIR=temporary, PWD=workspace)
    for name, folders in request["search_paths"].items():
        os.environ[name] = os.pathsep.join(filter(None, [*map(os.path.abspath, folders), os.environ.get(name)]))
    os.mkdir(os.environ["HOME"])
    tempfile.tempdir = None


def run(request: Json, workspace: str, temporary: str, faults: int, *, has_own_user: bool) -> int:
    os.close(faults)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    enter(request, workspace, temporary)
    limit(request, has_own_user=has_own_user)
    argv = request["argv"]
    if argv[0] != "python":
        return execute(argv)
    guest = os.path.dirname(os.path.abspath(__file__))
    argv = [os.path.join(guest, argv[1]) if argv[1].startswith("mendgym_") else argv[1], *argv[2:]]
    if request["cold"] or argv[0].startswith("-") or sys.modules.keys() & request["unloaded"]:
        return execute([sys.executable, *argv])
    roots = map(os.path.abspath, request["search_paths"].get("PYTHONPATH", ()))
    sys.path[:1] = [os.path.dirname(os.path.abspath(argv[0])), *roots]
    importlib.invalidate_caches()
    return run_script(argv)


def limit(request: Json, *, has_own_user: bool) -> None:
    limits, memory = request["limits"], resource.RLIMIT_DATA if request["reserves_memory"] else resource.RLIMIT_AS
    wanted = {resource.RLIMIT_FSIZE: limits["disk_mb"] * _MB, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":  # a limit below what the fork inherited would hang the run
        wanted[memory] = mapped_bytes() + limits["memory_mb"] * _MB
    if has_own_user:  # or this would count all the user's processes
        wanted[resource.RLIMIT_NPROC] = limits["processes"]
    for kind, value in wanted.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (value, value) if hard == resource.RLIM_INFINITY or value < hard else (hard, hard))


def execute(argv: List[str]) -> int:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return 127


def _run_as_main(path: str) -> None:
    runpy.run_path(path, run_name="__main__")


def run_script(
    argv: List[str], on_error: Callable[[str], object] = str, run_path: Callable[[str], None] = _run_as_main
) -> int:
    """Do what `python SCRIPT` does, its shutdown included."""
    sys.argv = argv
    try:
        run_path(argv[0])
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, (int, type(None))):
            print(stop.code, file=sys.stderr)
    except BaseException:
        trace = _script_error()
        on_error(trace)
        print(trace, end="", file=sys.stderr)
        status = 1
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, ValueError):  # the script closed a stream
        pass
    return status & 0xFF


def _script_error() -> str:
    """The current exception as Python would print it, without the frames of the sandbox's own scripts."""
    parts = traceback.format_exception(*sys.exc_info())
    return "".join(part for part in parts if not _OWN_FRAME.match(part))
