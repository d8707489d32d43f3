"""Tests that live in a source file, as Rust's do. The code is the patch's, and the tests are the task's."""

import re
from collections.abc import Iterator, Sequence

from mendgym.filekinds import is_source
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.model import File
from mendgym.similarity.languages import language_of
from mendgym.similarity.lexer import lex
from mendgym.toolchains import toolchain_for, toolchains
from mendgym.toolchains.model import Project, Suite


def inline_marker(path: str) -> re.Pattern[str] | None:
    return next(filter(None, (toolchain.inline_tests(path) for toolchain in toolchains())), None)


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
    marker = inline_marker(change.path)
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
    """The changes and then the suite's tests, as files to write in that order."""
    toolchain, hidden = toolchain_for(suite.project.runtime), {file.path: file for file in suite.tests}
    merged = {}
    for file in changes:
        if file.text is not None and is_source(file.path) and (marker := toolchain.inline_tests(file.path)):
            tests = hidden[file.path].text if file.path in hidden else suite.project.tree.get(file.path)
            merged[file.path] = file._replace(text=with_tests_of(file.text, tests or "", file.path, marker))
    return [*changes, *(file for file in suite.tests if file.path not in merged), *merged.values()]


def _blocks(lines: list[str], path: str, marker: re.Pattern[str]) -> Iterator[slice]:
    """Each item that starts with the marker, with the blank lines before it."""
    language, closer, start, depth, done = language_of(path), "", None, 0, 0
    for at, line in enumerate(lines):
        if start is None and not closer and marker.match(line):
            start, depth = at, 0
            while start > done and not lines[start - 1].strip():
                start -= 1
        tokens, closer, brackets = lex(language, line, closer)
        depth += brackets
        if start is not None and (depth < 0 or (not depth and tokens[-1:] in (("}",), (";",), (",",)))):
            done = at if depth < 0 else at + 1
            yield slice(start, done)
            start = None


def _head(block: list[str]) -> str:
    """The line that names a block's item."""
    return next((line.strip() for line in block if line.strip() and not line.lstrip().startswith(("#", "//"))), "")
