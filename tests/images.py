"""Build a container image from this machine's own Python, since tests may not rely on a registry."""

import importlib.util
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from support import commit, diff, git, write_files, write_rows

from mendgym import load_tasks

NAME = "localhost/mendgym-tests"
PROGRAMS = (
    "bash",
    "git",
    "cat",
    "chmod",
    "head",
    "ln",
    "ls",
    "mkdir",
    "mkfifo",
    "mv",
    "rm",
    "sed",
    "seq",
    "sleep",
    "touch",
)
PACKAGES = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")


def fill_root(root):
    """With this Python, pytest, some programs, and a repository as SWE-bench's images have it."""
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))

    def add(source, target=None):
        target = root / (target or source).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            unused = shutil.ignore_patterns("test", "site-packages", "config-3*", "*.opt-?.pyc", "idlelib", "ensurepip")
            shutil.copytree(source, target, ignore=unused)
        else:
            shutil.copy2(source, target)

    add(python)
    add(library)
    programs = [Path(shutil.which(name)) for name in PROGRAMS]
    for program in programs:
        add(program, Path("/usr/local/bin", program.name))
    loaded = [python, *programs, *library.glob("lib-dynload/*.so")]
    linked = subprocess.run(["ldd", *loaded], capture_output=True, text=True).stdout
    for path in set(re.findall(r"(/\S+) \(0x", linked)):
        add(Path(path))
    for name in PACKAGES:
        origin = Path(importlib.util.find_spec(name).origin)
        source = origin.parent if origin.name == "__init__.py" else origin
        add(source, library / source.name)
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    if not (root / "usr/local/bin/python3").exists():
        (root / "usr/local/bin/python3").symlink_to(python)
    (root / "bin").mkdir(exist_ok=True)
    (root / "bin/sh").symlink_to("/usr/local/bin/bash")
    # As in SWE-bench's images: the repository with its history, and something built that git does not track.
    for path, text in {
        "testbed/.git/future": "the fix",
        "testbed/calc.py": "def add(a, b):\n    return a - b\n",
        "testbed/built.py": "",
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def build_image(folder):
    fill_root(root := folder / "context" / "root")
    (root.parent / "Containerfile").write_text("FROM scratch\nCOPY root/ /\nENV PATH=/usr/local/bin\n")
    done = subprocess.run(
        ["podman", "build", "--pull=never", "-q", "-t", NAME, root.parent], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return NAME


def smith_task(folder, working, broken, tests, fail_to_pass, base_image):
    """As SWE-smith publishes it: an image with the working code and its tests, and a branch that has the bug."""
    name, mirror, image = "acme__calc.0123abcd.func_basic__x1", folder / "mirror", f"{base_image}-smith"
    commit(mirror, working | tests)
    git(mirror, "checkout", "-qb", name)
    commit(mirror, broken)
    git(mirror, "rm", "-q", *tests)
    commit(mirror, {})
    write_files(folder / "image/testbed", working | tests)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "image/testbed"], check=True)
    (folder / "image/Containerfile").write_text(f"FROM {base_image}\nCOPY testbed/ /testbed/\n")
    subprocess.run(["podman", "build", "--pull=never", "-q", "-t", image, folder / "image"], check=True)
    row = {"instance_id": name, "patch": diff(working, broken), "FAIL_TO_PASS": fail_to_pass, "image_name": image}
    (task,) = load_tasks(write_rows(folder / "smith.jsonl", [row]), clones=mirror)
    return replace(task, runtime=replace(task.runtime, python=""))  # this image has no conda
