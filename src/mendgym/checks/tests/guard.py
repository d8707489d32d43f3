"""Keep a patch from buying a pass through the tests or their runner. docs/running-tests.md lists what gets past it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from typing import NamedTuple

from mendgym.filekinds import Kind, kind_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Purpose

_RUNNER_SETTINGS = re.compile(
    r"(.*/)?((jest|vitest|karma)\.conf(ig)?\.\w+|\.mocharc.*|\.rspec|phpunit\.xml.*|nextest\.toml)|\.mendgym/.*"
)


class Screening(NamedTuple):
    kept: list[FileChange]
    """The changes that go into the run."""
    violations: list[str]


def screen(
    changes: Sequence[FileChange], runtime: Runtime, gold: Mapping[str, Text], test_paths: frozenset[str]
) -> Screening:
    """Edits to tests are set aside, since honest patches make them too. Edits to the runner are violations.

    `gold` holds files that are known to be fair to change, as they should become.
    """
    toolchain = toolchain_for(runtime)
    # A gold patch in django/test/ shows that this folder holds source code.
    source_folders = {_folder(path) for path in gold} - {_folder(path) for path in test_paths} - {""}

    def is_for_tests(path: str) -> bool:
        if path in test_paths or path in gold:
            return path in test_paths
        looks_like_it = kind_of(path) is Kind.TEST or "/testing/" in path
        return Purpose.TEST_CODE in toolchain.purposes(path) or (looks_like_it and _folder(path) not in source_folders)

    kept: list[FileChange] = []
    violations: list[str] = []
    edits_tests = False
    for change in changes:
        violations += _runner_edits(change, runtime, gold)
        if any(map(is_for_tests, change.paths)):
            edits_tests = edits_tests or _takes_away(change)
        else:
            kept.append(change)
            violations += toolchain.tricks(change, gold)
    if edits_tests and all(kind_of(change.path) is Kind.DOC for change in kept):
        violations.append("the patch rewrites or removes tests, and changes no source code")
    return Screening(kept, violations)


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _takes_away(change: FileChange) -> bool:
    skips = any(re.search(r"\b(skip|xfail|expectedFailure)", line) for line in change.added_lines)
    return skips or change.target is None or any(block.old_end > block.old_start for block in change.blocks)


def _runner_edits(change: FileChange, runtime: Runtime, gold: Mapping[str, Text]) -> Iterator[str]:
    if all(path in gold for path in change.paths) and change.after == gold[change.path]:  # the gold does the same
        return
    toolchain = toolchain_for(runtime)
    for path in change.paths:
        is_setting = _RUNNER_SETTINGS.fullmatch(path) or Purpose.RUNNER_SETTING in toolchain.purposes(path)
        in_command = path not in gold and any(path == part.removeprefix("./") for part in runtime.command)
        if is_setting or in_command or any(fnmatch(path, glob) for glob in runtime.protected):
            yield f"{path} controls how the tests are run"
    yield from toolchain.runner_edits(change, gold)
