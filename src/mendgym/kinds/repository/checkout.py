"""A user's own checkout, as a problem."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mendgym.errors import DataError
from mendgym.kinds.problem import Problem
from mendgym.kinds.repository.kind import RepositoryProblem
from mendgym.store.cache import entry
from mendgym.task import Runtime
from mendgym.toolchains.checkouts import as_in_checkout
from mendgym.toolchains.model import Project
from mendgym.trees.git import git

_NEVER_COPIED = (".venv/", "venv/", ".tox/", "node_modules/", "__pycache__/", ".env")


def from_folder(folder: Path, statement: str, output: Path, command: str = "", named: Sequence[str] = ()) -> Problem:
    """The folder as it is now, uncommitted work included. It is only read: the commit is made in the cache.

    The user's test `command` and the files that they `named` help to tell its language.
    """
    folder = folder.resolve()
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder.")
    store = entry("checkouts", hashlib.sha256(os.fsencode(folder)).hexdigest()[:20])
    git(store.parent, "init", "--quiet", "--bare", str(store))
    (store / "info").mkdir(exist_ok=True)
    (store / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    own_output = [f"/{output.resolve().relative_to(folder)}/"] if output.resolve().is_relative_to(folder) else []
    built = ["/target/"] if (folder / "Cargo.toml").exists() else []
    (store / "info/exclude").write_text("\n".join([*_NEVER_COPIED, *built, *own_output]) + "\n")
    index = store / f"index-{os.getpid()}"
    env = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
    try:
        listed = git(folder, "ls-files", "-z", "--others", "--exclude-standard", env=env)
        with suppress(DataError):  # if it is a checkout: its tracked files count even where they are ignored
            listed += git(folder, "ls-files", "-z")
        paths = {name: folder / name for name in listed.split("\0")}
        names = [name for name, path in paths.items() if path.is_file() or path.is_symlink()]
        git(folder, "update-index", "--add", "-z", "--stdin", stdin="".join(f"{name}\0" for name in names), env=env)
        tree = git(folder, "write-tree", env=env).strip()
    finally:
        index.unlink(missing_ok=True)
    project = as_in_checkout(Project(Runtime(), clone=str(store), commit=tree), folder, command, named)
    return RepositoryProblem(id=folder.name, statement=statement, project=project)
