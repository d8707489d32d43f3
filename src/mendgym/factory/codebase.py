"""A commit whose tests pass, with all that is known of it before any bug is written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

from mendgym.factory.sentinels import choose_sentinels, ids_of
from mendgym.filekinds import is_source
from mendgym.formats.digests import function_draw, injected_task_id
from mendgym.kinds.repository.record import GoldRecord, Group
from mendgym.kinds.repository.wider.indexing import index_for
from mendgym.kinds.repository.wider.ranking import Ranking, routes_of
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, functions_in
from mendgym.languages.splices import Splice
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project, Toolchain

TEST_BAND, VALIDATION_BAND = (0.0, 0.2), (0.2, 0.4)
"""The functions that self-play holds out."""

_EVERY_LINE = -1
_USUAL_TEST_S = 0.005
_WIDER_LINKS = 4_000  # fewer than a mined task gets, since thousands of rows hold them


@dataclass(frozen=True)
class Codebase:
    """It can be pickled, and each process works the rest out once."""

    record: GoldRecord
    sources: tuple[str, ...]
    """The files that a bug may be written into."""
    test_files: tuple[str, ...]
    seed: int = 0
    hides_tests: bool = False
    band: tuple[float, float] = (0.0, 1.0)
    """Bugs go only into the functions whose `function_draw` lies in it, so that others can be held out."""
    max_function_lines: int = 0
    """Longer functions are left alone. With 0, none is."""
    kinds: tuple[str, ...] = ()
    """The kinds of mutation to make bugs of. If none is named, all are used."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def project(self) -> Project:
        return self.record.suite.project

    @property
    def toolchain(self) -> Toolchain:
        return toolchain_for(self.project.runtime)

    @cached_property
    def tree(self) -> Mapping[str, str]:
        """The texts of the source files and the tests."""
        tree = self.project.tree
        return {path: tree[path] for path in (*self.sources, *self.test_files)}

    @cached_property
    def reached(self) -> Mapping[str, int]:
        """By source file, the lines that some test reaches."""
        if any(group.lines is None for group in self.record.groups):
            return dict.fromkeys(self.sources, _EVERY_LINE)
        reached = dict.fromkeys(self.sources, 0)
        for group in self.record.groups:
            for path, bits in (group.lines or {}).items():
                reached[path] |= bits
        return reached

    @cached_property
    def functions(self) -> list[Function]:
        """Those that may be broken: a test reaches them, and `may_break` allows it."""
        return [function for function in self._reached_functions if self.may_break(function)]

    @cached_property
    def names(self) -> frozenset[str]:
        """Of the source files' functions and classes."""
        found = (function for path in self.sources for function in self.functions_in(path))
        return frozenset(name for function in found for name in (function.owner, function.name) if name)

    @cached_property
    def test_functions(self) -> Mapping[str, list[Function]]:
        """The functions of the test files, by name."""
        found: dict[str, list[Function]] = defaultdict(list)
        for path in self.test_files:
            for function in functions_in(path, self.tree[path]):
                if function.is_test or path not in self.sources:
                    found[function.name].append(function)
        return dict(found)

    @cached_property
    def passes_alone(self) -> dict[str, bool]:
        """Whether a test passes on the working code when no other is run. Trials fill it in as they need it."""
        return {}

    @cached_property
    def passes_with(self) -> dict[tuple[Splice, ...], dict[str, bool]]:
        """For each change that this process has tried, whether each test that was run on it passed."""
        return {}

    @cached_property
    def test_count(self) -> int:
        return sum(len(group.tests) for group in self.record.groups)

    @cached_property
    def sentinels(self) -> list[Group]:
        return choose_sentinels(self.record.groups, self._reached_functions, self.reached)

    @cached_property
    def wider_tests(self) -> str:
        """The same for every task, so it tells nothing of a bug's place. Empty if the sentinels leave no test over.

        No clock has a say in it, so a seed gives the same rows: heavy tests are left out, and the rest count alike.
        """
        sentinels = {*ids_of(self.sentinels)}
        groups = [group for group in self.record.groups if not (group.is_heavy or group.name in sentinels)]
        seconds = {test: _USUAL_TEST_S for group in groups for test in group.tests}
        if not (usable := seconds.keys() - sentinels):
            return ""
        return index_for(Ranking(seconds, routes_of(groups, self.tree)), usable, lambda _: 1, _WIDER_LINKS).to_text()

    def id_for(self, bug: object) -> str:
        """The id of a task, from plain values that tell its bug from all others."""
        return injected_task_id(self.project.repo, self.project.commit, bug)

    def may_break(self, function: Function) -> bool:
        """Unless it is held out or too long, or a built or vendored copy in the tree would give its code away."""
        if 0 < self.max_function_lines < function.end - function.start:
            return False
        is_in_band = self.band[0] <= function_draw(self.project.repo, function.label) < self.band[1]
        return is_in_band and "".join(text_of(function.node).split()) not in self._copied_code

    def functions_in(self, path: str) -> list[Function]:
        return [function for function in functions_in(path, self.tree[path]) if not function.is_test]

    def functions_at(self, splice: Splice) -> list[Function]:
        """Those whose lines it changes, or that it adds lines to."""
        start = splice.start - 1 if splice.start == splice.end else splice.start
        return [found for found in self.functions_in(splice.path) if found.start < splice.end and start < found.end]

    def reaching(self, splices: Iterable[Splice]) -> list[Group]:
        """The tests that run the code which these change."""
        changed: dict[str, int] = defaultdict(int)
        for splice in splices:
            changed[splice.path] |= self.lines_of(splice)
        return [group for group in self.record.groups if group.reaches(changed)]

    def runs_on_import(self, splices: Iterable[Splice]) -> bool:
        return any(self.lines_of(splice) & self.record.on_import.get(splice.path, 0) for splice in splices)

    def lines_of(self, splice: Splice) -> int:
        """The lines by which a test reaches a splice.

        If none of its own is counted, they are those of its functions. Outside any function, they are the whole file's.
        """
        functions = self.functions_at(splice)
        if functions and splice.bits & self.reached[splice.path]:
            return splice.bits
        return reduce(or_, (function.bits for function in functions)) if functions else _EVERY_LINE

    @cached_property
    def _copied_code(self) -> str:
        """That of the files which are neither the project's own source nor its tests, without any white space."""
        tree = self.project.tree
        copies = (path for path in tree if language_of(path).shapes and is_source(path) and path not in self.sources)
        return "".join("".join(tree[path].split()) for path in copies)

    @cached_property
    def _reached_functions(self) -> list[Function]:
        found = (function for path in self.sources for function in self.functions_in(path))
        return [function for function in found if function.bits & self.reached[function.path]]


def split_by_function(whole: Codebase, split: str) -> tuple[Codebase, Codebase]:
    """The functions to train on, and those to hold out. Validation leaves the test's functions out of both."""
    aside = VALIDATION_BAND if split == "validation" else TEST_BAND
    return replace(whole, band=(aside[1], 1.0)), replace(whole, band=aside)
