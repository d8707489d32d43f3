"""Helpers that several test files share."""

import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mendgym import Task

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
EXAMPLES = ROOT / "examples"


def needs(condition, reason):
    """Skip on a contributor's machine; in CI, a missing tool is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def diff(before, after, context=3):
    """A unified diff between two mappings of files, made without mendgym."""
    out = []
    for path in sorted({*before, *after}):
        old, new = (side.get(path, "").splitlines(keepends=True) for side in (before, after))
        names = "a/" + path if path in before else "/dev/null", "b/" + path if path in after else "/dev/null"
        out += difflib.unified_diff(old, new, *names, n=context)
    return "".join(out)


def task_for(before, after, **fields):
    return Task(**{"id": "t", "statement": "It is broken.", "gold": diff(before, after), "files": before} | fields)


def write_files(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode("utf-8", "surrogateescape"))


def read_files(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and ".git" not in p.relative_to(folder).parts)
    return {p.relative_to(folder).as_posix(): p.read_bytes().decode("utf-8", "surrogateescape") for p in paths}


def git(folder, *arguments, stdin="", env=None):
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "init.defaultBranch=main"]
    done = subprocess.run(
        ["git", *identity, *arguments],
        cwd=folder,
        input=stdin.encode("utf-8", "surrogateescape"),
        capture_output=True,
        env=os.environ | isolated | (env or {}),
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode("utf-8", "surrogateescape")


def commit(folder, files, message="Change", env=None):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "-q")
    write_files(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message, env=env)
    return git(folder, "rev-parse", "HEAD").strip()


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def examples_of(page, language):
    """The fenced blocks of a page of the docs."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())


def user_docs():
    """The text of the pages that say how to use mendgym."""
    others = ("architecture.md", "measurements.md", "results.md")
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    return "\n".join(page.read_text() for page in pages if page.name not in others)


def shell(script, folder, env=None):
    """Run commands from the docs in a folder that has the examples, with this environment's programs."""
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(EXAMPLES)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-eu", "-c", script],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path} | (env or {}),
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def command(*arguments):
    return [sys.executable, "-m", "mendgym", *map(str, arguments)]


def on_a_small_disk(folder, size, *arguments, cache):
    """Run mendgym until it fills `folder`, of `size` such as "8k". Returns a copy of what it left there."""
    needs(shutil.which("unshare"), "unshare is not installed")
    folder.mkdir()
    fill = f'mount -t tmpfs -o size={size} none "$0" || exit 99; "$@"; status=$?; cp -r "$0/." "$0.kept"; exit $status'
    env = {"MENDGYM_CACHE": str(cache), "PATH": "/usr/bin:/bin", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", fill, folder, *command(*arguments)], capture_output=True, text=True, env=env
    )
    assert (done.returncode, "No space left on device" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    ), done.stderr
    return folder.with_name(f"{folder.name}.kept")


def mendgym(*arguments, status=0, env=None, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, env=os.environ | (env or {}), **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wait_until(holds, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not holds():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


def bash(command):
    """An agent's reply in the text protocol."""
    return f"```bash\n{command}\n```"


def tool_call(name, **arguments):
    return {"id": f"call-{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
