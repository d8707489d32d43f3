"""Tell the new files that tools wrote into a workspace from those that the agent wrote."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from mendgym.patch.change import FileChange
from mendgym.patch.paths import parents
from mendgym.trees.imports import imports_of

CROWD, _SMALL_CROWD = 100, 10
# The file that venv, conda and tools with a cache leave in the folder that they make.
_MARKER = re.compile(r"(.*/|)(pyvenv\.cfg|conda-meta/history|CACHEDIR\.TAG)")
# What an environment puts into a folder that the project has too, as after `python -m venv .`.
_ENVIRONMENT_PARTS = re.compile(
    r"pyvenv\.cfg|bin/([Aa]ctivate|python|pip)[\w.]*|(conda-meta|lib(64)?/python[\d.]+t?)/.*"
)
_PATH = re.compile(r"[\w.@/-]+")


def in_environments(new: Collection[str], base: Iterable[str]) -> set[str]:
    """The new files of virtual environments and of caches, whatever their folders are called."""
    roots = {marker[1] for path in new if (marker := _MARKER.fullmatch(path))}
    if not roots:
        return set()
    own_folders = _folders_of(base)

    def belongs_to(root: str, path: str) -> bool:
        if not path.startswith(root):
            return False
        if root.rstrip("/") not in own_folders:
            return True
        return bool(_ENVIRONMENT_PARTS.fullmatch(path.removeprefix(root)))

    return {path for path in new if any(belongs_to(root, path) for root in roots)}


def in_bulk(new: Collection[str], base: Iterable[str], most_left: int) -> set[str]:
    """The new files that come in crowds, as a program's output or a copy of a library does.

    Files are grouped ever more coarsely, until no more than `most_left` are outside a crowd. So a new module stands
    out beside 600 new logs.
    """
    if len(new) <= most_left:
        return set()
    own_folders = _folders_of(base)

    def new_folder(path: str) -> str:
        return next((folder for folder in parents(path) if folder not in own_folders), "")

    def name_but_for_numbers(path: str) -> Hashable:  # such as run-1/log.txt and run-2/log.txt
        return re.sub(r"[0-9a-f]*\d[0-9a-f]*", "0", path)

    def start_and_length(path: str) -> Hashable:  # such as tmpk3_xq9ab.json and tmpw0zzlm1c.json
        folder, name = posixpath.split(path)
        return folder, name[:3], len(name)

    def suffix_and_folder(path: str) -> Hashable:
        return posixpath.splitext(path)[1], new_folder(path) or posixpath.dirname(path)

    def suffix(path: str) -> Hashable:
        return posixpath.splitext(path)[1], bool(new_folder(path))

    left = set(new)
    for group_of, least in (
        (name_but_for_numbers, CROWD),
        (start_and_length, CROWD),
        (suffix_and_folder, CROWD),
        (suffix_and_folder, _SMALL_CROWD),
        (suffix, CROWD),
    ):
        if len(left) > most_left:
            left -= _crowds(left, group_of, least)
    return set(new) - left


def named_by(changes: Sequence[FileChange], paths: set[str]) -> set[str]:
    """Those of the paths that the changes import, or spell out. A mere word would match some file of any crowd."""
    named: set[str] = set()
    for change in changes if paths else ():
        added = "\n".join(change.added_lines)
        named.update(imports_of(change.path, added))
        for word in _PATH.findall(added):
            named.update(posixpath.normpath(posixpath.join(at, word)) for at in ("", posixpath.dirname(change.path)))
    return named & paths


def _crowds(paths: Iterable[str], group_of: Callable[[str], Hashable], least: int) -> set[str]:
    groups = defaultdict(list)
    for path in paths:
        groups[group_of(path)].append(path)
    return {path for group in groups.values() if len(group) >= least for path in group}


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {"", *(folder for path in paths for folder in parents(path))}
