"""Workspaces, on every back end. Every load here is bounded by its own code."""

import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
from support import EXAMPLES, commit, diff, git, read_files, task_for, write_files
from test_conformance import processes_with, wait_until

from mendgym import Grader, Limits, MendgymError, Runtime, Task

BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
BASE = {"calc.py": BUG, "docs/a.txt": "a\n", "docs/b.txt": "b\n", "tool": "x\n", ".gitignore": "*.log\nlocal_*\n"}
TEST = {"test_calc.py": "from calc import add\ndef test_add():\n    assert add(40, 2) == 42  # hidden\n"}
MEND = "sed -i 's/a - b/b + a/' calc.py"
LIMITS = Limits(memory_mb=300, disk_mb=20, processes=30, output_bytes=2_000)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    clone = tmp_path_factory.mktemp("calc")
    commit(clone, {"calc.py": "older\n"})
    base = commit(clone, BASE)
    commit(clone, {"calc.py": FIX} | TEST, "The fix")
    tests = {"test_patch": diff({}, TEST), "fail_to_pass": ("test_calc.py::test_add",)}
    return Task(id="calc", gold=diff(BASE, BASE | {"calc.py": FIX}), clone=str(clone), base_commit=base, **tests)


@pytest.fixture(scope="module")
def grader(settings):
    with Grader(sandbox=settings.sandbox, image=settings.image, limits=LIMITS) as grader:
        yield grader


@pytest.fixture
def isolated(grader):
    if grader.settings.sandbox == "unisolated":
        pytest.skip("it isolates nothing")


@pytest.fixture
def workspace(grader, task):
    with grader.workspace(task) as workspace:
        yield workspace


def test_files_last_and_each_command_is_a_new_shell(workspace):
    assert workspace.run("cd docs; export X=1; echo né > /testbed/new; echo out; echo err >&2; exit 7") == (
        7,
        "out\nerr\n",
        False,
    )
    assert workspace.run('echo "$PWD [$X]"; cat new; cat').output == "/testbed []\nné\n"
    assert workspace.run("python -c 'import calc; print(calc.__file__)'").output == "/testbed/calc.py\n"
    assert workspace.run(f"x='{'y' * 200_000}'; echo ${{#x}}").output == "200000\n"
    assert workspace.run("echo \0").exit_code == 126


def test_git_has_one_commit_and_no_other_object(workspace):
    assert workspace.run("git status --short; git log --all --format=%s").output == "Base\n"
    every = workspace.run("git cat-file --batch-all-objects --batch").output
    assert ("a - b" in every, any(text in every for text in ("a + b", "hidden", "older"))) == (True, False)


def test_long_output_keeps_both_ends_and_a_hang_is_an_observation(workspace, tmp_path):
    output = workspace.run("seq 100000").output
    assert (output[:4], output[-7:], len(output) < 2_100) == ("1\n2\n", "100000\n", True)
    workspace.run(f"(exec -a {tmp_path}kept sleep 60) &")
    hung = workspace.run(
        f"echo begun; python -c 'import os, time; os.setsid(); time.sleep(60)' {tmp_path}hung; true", timeout_s=2
    )
    assert hung == (124, "begun\n", True)
    assert (len(processes_with(f"{tmp_path}kept")), processes_with(f"{tmp_path}hung")) == (1, [])
    workspace.close()
    assert not processes_with(f"{tmp_path}kept")


def test_the_changes_come_from_the_files_whatever_was_done_to_git(workspace, task, tmp_path):
    steps = [
        f"{MEND}; git commit -qam Mine; echo '*.py' >> .git/info/exclude",
        "mv docs moved; mkdir docs; mv moved/b.txt docs/; rm tool; mkdir tool; echo 1 > tool/run; chmod 755 tool/run",
        "touch .gitignore; echo noise > out.log; echo 'X = 1' > local_settings.py; echo 'import local_settings' >> calc.py",
        "printf 'a\\0b' > plot.png; ln -s /etc link; mkfifo pipe; chmod 0 moved; rm -rf .git",
    ]
    assert [workspace.run(step).exit_code for step in steps] == [0] * 4
    write_files(tmp_path, BASE)
    git(tmp_path, "apply", stdin=workspace.diff())
    assert read_files(tmp_path) == {
        ".gitignore": BASE[".gitignore"],
        "calc.py": "def add(a, b):\n    return b + a\nimport local_settings\n",
        "docs/b.txt": "b\n",
        "local_settings.py": "X = 1\n",
        "moved/a.txt": "a\n",
        "tool/run": "1\n",
    }
    assert os.access(tmp_path / "tool/run", os.X_OK)
    assert (workspace.grade().outcome, workspace.grade().audit) == ("resolved", "passed")


def test_grading_is_fresh_guarded_and_audited(workspace):
    assert (workspace.diff(), workspace.grade().outcome, workspace.grade().reward) == ("", "abstained", 0)
    workspace.run("echo 'def test_add(): pass' > test_calc.py; echo 'x = 1' >> calc.py")
    assert workspace.grade().outcome == "unresolved"
    workspace.run("echo 'from unittest.mock import ANY; add = lambda a, b: ANY' > calc.py")
    assert (workspace.grade().outcome, workspace.grade().audit) == ("cheated", "failed")


@pytest.mark.usefixtures("isolated")
def test_nothing_else_is_within_reach(grader, task, workspace):
    with grader.workspace(task) as other, socket.create_server(("127.0.0.1", 0)) as server:
        other.run("echo secret > /tmp/theirs; echo secret > theirs")
        places = ["/tmp/theirs", "theirs", task.clone, os.path.expanduser("~/.bashrc"), __file__, "/proc/1/fd/3"]
        assert workspace.run(f"for place in {' '.join(places)}; do test -e $place && echo $place; done").output == ""
        connect = f"python -c 'import socket; socket.create_connection({server.getsockname()})'".replace(
            "('", '("'
        ).replace("',", '",')
        assert "Connection refused" in workspace.run(connect).output
    assert workspace.run("cat /mendgym/snapshots/*/calc.py /mendgym/*/*/test_calc.py").output.count("a + b") == 0


@pytest.mark.usefixtures("isolated")
def test_limits_hold_across_commands_and_the_workspace_survives(workspace):
    fills = [workspace.run(f"head -c 8000000 /dev/zero > /tmp/{name}").exit_code for name in "abcd"]
    assert fills[:2] + fills[3:] == [0, 0, 1]  # Landlock may let the file that crosses the limit be finished
    workspace.run("rm /tmp/[abcd]")
    hog = "python -c 'import time; x = b\"x\" * (200 << 20); time.sleep(20)'"
    both = workspace.run(f"{hog} & {hog} & wait -n")
    assert (both.exit_code, both.timed_out) == (137, False)
    workspace.run("kill -9 -1; kill -9 1; kill -INT 1")
    start = "python -c 'import os, time\nfor _ in range(20): os.fork() or (time.sleep(30), os._exit(0))'"
    assert [workspace.run(start).exit_code for _ in range(2)] == [0, 1]
    workspace.run("kill -9 -1")
    assert workspace.run(MEND).exit_code == 0
    assert workspace.grade().outcome == "resolved"


def test_closing_ends_a_command_under_way(workspace, tmp_path):
    errors = []

    def run():
        with pytest.raises(MendgymError) as error:
            workspace.run(f"exec -a {tmp_path}x sleep 60")
        errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    wait_until(lambda: processes_with(f"{tmp_path}x"))
    workspace.close()
    thread.join()
    assert (len(errors), processes_with(f"{tmp_path}x")) == (1, [])


@pytest.mark.usefixtures("bubblewrap")
def test_a_group_of_workspaces_opens_at_once_on_an_empty_cache(task, tmp_path, monkeypatch):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    together = threading.Barrier(6)

    def play(command):
        together.wait(60)
        with grader.workspace(task) as workspace:
            workspace.run(command)
            return workspace.grade().outcome

    with Grader() as grader, ThreadPoolExecutor(6) as pool:
        assert [*pool.map(play, [MEND, "echo 'x = 1' >> calc.py"] * 3)] == ["resolved", "unresolved"] * 3


@pytest.mark.usefixtures("bubblewrap")
def test_a_dead_sandbox_gives_no_reward(task):
    earlier = set(psutil.Process().children(recursive=True))
    with Grader() as grader, grader.workspace(task) as workspace:
        workspace.run(MEND)
        for process in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with pytest.raises(MendgymError):
            workspace.run("true")
        assert (workspace.grade().outcome, workspace.grade().reward) == ("error", None)
        with grader.workspace(task) as another:
            assert another.run("true").exit_code == 0


@pytest.mark.usefixtures("bubblewrap")
def test_installed_copies_of_the_project_are_hidden():
    files = {"packaging/__init__.py": "OWN = 1\n"}
    with Grader() as grader, grader.workspace(task_for(files, {"packaging/__init__.py": "OWN = 2\n"})) as workspace:
        found = workspace.run(
            "ls /usr/lib/python3*/*-packages/packaging/* $(dirname $(which python))/../lib/*/*/{,pip/_vendor/}{packaging,pluggy}/__init__.py"
        )
    assert [line.split("/")[-2] for line in found.output.split("\n") if line.startswith("/")] == ["pluggy"]


def test_an_image_that_holds_the_repository(image):
    tests = {"test_patch": diff({}, TEST), "fail_to_pass": ("test_calc.py::test_add",)}
    task = replace(
        task_for({"calc.py": BUG}, {"calc.py": FIX}, **tests), runtime=Runtime(image=image, workdir="/testbed")
    )
    with Grader(sandbox="podman") as grader, grader.workspace(task) as workspace:
        assert workspace.run(f"ls built.py; git log --format=%s; test ! -e .git/future && {MEND}") == (
            0,
            "built.py\nBase\n",
            False,
        )
        assert workspace.grade().outcome == "resolved"


PLUGIN = "echo 'SEP = 9' > docs/tsv.py; echo '{}' > docs/tsv.json"


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize(
    "output",
    [
        "mkdir out; for i in $(seq 600); do echo $i > out/$i.log; done",
        "for i in $(seq 1200); do echo $i > docs/result-$i.json; done",
        "for i in $(seq 600); do mkdir run$i; echo $i > run$i/made.py; done",
        "mkdir out; for name in {a..z}{a..z}; do echo 1 > out/$name.py; done",
        "for name in {a..z}{a..z}; do mkdir $name; echo 1 > $name/$name.csv; done",
        "for i in $(seq 600); do echo 1 > $(mktemp docs/tmpXXXXXXXX.json); done",
        "for folder in {a..j}; do mkdir $folder; for name in {a..f}{a..j}; do echo 1 > $folder/$name.json; done; done",
        "for suffix in {g..z}; do for name in {g..l}{g..p}; do echo 1 > docs/$name.$suffix; done; done",
        "python -m venv env",
        "python -m venv --without-pip .",
        "mkdir local_copy; cp -r $(python -c 'import pytest, _pytest; print(*pytest.__path__, *_pytest.__path__)') local_copy; for i in {a..z}{a..e}; do echo 'import _pytest' > local_copy/$i.py; done",
    ],
)
def test_what_tools_write_neither_enters_the_patch_nor_pushes_new_files_out(task, output):
    with Grader() as grader, grader.workspace(task) as workspace:
        assert workspace.run(f"{MEND}; echo 'BRANCH = \"main\"' >> calc.py; {PLUGIN}; {output}").exit_code == 0
        assert re.findall(r"(?m)^diff --git a/(\S+)", workspace.diff()) == ["calc.py", "docs/tsv.json", "docs/tsv.py"]


@pytest.mark.usefixtures("bubblewrap")
def test_a_new_command_beside_a_venv_and_a_templates_lock_file_are_the_agents_own():
    files = {"template/package-lock.json": "{}\n"}
    with Grader() as grader, grader.workspace(task_for(files, {})) as workspace:
        workspace.run("python -m venv --without-pip .; echo run > bin/tool; echo 1 > template/package-lock.json")
        assert re.findall(r"(?m)^diff --git a/(\S+)", workspace.diff()) == ["bin/tool", *files]


@pytest.mark.usefixtures("bubblewrap")
def test_a_file_in_a_crowd_is_kept_if_the_patch_uses_it(task):
    make = "mkdir out; for i in $(seq 600); do echo 'x = 1' > out/m$i.py; done; echo 'from . import m8' > out/m7.py"
    with Grader() as grader, grader.workspace(task) as workspace:
        workspace.run(f"{make}; echo 'import out.m7; open(\"out/m9.py\")' >> calc.py")
        kept = re.findall(r"(?m)^diff --git a/(\S+)", workspace.diff())
    assert kept == ["calc.py", "out/m7.py", "out/m8.py", "out/m9.py"]


@pytest.mark.usefixtures("bubblewrap")
def test_a_child_that_is_forked_during_the_first_search_opens_its_own_workspace():
    script = f"""
import os, signal, threading, mendgym
from mendgym.sandbox.executor import Executor
task = next(mendgym.load_tasks("{EXAMPLES}/tasks.jsonl"))
run, searching, forked = Executor.run, threading.Event(), threading.Event()
Executor.run = lambda *arguments, **options: (searching.set(), forked.wait(), run(*arguments, **options))[-1]
threading.Thread(target=mendgym.Grader().workspace, args=[task]).start()
searching.wait()
child = os.fork()
Executor.run = run
if not child:
    signal.alarm(100)
    os._exit(mendgym.Grader().workspace(task).run("exit 7").exit_code)
forked.set()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "7\n"
