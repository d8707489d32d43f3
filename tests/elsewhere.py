"""Stand in for another machine, and compare its verdicts with this one's."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
from support import diff

BUG = "def add(a, b):\n    return a - b\n"
# `ray start` would listen beyond loopback. This prints the cluster's address, and ends when its input does.
NODE = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
parameters = RayParams(
    gcs_address=sys.argv[1] or None, node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, resources={"TPU": 0},
    object_store_memory=100 << 20, include_dashboard=False, min_worker_port=0, max_worker_port=0, node_manager_port=0,
    dashboard_agent_listen_port=0,
)
node = Node(parameters, head=not sys.argv[1])
print(node.gcs_address, flush=True)
sys.stdin.read()
"""


def another_machine(cache, *hidden, network=True):
    """The start of a command that has a cache of its own, and finds the `hidden` folders empty."""
    words = ["bwrap", "--dev-bind", "/", "/", *([] if network else ["--unshare-net"])]
    words += ["--cap-add", "ALL"] if os.geteuid() == 0 else []
    words += [word for folder in hidden for word in ("--tmpfs", str(folder))]
    return [*words, "--setenv", "MENDGYM_CACHE", str(cache), "--"]


@contextmanager
def ray_cluster(*hidden):
    """Two nodes with a CPU each. Ray reports no usage and looks up no cloud, given these variables and that file."""
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:  # short, for Ray's sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        caches, nodes, address = [Path(tempfile.mkdtemp(dir=home)) for _ in range(2)], [], ""
        for cache, others in zip(caches, caches[::-1], strict=True):
            words = [*another_machine(cache, others, *hidden), sys.executable, "-c", NODE, address]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            nodes.append(stack.enter_context(subprocess.Popen(words, text=True, env=os.environ | env, **pipes)))
            stack.callback(_kill, nodes[-1])
            address = nodes[-1].stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
        yield SimpleNamespace(
            address=address, env=env | {"RAY_ADDRESS": address}, caches=caches, kill_second=lambda: _kill(nodes[1])
        )


def _kill(node):
    """With all that it has started, as when its machine fails."""
    if node.poll() is None:
        for process in (*psutil.Process(node.pid).children(recursive=True), node):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()


def adding(expression):
    return diff({"calc.py": BUG}, {"calc.py": BUG.replace("a - b", expression)})


def steady(verdict):
    """Without what the tests printed, which has times and addresses in it."""
    return replace(verdict, output="", results=tuple(result._replace(message="") for result in verdict.results))


def episode(grader, task, number):
    """An even number repairs it."""
    with grader.workspace(task) as workspace:
        workspace.run(f"sed -i 's/a - b/a + b + {number % 2}  # {number}/' calc.py")
        return steady(workspace.grade())
