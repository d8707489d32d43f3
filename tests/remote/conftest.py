import subprocess
import sys
from dataclasses import replace

import pytest
from support import commit, diff, git

from mendgym import Runtime, Task

BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TEST = "import calc, helper\nfrom inner import ONE\ndef test_add():\n    assert calc.add(helper.FORTY, ONE) == 41\n"


@pytest.fixture(scope="session")
def private(tmp_path_factory):
    """A folder that no worker can see."""
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="session")
def task(private, bubblewrap):
    """It needs a clone with a submodule, and a package that only its own virtual environment has."""
    clone, venv = private / "calc", private / "venv"
    commit(private / "inner", {"__init__.py": "ONE = 1\n"})
    commit(clone, {"calc.py": "older\n"})
    git(clone, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../inner", "inner")
    base = commit(clone, {"calc.py": BUG})
    commit(clone, {"calc.py": f"{FIX}# the future\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "helper.py").write_text("FORTY = 40\n")
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py"):
        subprocess.run(["cp", "-r", pytest.__path__[0].removesuffix("pytest") + name, packages], check=True)
    return Task(
        id="calc",
        statement="add subtracts.",
        repo="acme/calc",
        gold=diff({"calc.py": BUG}, {"calc.py": FIX}),
        clone=str(clone),
        base_commit=base,
        test_patch=diff({}, {"test_calc.py": TEST}),
        fail_to_pass=("test_calc.py::test_add",),
        runtime=Runtime(python=str(venv / "bin/python")),
    )


@pytest.fixture(scope="session")
def mounting(task, private):
    """The same, with a test that also reads a folder of this machine."""
    (private / "data").mkdir()
    (private / "data/forty").write_text("40")
    test = TEST.replace("helper.FORTY", f"int(open('{private}/data/forty').read())")
    runtime = replace(task.runtime, mounts=(str(private / "data"),))
    return replace(task, id="mounting", test_patch=diff({}, {"test_calc.py": test}), runtime=runtime)
