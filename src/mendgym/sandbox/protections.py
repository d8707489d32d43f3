"""Find out by trying which protections a sandbox gives. Each probe's load is bounded by its own code."""

import os
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from mendgym.sandbox.client import Sandbox
from mendgym.sandbox.model import File, Interpreter, Limits, Run, RunResult, SandboxError
from mendgym.store.cache import cache_folder

_LIMITS = Limits(timeout_s=20, memory_mb=200, processes=20, disk_mb=16, output_bytes=2_000)
_SERVES_ITSELF = """
import socket
listener = socket.socket()
listener.bind(("127.0.0.1", 0))
listener.listen(1)
socket.create_connection(listener.getsockname())
"""
_IS_FILTERED = "assert 'Seccomp:\\t2' in open('/proc/self/status').read()"


class Inspector:
    def __init__(self, sandbox: Sandbox, interpreter: Interpreter) -> None:
        self._sandbox = sandbox
        self._interpreter = interpreter

    def results(self) -> Iterator[tuple[str, bool]]:
        """Each protection, and whether it holds. Raises `SandboxError` if nothing can run."""
        if (hello := self._run("print(6 * 7)")).output != "42\n":
            raise SandboxError(f"Python does not work in the sandbox: {hello.output}")
        probes: dict[str, Callable[[], bool]] = {
            "fresh workspace": self._fresh_workspace,
            "clean environment": self._clean_environment,
            "no network": self._no_network,
            "own loopback": lambda: self._run(_SERVES_ITSELF).exit_code == 0,
            "host sockets out of reach": self._host_sockets_out_of_reach,
            "host files hidden": self._host_files_hidden,
            "host files out of reach": self._host_files_out_of_reach,
            "host processes hidden": self._host_processes_hidden,
            "host processes out of reach": self._host_processes_out_of_reach,
            "system call filter": lambda: self._run(_IS_FILTERED).exit_code == 0,
            "time limit": lambda: self._run("import time; time.sleep(5)", timeout_s=0.3).timed_out,
            "memory limit": lambda: self._fails("bytearray(400 << 20)"),
            "process limit": lambda: self._fails(
                "import os, time\nfor _ in range(40): os.fork() or os._exit(time.sleep(5) or 0)"
            ),
            "disk limit": lambda: self._fails("for n in range(8): open(str(n), 'wb').write(bytes(4 << 20))"),
            "output limit": lambda: len(self._run("print('x' * 1000000)").output) < 2 * _LIMITS.output_bytes,
            "nothing outlives a run": self._nothing_outlives,
        }
        for name, probe in probes.items():
            yield name, probe()

    def _run(self, script: str, *arguments: str, timeout_s: float = _LIMITS.timeout_s) -> RunResult:
        limits = replace(_LIMITS, timeout_s=timeout_s)
        argv, files = ["python", "probe.py", *arguments], [File("probe.py", script)]
        return self._sandbox.run(Run(argv=argv, files=files, interpreter=self._interpreter, limits=limits))

    def _fails(self, script: str) -> bool:
        """Whether a script starts, and is then stopped before its end."""
        output = self._run(f"print('start', flush=True)\n{script}\nprint('end')").output
        return output.startswith("start") and not output.endswith("end\n")

    def _fresh_workspace(self) -> bool:
        script = "import os, tempfile\nfor d in '.', tempfile.gettempdir(): os.mkdir(d + '/mark')"
        return [self._run(script).exit_code for _ in range(2)] == [0, 0]

    def _clean_environment(self) -> bool:
        result = self._run("import os; print(*os.environ, sep='\\n')")
        ours = {"PATH", "HOME", "USER", "LANG", "TZ", "PWD", "TMPDIR", "TERM", "HOSTNAME"}
        inherited = {name for name in result.output.split() if name in os.environ} - ours
        return result.exit_code == 0 and all(
            name.startswith(("PYTHON", "OMP_", "OPENBLAS_NUM", "MKL_", "MALLOC_")) for name in inherited
        )

    def _no_network(self) -> bool:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return self._fails(f"import socket; socket.create_connection({listener.getsockname()}, 2)")

    def _host_files_hidden(self) -> bool:
        with (
            tempfile.TemporaryDirectory(dir=cache_folder("staging")) as private,
            tempfile.TemporaryDirectory() as public,
        ):
            os.chmod(public, 0o755)
            return all(self._fails(f"import os; os.stat({folder!r})") for folder in (private, public))

    def _host_files_out_of_reach(self) -> bool:
        """Through a link, which the kernel follows even where the sandbox only hides a path."""
        with tempfile.NamedTemporaryFile() as file:
            actions = "open('link')", "open('link', 'r+')", "os.chmod('link', 0o640)", "os.utime('link')"
            return all(self._fails(f"{_link_to(file.name)}\n{action}") for action in actions)

    def _host_sockets_out_of_reach(self) -> bool:
        def is_refused(address: str, script: str = "") -> bool:
            return self._fails(f"{script}\nimport socket; socket.socket(socket.AF_UNIX).connect({address!r})")

        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := f"{folder}/s")
            listener.listen()
            return is_refused(path) and is_refused("link", _link_to(path))

    def _host_processes_out_of_reach(self) -> bool:
        """Signal 0 does nothing. In a PID namespace, a process of the run could have a low id too."""
        return os.getpid() < _LIMITS.processes or self._fails(f"import os; os.kill({os.getpid()}, 0)")

    def _host_processes_hidden(self) -> bool:
        count = "len([name for name in os.listdir('/proc') if name.isdigit()])"
        return self._run(f"import os; assert {count} < 6").exit_code == 0

    def _nothing_outlives(self) -> bool:
        mark = f"mendgym-probe-{secrets.token_hex(8)}"
        daemon = f"[sys.executable, '-c', 'import time; time.sleep(5)', {mark!r}]"
        started = self._run(f"import subprocess, sys; subprocess.Popen({daemon}, start_new_session=True)")
        time.sleep(0.05)
        return started.exit_code == 0 and not any(mark.encode() in line for line in _command_lines())


def _link_to(path: str) -> str:
    return f"import os; os.symlink({'../' * 30 + path!r}, 'link')"


def _command_lines() -> Iterator[bytes]:
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes()
        except OSError:
            continue
