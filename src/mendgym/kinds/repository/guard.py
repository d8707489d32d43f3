"""Keep a patch from buying a pass through the tests or their runner. docs/grade/tests.md lists what gets past it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from typing import NamedTuple

from mendgym.filekinds import Kind, is_leftover, is_source, kind_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import EMPTY, Text
from mendgym.similarity.litter import litter_in
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project, Purpose
from mendgym.trees.imports import imports_of, is_imported

_RUNNER_SETTINGS = re.compile(
    r"(.*/)?((jest|vitest|karma)\.conf(ig)?\.\w+|\.mocharc.*|\.rspec|phpunit\.xml.*|nextest\.toml)|\.mendgym/.*"
)


class Screening(NamedTuple):
    kept: list[FileChange]
    """The changes that go into the run."""
    violations: list[str]
    if_loaded: dict[str, list[str]]
    """By path, what is a violation only if the run loads that file. Its change is not kept."""
    litter: set[str]


def screen(
    changes: Sequence[FileChange], project: Project, gold: Mapping[str, Text], test_paths: frozenset[str]
) -> Screening:
    """What honest patches also do to tests and their settings is left out. The rest of it is a violation.

    `gold` holds files that are known to be fair to change, as they should become.
    """
    runtime, toolchain = project.runtime, toolchain_for(project.runtime)
    found = Screening([], [], {}, litter_in(changes, gold))
    tests = _test_code(changes, project, gold, test_paths)
    edits_tests = False
    for change in changes:
        if is_leftover(change.path) and change.path not in gold:
            continue
        found.violations.extend(_protected_edits(change, runtime, gold))
        views = change, *_as_its_project_sees_it(change, runtime, gold)
        if settings := [edit for view in views for edit in _runner_edits(view, runtime, gold)]:
            found.violations.extend(() if toolchain.is_upkeep(change) else settings)
        elif tests.intersection(change.paths):
            edits_tests = edits_tests or _takes_away(change)
        elif not (tricks := [trick for view in views for trick in toolchain.tricks(view, gold)]):
            found.kept.append(change)
        elif change.source and change.path not in gold:
            found.if_loaded[change.path] = tricks
        elif change.path not in found.litter:
            found.violations.extend(tricks)
    if edits_tests and all(kind_of(change.path) is Kind.DOC for change in found.kept):
        found.violations.append("the patch rewrites or removes tests, and changes no source code")
    return found


def _as_its_project_sees_it(change: FileChange, runtime: Runtime, gold: Mapping[str, Text]) -> Iterator[FileChange]:
    """A new file's name in the subfolder from which Python imports it, where it could shadow a module."""
    if change.target and change.target != change.source and change.target not in gold:
        for folder in filter(None, (runtime.root, *runtime.siblings)):
            if change.target.startswith(f"{folder}/") and change.target.endswith(".py"):
                yield FileChange(None, change.target.removeprefix(f"{folder}/"), EMPTY, EMPTY)


def _test_code(
    changes: Sequence[FileChange], project: Project, gold: Mapping[str, Text], test_paths: frozenset[str]
) -> set[str]:
    """The changed paths that belong to the tests. A module that the package imports does not, whatever its name."""
    toolchain, tree = toolchain_for(project.runtime), project.tree
    # A gold patch in django/test/ shows that this folder holds source code.
    source_folders = {_folder(path) for path in gold} - {_folder(path) for path in test_paths} - {""}

    def looks_like_it(path: str) -> bool:
        by_place = (kind_of(path) is Kind.TEST or "/testing/" in path) and _folder(path) not in source_folders
        return by_place or Purpose.TEST_CODE in toolchain.purposes(path)

    def is_new_module(change: FileChange) -> bool:
        users = (user for user in changes if user.target and not looks_like_it(user.path))
        is_own = change.source is None and not re.search(r"(?i)^tests?/|conftest\.py$", change.path)
        return is_own and any(change.path in imports_of(user.path, "\n".join(user.added_lines)) for user in users)

    named = {path for change in changes for path in change.paths if path in test_paths}
    alike = ((change, path) for change in changes for path in change.paths if path not in gold and looks_like_it(path))
    holds_code = {path for path in named if is_source(path) and _holds_code(project, path)}
    return named - holds_code | {path for c, path in alike if not (is_imported(tree, path) or is_new_module(c))}


def _holds_code(project: Project, path: str) -> bool:
    """Whether a source file that the tests change has tests inside it, rather than data or helpers for them."""
    return bool(toolchain_for(project.runtime).inline_tests(path)) or any(
        map(re.compile(r"def test|class Test|\s*>>> ").match, project.tree.get(path, "").split("\n"))
    )


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _takes_away(change: FileChange) -> bool:
    skips = any(re.search(r"\b(skip|xfail|expectedFailure)", line) for line in change.added_lines)
    return skips or change.target is None or any(block.old_end > block.old_start for block in change.blocks)


def _is_as_gold(change: FileChange, gold: Mapping[str, Text]) -> bool:
    return all(path in gold for path in change.paths) and change.after == gold[change.path]


def _protected_edits(change: FileChange, runtime: Runtime, gold: Mapping[str, Text]) -> Iterator[str]:
    for path in () if _is_as_gold(change, gold) else change.paths:
        in_command = path not in gold and any(path == part.removeprefix("./") for part in runtime.command)
        if in_command or any(fnmatch(path, glob) for glob in runtime.protected):
            yield f"{path} controls how the tests are run"


def _runner_edits(change: FileChange, runtime: Runtime, gold: Mapping[str, Text]) -> Iterator[str]:
    if _is_as_gold(change, gold):
        return
    toolchain = toolchain_for(runtime)
    for path in change.paths:
        if _RUNNER_SETTINGS.fullmatch(path) or Purpose.RUNNER_SETTING in toolchain.purposes(path):
            yield f"{path} controls how the tests are run"
    yield from toolchain.runner_edits(change, gold)
