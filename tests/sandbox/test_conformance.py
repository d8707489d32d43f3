"""One suite for every back end. Every load here is bounded by its own code."""

import os
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support import EXAMPLES, ROOT, command, commit, mendgym

from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import Capabilities, File, Interpreter, Limits, Run, SandboxError
from mendgym.sandbox.protections import Inspector
from mendgym.store.cache import entry
from mendgym.store.snapshots import snapshot_of

# What the unisolated back end lacks. It also shows that these probes can fail.
NEEDS_ISOLATION = {"no network", "host files hidden", "host processes hidden", "process limit", "disk limit"}
NEEDS_ISOLATION |= {f"host {things} out of reach" for things in ("files", "sockets", "processes")}
if "Seccomp:\t2" not in Path("/proc/self/status").read_text():
    NEEDS_ISOLATION.add("system call filter")


class Backend:
    def __init__(self, name, interpreter):
        self.name, self.interpreter, self.sandbox = name, interpreter, SANDBOXES[name](())

    def run(self, script, files=(), **options):
        files = [File("script.py", script), *files]
        return self.sandbox.run(Run(argv=["python", "script.py"], files=files, interpreter=self.interpreter, **options))


@pytest.fixture(scope="module")
def backend(settings):
    backend = Backend(settings.sandbox, Interpreter(image=settings.image))
    with closing(backend.sandbox):
        yield backend


def test_protections(backend, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    lacking = {name for name, holds in Inspector(backend.sandbox, backend.interpreter).results() if not holds}
    assert lacking == (NEEDS_ISOLATION if backend.name == "unisolated" else set())


def test_the_declared_capabilities_are_the_real_ones(backend):
    folder = sysconfig.get_path("stdlib")  # the image has the standard library in the same place
    layer = entry("layers", "changed-this", lambda folder: (folder / "this.py").write_text("changed"))
    read = f"print(open('{folder}/this.py').read(), end='')"
    real = Capabilities(
        runs_in_image=backend.run("import os; print(os.path.exists('/testbed/built.py'))").output == "True\n",
        unpacks_images=backend.name == "bubblewrap",  # which tests/sandbox/test_images.py shows
        covers_paths=backend.run(read, covered=[f"{folder}/this.py"]).output == "",
        overlays_folders=backend.run(read, overlays={folder: layer.name}).output == "changed",
        can_hurry=len({backend.run("import os; print(len(os.getcwd()))", is_hurried=h).output for h in (0, 1)}) == 2,
    )
    assert real == backend.sandbox.capabilities


@pytest.mark.parametrize("cold", [False, True])
def test_streams_and_exit_codes(backend, cold):
    script = "import atexit, os, sys\natexit.register(print, 'bye')\nos.write(3, sys.stdin.buffer.read())\nsys.exit(7)"
    result = backend.run(script, stdin="né", cold=cold)
    assert (result.exit_code, result.output, result.report, result.timed_out) == (7, "bye\n", "né", False)
    failure = backend.run("def f():\n    1 / 0\nf()", cold=cold)
    assert (failure.exit_code, failure.output.count("  File "), failure.output.count("script.py")) == (1, 2, 2)


def test_processes_can_share_a_lock_and_the_interpreters_folder_is_on_the_path(backend):
    python = os.path.realpath(sys.executable)  # the image's own PATH lacks its folder, as with conda
    script = "import multiprocessing, os, shutil, sys\nmultiprocessing.Lock()\nprint(shutil.which(os.path.basename(sys.executable)))"
    run = Run(
        argv=["python", "s.py"], files=[File("s.py", script)], interpreter=backend.interpreter._replace(python=python)
    )
    assert backend.sandbox.run(run).output == f"{python}\n"


def test_the_workspace_is_the_commit_with_the_changes_and_no_history(backend, tmp_path):
    (tmp_path / "link").symlink_to("/tmp")
    base = commit(
        tmp_path, {"d/kept": "caf\udce9", "d/gone": "", "d/edited": "old", ".gitattributes": "d/kept export-ignore"}
    )
    later = snapshot_of(str(tmp_path), commit(tmp_path, {"future": "the fix"}))
    files = [File("d/gone", None), File("d/edited", "new", executable=True), File("link/inside", "")]
    script = (
        "import os\nprint(sorted(os.listdir()), sorted(os.listdir('d')), open('d/kept', 'rb').read(), open('d/edited').read(),"
        f" os.access('d/edited', os.X_OK), os.path.islink('link'), os.path.exists('/mendgym/snapshots/{later}'))\n"
        "open('d/kept', 'a').write('more')"
    )
    expected = "['.gitattributes', 'd', 'link', 'script.py'] ['edited', 'kept'] b'caf\\xe9' new True False False\n"
    assert [backend.run(script, files, snapshot=snapshot_of(str(tmp_path), base)).output for _ in range(2)] == [
        expected
    ] * 2


@pytest.mark.parametrize(
    "script",
    [
        "import os; os.kill(os.getpid(), 11)",
        "import os; os.killpg(0, 9)",
        "import os; os.closerange(0, 100); os._exit(3)",
    ],
)
def test_the_next_run_is_unaffected(backend, script):
    assert backend.run("import json; json.marked = 1\n" + script).exit_code != 0
    assert backend.run("import json; print(hasattr(json, 'marked'))").output == "False\n"


def test_a_run_may_serve_itself_on_loopback(backend):
    script = "import socket\ns = socket.create_server(('127.0.0.1', 0))\nsocket.create_connection(s.getsockname())"
    assert backend.run(script).exit_code == 0


def test_concurrent_runs_do_not_mix(backend):
    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(lambda n: backend.run("print(open('n').read())", [File("n", str(n))]).output, range(6))
        assert list(outputs) == [f"{n}\n" for n in range(6)]


def processes_with(mark):
    def holds(path):
        try:
            return mark.encode() in path.read_bytes()
        except OSError:
            return False

    return [path for path in Path("/proc").glob("[0-9]*/cmdline") if holds(path)]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sleeper(mark):
    return f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', 'import time; time.sleep(60)', {mark!r} + 'x'])"


def test_closing_ends_a_run_in_progress(backend, tmp_path):
    own, errors = Backend(backend.name, backend.interpreter), []

    def run():
        with pytest.raises(SandboxError) as error:
            own.run(sleeper(str(tmp_path)))
        errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    wait_until(lambda: processes_with(f"{tmp_path}x"))
    own.sandbox.close()
    thread.join()
    assert errors
    assert not processes_with(f"{tmp_path}x")


def test_a_killed_client_leaves_nothing_behind(backend, tmp_path):
    client = (
        "from mendgym.sandbox.backends import *; from mendgym.sandbox.model import *\n"
        f"SANDBOXES[{backend.name!r}](()).run(Run(argv=['python', '-c', {sleeper(str(tmp_path))!r}], interpreter={backend.interpreter!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", client]) as process:
        wait_until(lambda: processes_with(f"{tmp_path}x"))
        process.kill()
    wait_until(lambda: not processes_with(f"{tmp_path}x"))


@pytest.mark.usefixtures("bubblewrap")
def test_a_warm_server_imports_once_and_keeps_nothing_of_earlier_runs():
    backend = Backend("bubblewrap", Interpreter(preload=("decimal",)))
    search = """
import re, sys
print('decimal' in sys.modules)
with open('/proc/self/mem', 'rb') as memory:
    for start, end in re.findall(r'(\\w+)-(\\w+) rw', open('/proc/self/maps').read()):
        memory.seek(int(start, 16))
        assert not re.search(rb'(gold){9}', memory.read(int(end, 16) - int(start, 16)))
"""
    with closing(backend.sandbox):
        assert backend.run(search, [File("f", "gold" * 99)]).exit_code == 1
        result = backend.run(search)
        assert (result.exit_code, result.output) == (0, "True\n")
        assert backend.run(search, cold=True, limits=Limits(timeout_s=60)).output == "False\n"


@pytest.mark.usefixtures("bubblewrap")
def test_an_interpreter_in_a_private_folder(tmp_path):
    tmp_path.chmod(0o700)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (tmp_path / "diary").write_text("private")
    backend = Backend("bubblewrap", Interpreter(str(tmp_path / "bin/python")))
    with closing(backend.sandbox):
        assert (
            backend.run(f"import os, sys; print(sys.prefix, os.path.exists('{tmp_path}/diary'))").output
            == f"{tmp_path} False\n"
        )


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_as_an_ordinary_user(sandbox):
    """Root stages a view in which another user can reach the interpreter and this checkout."""
    view = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--perms",
        "1777",
        "--tmpfs",
        "/tmp",
        "--cap-add",
        "ALL",
        "--chdir",
        "/tmp",
    ]
    paths = {Path(sys.base_prefix), Path(sys.prefix), ROOT}
    for closed in sorted({parent for path in paths for parent in path.parents if not parent.stat().st_mode & 1}):
        view += ["--tmpfs", str(closed)]
    for path in sorted(paths):
        view += [
            *(flag for parent in path.parents[-2::-1] for flag in ("--dir", str(parent))),
            "--ro-bind",
            str(path),
            str(path),
        ]
    user = [
        *view,
        "setpriv",
        "--reuid=4321",
        "--regid=4321",
        "--clear-groups",
        "--inh-caps=-all",
        "env",
        "HOME=/tmp/home",
        "MENDGYM_CACHE=",
    ]
    for arguments, expected in (
        (["doctor", "--sandbox", sandbox], "holds"),
        (["score", EXAMPLES / "tasks.jsonl", "--gold", "--run", "--sandbox", sandbox], "resolved"),
    ):
        done = subprocess.run([*user, *command(*arguments)], capture_output=True, text=True)
        assert (done.returncode, expected in done.stdout) == (0, True), done.stdout + done.stderr


def test_doctor_reports_what_does_not_hold():
    assert "DOES NOT HOLD" in mendgym("doctor", "--sandbox", "unisolated", status=1).stdout


def test_an_image_needs_a_back_end_that_runs_in_one():
    assert "landlock takes no --image" in mendgym("doctor", "--image", "x", "--sandbox", "landlock", status=2).stderr


def test_an_engine_that_does_not_answer_is_found_before_any_task_names_an_image(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text("#!/bin/sh\necho the daemon is down >&2; exit 1")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"No test can be run.*the daemon is down"):
        Executor(SandboxSettings(sandbox="docker")).require_working()


def test_without_bubblewrap_nothing_runs_unisolated():
    flags = "--gold", "--run", "--sandbox", "bubblewrap"
    done = mendgym("score", EXAMPLES / "tasks.jsonl", *flags, env={"PATH": "/nonexistent"}, status=1)
    assert "apt-get install bubblewrap" in done.stderr
