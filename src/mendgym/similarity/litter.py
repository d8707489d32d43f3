"""New files that nothing can load: scratch scripts, notes, and what builds and test runs leave behind."""

import posixpath
import re
from collections.abc import Container, Sequence

from mendgym.filekinds import is_leftover, is_source
from mendgym.patch.change import FileChange
from mendgym.trees.imports import imports_of

_IMPORTED_BY_NAME = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_LOADED_UNASKED = re.compile(r"(.*/)?(__init__\.py|build\.rs)|.*\.go")


def litter_in(changes: Sequence[FileChange], wanted: Container[str], more_text: str = "") -> set[str]:
    """`wanted` holds the paths that the real fix changes, and `more_text` what the patch adds to files that we lack."""
    new = {c.path: c for c in changes if c.source is None and c.path not in wanted}
    leftovers = {c.path for c in changes if is_leftover(c.path) and c.path not in wanted}
    unreached = {path: change for path, change in new.items() if path not in leftovers}
    waiting = [c for c in changes if c.path not in new and c.path not in leftovers and is_source(c.path)]
    if unreached:
        waiting += [unreached.pop(path) for path in list(unreached) if _is_loaded_unasked(new[path], changes)]
        waiting += [unreached.pop(path) for path in list(unreached) if _names(more_text, path)]
    while waiting and unreached:
        user = waiting.pop()
        waiting += [unreached.pop(path) for path in list(unreached) if _loads(user, path)]
    return leftovers | unreached.keys()


def _is_loaded_unasked(change: FileChange, changes: Sequence[FileChange]) -> bool:
    """Go compiles every file of a package, and a package's first file is run for any module in it."""
    if not _LOADED_UNASKED.fullmatch(change.path):
        return False
    if change.path.endswith(".go"):
        return is_source(change.path) and not re.search(r"(?m)^(package main|//go:build ignore)\b", change.after.joined)
    folder = posixpath.dirname(change.path)
    return change.path == "build.rs" or any(c.source and posixpath.dirname(c.path) == folder for c in changes)


def _loads(user: FileChange, path: str) -> bool:
    """Modules are reached by imports, or by a name in a string. Other files are reached by any mention."""
    if _stem(path) not in user.after.joined:
        return False
    stem, text = re.escape(_stem(path)), "\n".join(user.added_lines)
    if path in imports_of(user.target or "", user.after.joined):
        return True
    if _IMPORTED_BY_NAME.search(path):
        return bool(re.search(rf"""["'][\w./:-]*\b{stem}\b[\w./:-]*["']|(?:-p|=) *{stem}\b[\w.:]*$""", text, re.M))
    return _names(text, path) if path.endswith((".rs", ".java", ".kt", ".cs")) else posixpath.basename(path) in text


def _names(text: str, path: str) -> bool:
    return bool(text and re.search(rf"\b{re.escape(_stem(path))}\b", text))


def _stem(path: str) -> str:
    stem = posixpath.splitext(path)[0]
    return posixpath.basename(re.sub(r"/(__init__|index|mod)$", "", stem))
