import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex

import pytest
from elsewhere import NODE
from support import EXAMPLES, ROOT, mendgym, needs, read_rows


@pytest.fixture(scope="session")
def scored(tmp_path_factory, bubblewrap):
    """Each example reply with what `mendgym score` gives it, without and with --run."""
    replies, found = read_rows(EXAMPLES / "replies.jsonl"), {}
    for run in (False, True):
        path = tmp_path_factory.mktemp("scored") / "scores.jsonl"
        mendgym("score", EXAMPLES / "tasks.jsonl", EXAMPLES / "replies.jsonl", "-o", path, *["--run"] * run)
        found[run] = [
            row | {"completion": reply["completion"]} for reply, row in zip(replies, read_rows(path), strict=True)
        ]
    return found


@pytest.fixture(scope="session")
def apart():
    """The interpreter of a framework that has an environment of its own."""

    def python(name):
        path = ROOT / ".venv/apart" / name / "bin/python"
        needs(path.exists(), f"scripts/install-frameworks.sh has not installed {name}")
        return path

    return python


@pytest.fixture
def small_harness(tmp_path, bubblewrap):
    """The TOML file of a harness that is apart/small_agent.py."""
    program = (Path(__file__).parent / "apart/small_agent.py").read_text()
    path = tmp_path / "small.toml"
    path.write_text(f'command = "python ~/agent.py"\n[files]\n"agent.py" = {json.dumps(program)}\n')
    return str(path)


@pytest.fixture
def ray_node():
    """Starts a cluster with a given interpreter, and gives the variables with which to join it.

    Ray reports no usage and looks up no cloud, given these variables and that file.
    """
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:  # short, for Ray's sockets

        def start(python, env):
            Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
            env = env | {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
            env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token_hex(32)}
            words = [python, "-c", NODE.replace("num_cpus=1", "num_cpus=4"), ""]
            node = subprocess.Popen(words, text=True, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(node)
            address = node.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            return env | {"RAY_ADDRESS": address}

        yield start
