"""New files that nothing can load: scratch scripts, notes, and what builds and test runs leave behind."""

import posixpath
import re
from collections.abc import Container, Sequence

from mendgym.filekinds import is_leftover, is_source
from mendgym.languages import language_of
from mendgym.patch.change import FileChange
from mendgym.trees.imports import imports_of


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
    """Go compiles every file of a package, and Python runs a package's `__init__.py` for any module in it."""
    language = language_of(change.path)
    if language.is_always_loaded and language.is_always_loaded(change.path, change.after.joined):
        return is_source(change.path)
    folder, name = posixpath.split(change.path)
    return name == language.folder_file and any(c.source and posixpath.dirname(c.path) == folder for c in changes)


def _loads(user: FileChange, path: str) -> bool:
    """Modules are reached by imports, or by a name in a string. Other files are reached by any mention."""
    if _stem(path) not in user.after.joined:
        return False
    stem, text = re.escape(_stem(path)), "\n".join(user.added_lines)
    if path in imports_of(user.target or "", user.after.joined):
        return True
    match language_of(path).referred_to_by:
        case "import":
            return bool(re.search(rf"""["'][\w./:-]*\b{stem}\b[\w./:-]*["']|(?:-p|=) *{stem}\b[\w.:]*$""", text, re.M))
        case "stem":
            return _names(text, path)
        case "file name":
            return posixpath.basename(path) in text


def _names(text: str, path: str) -> bool:
    return bool(text and re.search(rf"\b{re.escape(_stem(path))}\b", text))


def _stem(path: str) -> str:
    stem = posixpath.splitext(path)[0]
    return posixpath.basename(re.sub(r"/(__init__|index|mod)$", "", stem))
