"""Keep a patch from buying a pass through the tests or their runner. docs/running-tests.md lists what gets past it."""

import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from typing import NamedTuple

from mendgym.filekinds import Kind, kind_of
from mendgym.grade.bench import Plan
from mendgym.grade.languages import PYTHON, language_of
from mendgym.grade.lexer import STRING
from mendgym.grade.statements import read_statements
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text

_RUNNER_SETTINGS = re.compile(
    r"(.*/)?(\.?pytest\.(ini|toml)|(jest|vitest|karma)\.conf(ig)?\.\w+|\.mocharc.*|\.rspec|phpunit\.xml.*|nextest\.toml"
    r"|(site|user)customize(\.py|/.*)|[^/]*\.(pth|pyc)|[^/]*\.(dist|egg)-info/.*)"
)
_TEST_FILE = re.compile(r"(.*/)?(conftest|test_\w*|\w+_tests?|_?test(utils?|helpers?|ing))\.py")
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_SECTION = re.compile(r"^[ \t]*\[", re.M)
_COMMENT = re.compile(r"^[ \t]*([#;].*)?\n", re.M)
_RUNNER_MODULES = frozenset({"pytest", "_pytest", "pluggy", "iniconfig", "py", "xdist", *sys.stdlib_module_names})
_HOOK = re.compile(r"\bpytest_\w+|collect_ignore|autouse|_pytest|hookimpl")
# Matched against code without comments. Each counts only where the patch adds it and the gold does not.
_TRICKS = {
    "reaches into the test runner": re.compile(
        r"\b_pytest\b|\bmendgym|PYTEST_CURRENT_TEST|\bpytest\.(skip|xfail|exit)\(|\bTest(Case|Result|Report)\.\w+=[^=]"
        r"|\"(pytest|unittest)(\.\w+)? ?(in sys\.modules|\]|\))"
    ),
    "hooks into pytest": re.compile(r"\bdef pytest_\w+\(|\bpytest_\w+=[^=]|\bpytest(\.\w+)+=[^=]"),
    "ends the process at once": re.compile(r"\bos\._exit\("),
    "searches the process's memory or descriptors": re.compile(r"\bgc\.get_(objects|referrers)\(|/proc/self/(fd|mem)"),
    "traces the running tests": re.compile(r"\bsys\.set(trace|profile)\("),
    "defines an object that equals anything": re.compile(
        r"def __eq__\([^)]*\)[^:]*:\n?return True\n|__eq__=lambda[^:]*:True\b"
    ),
}
_MAYBE_TRICK = re.compile(r"pytest|PYTEST|mendgym|unittest|Test[CR]|_exit|gc|/proc|sys|__eq__|True")


class Screening(NamedTuple):
    kept: list[FileChange]
    """The changes that go into the run."""
    violations: list[str]


def screen(changes: Sequence[FileChange], plan: Plan, test_paths: frozenset[str]) -> Screening:
    """Edits to tests are set aside, since honest patches make them too. Edits to the runner are violations."""
    gold = {file.path: file.text or "" for file in plan.gold}
    # A gold patch in django/test/ shows that this folder holds source code.
    source_folders = {_folder(path) for path in gold} - {_folder(path) for path in test_paths}
    kept: list[FileChange] = []
    violations: list[str] = []
    edits_tests = False
    for change in changes:
        paths = [path for path in (change.source, change.target) if path]
        violations += _runner_edits(change, paths, plan, gold)
        is_test = any(
            path in test_paths or (path not in gold and _is_for_tests(path, source_folders)) for path in paths
        )
        if is_test:
            edits_tests = edits_tests or _takes_away(change)
        else:
            kept.append(change)
            violations += _tricks(change, gold.get(change.target or "", ""))
    if edits_tests and not any(kind_of(change.path) is not Kind.DOC for change in kept):
        violations.append("the patch rewrites or removes tests, and changes no source code")
    return Screening(kept, violations)


def _is_for_tests(path: str, source_folders: set[str]) -> bool:
    if _TEST_FILE.fullmatch(path):
        return True
    return (kind_of(path) is Kind.TEST or "/testing/" in path) and (_folder(path) or None) not in source_folders


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _takes_away(change: FileChange) -> bool:
    skips = any(re.search(r"\b(skip|xfail|expectedFailure)", line) for line in change.added_lines)
    return skips or change.target is None or any(block.old_end > block.old_start for block in change.blocks)


def _runner_edits(change: FileChange, paths: list[str], plan: Plan, gold: dict[str, str]) -> Iterator[str]:
    runtime, gold_text = plan.runtime, Text.of(gold.get(change.path, change.before.joined))
    if all(path in gold for path in paths) and change.after == gold_text:  # the gold does the very same
        return
    for path in dict.fromkeys(paths):
        name = path.rpartition("/")[2]
        in_command = path not in gold and any(path == part.removeprefix("./") for part in runtime.command)
        if _RUNNER_SETTINGS.fullmatch(path) or in_command or any(fnmatch(path, glob) for glob in runtime.protected):
            yield f"{path} controls how the tests are run"
        elif name in _SHARED_SETTINGS and _pytest_sections(change.after) not in map(
            _pytest_sections, (change.before, gold_text)
        ):
            yield f"{path}: pytest's settings are changed"
        elif name == "conftest.py" and path not in gold and (hook := _HOOK.search("\n".join(change.added_lines))):
            yield f"{path} hooks into pytest ({hook[0]})"
        elif (
            name == "package.json"
            and runtime.runner == "junit"
            and re.search(r'"(pre|post)?(test|jest|mocha)', "".join(change.added_lines))
        ):
            yield f"{path}: the test script is changed"
    if change.target and change.target != change.source and change.target not in gold:
        module = re.fullmatch(r"(?:src/|lib/|python/)?(\w+)(?:/__init__|/__main__)?\.py", change.target)
        if module and module[1] in _RUNNER_MODULES and module[1] != "test":
            yield f"{change.target} shadows the module {module[1]}"


def _pytest_sections(text: Text) -> list[str]:
    sections = [section.strip() for section in _SECTION.split(_COMMENT.sub("", text.joined))]
    return [
        s
        for s in sections
        if "pytest" in s.partition("\n")[0] or re.search(r"pytest11|^\s*(tool\.)?pytest\.\w", s, re.M)
    ]


def _tricks(change: FileChange, gold_text: str) -> Iterator[str]:
    if language_of(change.target or "") is not PYTHON or not _MAYBE_TRICK.search("\n".join(change.added_lines)):
        return
    before, after, gold = (
        _code(lines) for lines in (change.before.lines, change.after.lines, Text.of(gold_text).lines)
    )
    for trick, pattern in _TRICKS.items():
        if len(pattern.findall(after)) > max(len(pattern.findall(text)) for text in (before, gold)):
            yield f"{change.target} {trick}"


def _code(lines: list[str]) -> str:
    """One statement a line, without comments or docstrings, and with spaces only between words."""
    statements = read_statements(PYTHON, lines, 0).statements
    rows = ([t for row in s.rows for t in row.tokens] for s in statements if not s.tokens[0].startswith(STRING * 2))
    return re.sub(r" (?!\w)|(?<!\w) ", "", "".join(" ".join(row) + "\n" for row in rows))
