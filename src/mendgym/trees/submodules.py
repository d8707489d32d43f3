"""The submodules of a commit that its clone has checked out, now or earlier. Nothing is fetched."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.trees.commit import CommitTree, list_tree
from mendgym.trees.git import git, has_commit


class Submodule(NamedTuple):
    path: str
    commit: str
    clone: str


@lru_cache(maxsize=4_096)
def submodules_of(clone: str, commit: str) -> tuple[Submodule, ...]:
    """Nested ones too, each after the one that holds it."""
    if ".gitmodules" not in CommitTree(clone, commit, {}):
        return ()
    found = []
    for path, entry in list_tree(clone, commit, "-r").items():
        _, kind, pinned = entry.split()
        is_inside = {"", ".."}.isdisjoint(path.split("/"))
        if kind == "commit" and is_inside and (holder := _holder(clone, path, pinned)):
            inner = (module._replace(path=f"{path}/{module.path}") for module in submodules_of(holder, pinned))
            found += [Submodule(path, pinned, holder), *inner]
    return tuple(found)


def absent_submodules(clone: str, commit: str) -> list[str]:
    """The paths of the others."""
    present = {module.path for module in submodules_of(clone, commit)}
    entries = list_tree(clone, commit, "-r").items()
    return [path for path, entry in entries if entry.split()[1] == "commit" and path not in present]


def _holder(clone: str, path: str, commit: str) -> str:
    stored = Path(git(clone, "rev-parse", "--path-format=absolute", "--git-common-dir").strip(), "modules")
    checked_out = [Path(clone, path)] if Path(clone, path, ".git").exists() else []
    for folder in (*checked_out, *(objects.parent for objects in stored.glob("**/objects"))):
        if has_commit(folder, commit):
            return str(folder)
    return ""
