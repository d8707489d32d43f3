"""Tests that live in a source file, as Rust's do. The code is the patch's, and the tests are the task's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from mendgym.filekinds import is_code, is_source
from mendgym.languages import language_of, syntax_of
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text, depth_of
from mendgym.sandbox.model import File
from mendgym.similarity.lexer import lex
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.doctests import with_tasks_doctests
from mendgym.toolchains.model import Project, Suite
from mendgym.trees.lfs import contents_of
from mendgym.trees.readers import Readers, looks_like_test_data

_TEST_HEADER = re.compile(r"\s*((async )?def test|class Test|func Test|(it|test|describe)\()")


def with_tests_of(code: str, tests: str, path: str, marker: re.Pattern[str]) -> str:
    """The text `code`, with its blocks of tests replaced by those of `tests`."""
    if not (marker.search(code) or marker.search(tests)):
        return code
    ours, theirs = Text.split(code).lines, Text.split(tests).lines
    old, new = list(_blocks(ours, path, marker)), list(_blocks(theirs, path, marker))
    if [ours[block] for block in old] == [theirs[block] for block in new]:
        return code
    # A block goes where its namesake stood. Others go to the end, which is right for all but nested ones.
    waiting, lines = [theirs[block] for block in new], list(ours)
    for block in reversed(old):
        twin = next((other for other in reversed(waiting) if _head(other) == _head(ours[block])), None)
        lines[block] = waiting.pop(waiting.index(twin)) if twin else []
    return Text([*lines, *(line for block in waiting for line in block)]).joined


def split_change(change: FileChange) -> tuple[FileChange | None, FileChange | None]:
    """A change to a source file's code and one to its tests, each from the base. A new file's tests stay with it."""
    marker = language_of(change.path).inline_tests
    if not (marker and change.source and change.target):
        return change, None
    before, after = change.before.joined, change.after.joined
    if (code := with_tests_of(after, before, change.path, marker)) == after:
        return change, None
    fix, tests = (
        FileChange(change.source, change.target, change.before, Text.split(text), change.old_mode, change.new_mode)
        for text in (code, with_tests_of(before, after, change.path, marker))
    )
    return (fix if change.before.joined.split() != code.split() else None), tests


def tests_in_gold(project: Project, gold: Sequence[File]) -> Iterator[File]:
    """The base files, with the tests that the gold patch gives them."""
    toolchain, tree = toolchain_for(project.runtime), project.tree
    for file in gold:
        if file.text is not None and is_source(file.path) and (marker := toolchain.inline_tests(file.path)):
            base = tree.get(file.path, "")
            if (text := with_tests_of(base, file.text, file.path, marker)) != base:
                yield file._replace(text=text)


def with_hidden_tests(suite: Suite, changes: Sequence[File]) -> list[File]:
    """The changes, and then the suite's tests with their data and doctests, as files to write in that order."""
    files = with_tasks_doctests(suite, merged_with_tests(suite, _without_test_data(suite, changes)))
    return with_lfs_contents(suite.project.clone, files)


def readers_of(suite: Suite, fix: Mapping[str, str]) -> Readers:
    return Readers(suite.project.tree, fix, "\n".join(file.text or "" for file in suite.tests))


def _without_test_data(suite: Suite, changes: Sequence[File]) -> list[File]:
    """Leave out the changes to files that only the tests read, which hold their input and what they expect."""
    fair, tree = {*suite.trusted}, suite.project.tree
    hidden = {file.path for file in suite.tests}

    def is_test_data(path: str) -> bool:
        if path in hidden:
            return not (is_code(path) and is_source(path)) or _is_test_data(suite.project, suite.tests, path)
        if not (fair or looks_like_test_data(path)):  # with no real fix to go by, the project itself may be data
            return False
        return path in tree and _is_test_data(suite.project, suite.tests, path)

    return [file for file in changes if file.path in fair or not is_test_data(file.path)]


@lru_cache(maxsize=128)
def _is_test_data(project: Project, tests: tuple[File, ...], path: str) -> bool:
    """Each run of each patch asks, and the answer can take a second of searching the tree."""
    return readers_of(Suite(project, tests=tests), {}).is_test_data(path)


def merged_with_tests(suite: Suite, changes: Sequence[File]) -> list[File]:
    """The changes and then the suite's tests. A file that both change has the changes of both."""
    toolchain, hidden = toolchain_for(suite.project.runtime), {file.path: file for file in suite.tests}
    merged, tree = {}, suite.project.tree
    for file in changes:
        marker = toolchain.inline_tests(file.path) if is_source(file.path) else None
        if file.text is None or not (marker or file.path in hidden):
            continue
        base = tree.get(file.path)
        tests = hidden[file.path].text if file.path in hidden else base
        if marker and (tests == base or marker.search(tests or "")):
            merged[file.path] = file._replace(text=with_tests_of(file.text, tests or "", file.path, marker))
        elif base and tests:
            merged[file.path] = file._replace(text=_both_changes(base, file.text, tests))
    return [*changes, *(file for file in suite.tests if file.path not in merged), *merged.values()]


def with_lfs_contents(clone: str, files: Sequence[File]) -> list[File]:
    """The files, with the contents that the clone has in place of each Git LFS pointer."""
    return [file._replace(text=file.text and contents_of(clone, file.text)) for file in files]


def _both_changes(base: str, patched: str, tests: str) -> str:
    """The base with the changes of both. The patch's give way where they meet the tests' or lie inside a test."""
    old, ours, theirs = (Text.split(text).lines for text in (base, patched, tests))
    splices = [(i, j, 1, theirs[k:m]) for i, j, k, m in changed_blocks(old, theirs)]
    taken = [splice[:2] for splice in splices]
    for i, j, k, m in changed_blocks(old, ours):
        lines = [*old[i:j], *ours[k:m]]
        if not (any(i < end and start < j for start, end in taken) or _is_in_a_test(old, i, j, lines)):
            splices.append((i, j, 0, ours[k:m]))
    for start, end, _, lines in sorted(splices, reverse=True):
        old[start:end] = lines
    return Text(old).joined


def _is_in_a_test(lines: list[str], start: int, end: int, changed: list[str]) -> bool:
    depth = next((depth_of(line) for line in changed if line.strip()), 0)
    for line in reversed(lines[:start]):
        if line.strip() and depth_of(line) < depth:
            if _TEST_HEADER.match(line):
                return True
            depth = depth_of(line)
    return any(map(_TEST_HEADER.match, (*lines[start:end], *changed)))


def _blocks(lines: list[str], path: str, marker: re.Pattern[str]) -> Iterator[slice]:
    """Each item that starts with the marker, with the blank lines before it."""
    syntax, closer, start, depth, done = syntax_of(path), "", None, 0, 0
    for at, line in enumerate(lines):
        if start is None and not closer and marker.match(line):
            start, depth = at, 0
            while start > done and not lines[start - 1].strip():
                start -= 1
        tokens, closer, brackets = lex(syntax, line, closer)
        depth += brackets
        if start is not None and (depth < 0 or (not depth and tokens[-1:] in (("}",), (";",), (",",)))):
            done = at if depth < 0 else at + 1
            yield slice(start, done)
            start = None


def _head(block: list[str]) -> str:
    """The line that names a block's item."""
    return next((line.strip() for line in block if line.strip() and not line.lstrip().startswith(("#", "//"))), "")
