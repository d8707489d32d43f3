"""What the solver may see. A `Problem` has no field for a gold patch or hidden tests, so neither can leak."""

import hashlib
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mendgym.errors import DataError
from mendgym.grade.bench import Plan, base_files
from mendgym.grade.intent import SCRIPT
from mendgym.grade.runners import TEST_MODULE, complete_runtime
from mendgym.sandbox.model import File
from mendgym.sandbox.snapshots import cache_folder
from mendgym.task import Runtime, Task
from mendgym.trees.commit import CommitTree
from mendgym.trees.folder import read_saved_text
from mendgym.trees.git import decode, git

_NEVER_COPIED = (".venv/", "venv/", ".tox/", "node_modules/", "__pycache__/", ".env")
_MAX_NEIGHBOURS = 200


@dataclass(frozen=True, kw_only=True)
class Problem:
    id: str
    statement: str
    plan: Plan
    """The base tree, and how to run tests on it."""
    pinned: tuple[str, ...] = ()
    """Files that are always shown."""
    suite: Runtime | None = None
    """The user's own tests, if their runner reports each one."""
    command: tuple[str, ...] = ()
    """Otherwise a command that must come to exit with 0."""
    script: str = ""
    """The script that crashes, if that is the problem."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii((self.statement, self.plan.commit, self.plan.base)).encode()).hexdigest()[:16]

    @property
    def tree(self) -> Mapping[str, str]:
        files = {file.path: file.text or "" for file in self.plan.base}
        return CommitTree(self.plan.clone, self.plan.commit, files) if self.plan.clone else files


def from_task(task: Task) -> Problem:
    visible = Task(
        id=task.id, gold="", files=task.files, repo=task.repo, base_commit=task.base_commit, clone=task.clone
    )
    # Targets would name the hidden tests, and references are solutions.
    runtime = complete_runtime(replace(visible, runtime=replace(task.runtime, targets=(), references=())), ())
    if not (task.files or task.clone):
        raise DataError(f"task {task.id}: it has no files to work on. Pass --clones.")
    plan = Plan(runtime, task.clone, task.base_commit, base_files(task))
    script = SCRIPT if runtime.runner == "training" else ""
    return Problem(id=task.id, statement=task.statement, plan=plan, pinned=tuple(task.files), script=script)


def from_folder(folder: Path, statement: str, output: Path) -> Problem:
    """The folder as it is now, uncommitted work included. It is only read: the commit is made in the cache."""
    folder = folder.resolve()
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder.")
    store = cache_folder("checkouts") / hashlib.sha256(os.fsencode(folder)).hexdigest()[:20]
    git(store.parent, "init", "--quiet", "--bare", str(store))
    (store / "info").mkdir(exist_ok=True)
    (store / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    own_output = [f"/{output.resolve().relative_to(folder)}/"] if output.resolve().is_relative_to(folder) else []
    (store / "info/exclude").write_text("\n".join([*_NEVER_COPIED, *own_output]) + "\n")
    index = store / f"index-{os.getpid()}"
    env = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
    try:
        listed = git(folder, "ls-files", "-z", "--others", "--exclude-standard", env=env)
        with suppress(DataError):  # if it is a checkout: its tracked files count even where they are ignored
            listed += git(folder, "ls-files", "-z")
        names = {
            name
            for name in listed.split(b"\0")
            if (folder / decode(name)).is_file() or (folder / decode(name)).is_symlink()
        }
        git(folder, "update-index", "--add", "-z", "--stdin", stdin=b"".join(name + b"\0" for name in names), env=env)
        tree = decode(git(folder, "write-tree", env=env)).strip()
    finally:
        index.unlink(missing_ok=True)
    runtime = complete_runtime(Task(id="", gold="", clone=str(store), base_commit=tree), ())
    own_python = folder / ".venv/bin/python"
    runtime = replace(runtime, python=str(own_python) if own_python.exists() else "")
    return Problem(id=folder.name, statement=statement, plan=Plan(runtime, str(store), tree, ()))


def from_script(script: Path) -> Problem:
    """The script and the Python files beside it. Its folder may be a home folder, so nothing else is taken."""
    paths = dict.fromkeys(
        [script, *sorted(path for path in script.parent.glob("*.py") if path.is_file())[:_MAX_NEIGHBOURS]]
    )
    plan = Plan(Runtime(runner="pytest"), "", "", tuple(File(path.name, read_saved_text(path)) for path in paths))
    return with_script(Problem(id=script.stem, statement="", plan=plan), script.name)


def with_script(problem: Problem, path: str) -> Problem:
    return replace(with_files(problem, [path]), script=path, command=("python", f"./{path}"))


def with_files(problem: Problem, paths: Sequence[str]) -> Problem:
    paths = [os.path.normpath(path) for path in paths]
    if absent := [path for path in paths if path not in problem.tree]:
        raise DataError(f"{absent[0]} is not a file of {problem.id}. Give it relative to the repository's root.")
    return replace(problem, pinned=tuple(dict.fromkeys([*paths, *problem.pinned])))


def with_test_command(problem: Problem, command: str, folder: Path) -> Problem:
    """pytest, unittest, Django and JUnit commands are read test by test. Of any other, the exit code counts."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise DataError(f"--test-command: {error}.") from error
    runtime = problem.plan.runtime
    program = Path(words[0]).name if words else ""
    if program.startswith(("python", "pytest")) and "/" in words[0]:
        beside = Path(words[0]).with_name("python") if program == "pytest" else Path(words[0])
        runtime = replace(runtime, python=str(folder.absolute() / beside))
    if program.startswith("python"):
        words = words[2:] if words[1:2] == ["-m"] else words[1:]
    elif words:
        words[0] = program
    # A checking script is no place for the fix, unless the user has named it as the one to repair.
    named = [
        path
        for path in map(os.path.normpath, shlex.split(command))
        if path in problem.tree and path not in problem.pinned
    ]
    runtime = replace(runtime, protected=(*runtime.protected, *(p for p in named if not TEST_MODULE.fullmatch(p))))
    problem = replace(problem, plan=replace(problem.plan, runtime=runtime))
    if "{report}" in command:
        return replace(problem, suite=replace(runtime, runner="junit", command=tuple(shlex.split(command))))
    if not {"&&", "||", ";", "|"} & {*words}:
        if words[:1] == ["pytest"]:
            return replace(problem, suite=replace(runtime, runner="pytest", command=tuple(words[1:])))
        if words[:1] == ["unittest"]:
            plain = replace(runtime, runner="unittest", command=())
            return replace(
                problem, plan=replace(problem.plan, runtime=plain), suite=replace(plain, targets=tuple(words[1:]))
            )
        if words and program.startswith("python") and words[0].endswith(("manage.py", "runtests.py")):
            return replace(problem, suite=replace(runtime, runner="unittest", command=tuple(words)))
    if program.startswith("python") and "/" in (first := command.split()[0]):  # the sandbox has it on PATH
        command = command.replace(first, "python", 1)
    return replace(problem, command=("sh", "-c", command))
