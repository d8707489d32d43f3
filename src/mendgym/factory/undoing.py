"""Bugs that were once real: each reverses a commit's change to the source code, onto today's files."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import islice

from mendgym.candidates import Skip
from mendgym.encoding import decode
from mendgym.factory.bugs import Bug, Draft
from mendgym.factory.codebase import Codebase
from mendgym.filekinds import is_source
from mendgym.languages import language_of
from mendgym.languages.splices import Splice
from mendgym.mining.history import Entry, read_history
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text
from mendgym.toolchains.inline import with_tests_of
from mendgym.trees.git import Objects

_MOST_COMMITS, _MOST_FILES, _MOST_LINES = 2_000, 4, 120
_REWRITTEN = Skip("the commit's lines have changed since")
_TOO_LARGE = Skip("the commit is too large")


def undo_drafts(codebase: Codebase) -> Iterator[Draft]:
    """One for each commit that changes source files which are still there, newest first."""
    project, today = codebase.project, _by_old_path(codebase.sources)
    with Objects(project.clone) as objects, closing(read_history(project.clone, [project.commit])) as history:
        for commit in islice(history, _MOST_COMMITS):
            edits = (entry for entry in commit.entries if entry.old_mode[:3] == entry.new_mode[:3] == "100")
            paths = {entry: path for entry in edits if is_source(entry.path) and (path := today(entry.path))}
            if len(commit.parents) == 1 and paths:  # a merge repeats the commits of its branch
                yield Draft.of(codebase.id_for(commit.id), _undone(commit.id, paths, objects, codebase))


def _by_old_path(sources: tuple[str, ...]) -> Callable[[str], str]:
    """A function from a file's path in some commit to today's. One that has moved is known by its name alone."""
    counts = Counter(map(posixpath.basename, sources))
    by_name = {posixpath.basename(path): path for path in sources if counts[posixpath.basename(path)] == 1}
    return lambda path: path if path in sources else by_name.get(posixpath.basename(path), "")


def _undone(commit: str, paths: Mapping[Entry, str], objects: Objects, codebase: Codebase) -> Bug | Skip:
    """Skipped unless all that the commit wrote is still there as it was. Tests inside the files stay as they are."""
    if len(set(paths.values())) < len(paths) or len(paths) > _MOST_FILES:
        return _TOO_LARGE
    splices = []
    for entry, path in paths.items():
        before, after = (decode(objects.read(blob)) for blob in (entry.old_blob, entry.new_blob))
        if marker := language_of(path).inline_tests:
            before = with_tests_of(before, after, path, marker)
        old, new = Text.split(before).lines, Text.split(after).lines
        since = changed_blocks(new, Text.of(codebase.tree[path]).lines)
        for start, end, old_start, old_end in changed_blocks(new, old):
            if any(_meet(start, end, later.old_start, later.old_end) for later in since):
                return _REWRITTEN
            shift = next((later.new_end - later.old_end for later in reversed(since) if later.old_end <= start), 0)
            splices.append(Splice(path, start + shift, end + shift, tuple(old[old_start:old_end])))
    if sum(splice.end - splice.start + len(splice.lines) for splice in splices) > _MOST_LINES:
        return _TOO_LARGE
    if not all(codebase.may_break(function) for splice in splices for function in codebase.functions_at(splice)):
        return Skip("its code is copied elsewhere or held out")
    return Bug("undo", ("commit",), tuple(sorted(splices)), commit)


def _meet(start: int, end: int, other_start: int, other_end: int) -> bool:
    """Whether two runs of lines overlap. An empty run, whose place its neighbours give, also meets those."""
    if start == end:
        return other_start <= start <= other_end
    return other_start < end and start < other_end
