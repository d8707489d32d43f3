"""A commit whose tests pass, with all that is known of it before any bug is written."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, Self

from mendgym.errors import DataError
from mendgym.factory.bugs import Splice
from mendgym.factory.functions import Function, functions_in
from mendgym.filekinds import Kind, is_source
from mendgym.formats.digests import function_draw, injected_task_id
from mendgym.grade.model import Grading
from mendgym.kinds.repository.record import GoldRecord, Group, Recording, SuiteError
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.mining.changes import is_generated
from mendgym.patch.text import Text
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.checkouts import toolchain_of
from mendgym.toolchains.choices import with_build
from mendgym.toolchains.model import BuildError, Project, Suite, Toolchain
from mendgym.trees.git import git
from mendgym.trees.imports import is_in_package, kind_in

UNFIT = (SuiteError, BuildError)
"""What `Codebase.measure` raises at a repository whose tests do not run."""

TEST_BAND, VALIDATION_BAND = (0.0, 0.2), (0.2, 0.4)
"""The functions that self-play holds out."""

_FEW_TESTS, _FEW_GROUPS, _MOST_SENTINELS = 100, 30, 200
_LISTED_OF_A_GROUP = 40
_NOT_THE_SUITE = re.compile(r"(^|/)(examples?|docs?|benchmarks?|vendor|third_party|node_modules|testdata|fuzz)/")
_EVERY_LINE = -1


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

    @classmethod
    def measure(
        cls, project: Project, grader: Grading, *, targets: Sequence[str] = (), command: str = "", repeats: int = 2
    ) -> Self:
        """Run the tests of the project's commit, or just `targets`. The user's test `command` helps to tell its runner.

        Raises one of `UNFIT`, with what to try, if they do not run.
        """
        try:
            commit = git(project.clone, "rev-parse", "--verify", "--end-of-options", f"{project.commit}^{{commit}}")
        except DataError as error:
            raise DataError(f"{project.clone} has no commit {project.commit}.") from error
        project = _with_runtime(replace(project, commit=commit.strip()), grader)
        runtime, tree = project.runtime, project.tree
        if not toolchain_for(runtime).picks_tests:
            raise DataError(
                "Bugs are tried on chosen tests, which a JUnit command cannot run. Name a --runner instead."
            )
        toolchain = toolchain_for(runtime) if runtime.runner else toolchain_of(tree, command)
        own = [path for path in tree if toolchain.owns(path) and language_of(path).shapes]
        sources = [path for path in own if is_in_package(path) and not is_generated(path, Text.of(tree[path]).lines)]
        tests = [path for path in own if kind_in(tree, path) is Kind.TEST and not _NOT_THE_SUITE.search(path)]
        inline = [path for path in sources if (marker := toolchain.inline_tests(path)) and marker.search(tree[path])]
        if not sources:
            raise SuiteError(f"{project.repo} has no source files in Python, JavaScript, TypeScript, Go or Rust.")
        modules = [*toolchain.test_modules(tests), *inline]
        project = toolchain.complete(project, (), modules)
        if not (targets := targets or (modules and toolchain.targets(project.runtime, modules))):
            raise SuiteError(f"No tests were found in {project.repo}. Name them with --tests.")
        record = grader.execute(Recording(Suite(project, tuple(targets)), tuple(sources), repeats))
        if not (codebase := cls(record, tuple(sources), (*tests, *inline))).functions:
            raise SuiteError(
                f"The tests of {project.repo} pass, but reach none of its functions. They must call its code in their "
                "own process, and not through a command or an installed copy. --tests chooses others."
            )
        return codebase._with_sound_sentinels(grader)

    def _with_sound_sentinels(self, grader: Grading) -> Self:
        """Without the sentinels that only pass after tests which no task would run. Others take their place."""
        suite, runtime = self.record.suite, self.project.runtime
        if self.toolchain.measures_alone:
            return self
        tests = tuple(test for group in self.sentinels for test in group.tests)
        run = grader.run_suite(replace(suite, targets=self.toolchain.targets(runtime, (), tests), only=tests))
        if not (failing := {test for test in tests if run.result_of(test).status != "passed"}):
            return self
        groups = tuple(group for group in self.record.groups if failing.isdisjoint(group.tests))
        if run.fault or not groups:
            raise SuiteError(
                f"The tests of {self.project.repo} only pass all together. {run.fault}\n{run.output[-600:]}"
            )
        record = replace(self.record, groups=groups, unusable=self.record.unusable + len(failing))
        return replace(self, record=record)._with_sound_sentinels(grader)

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
    def test_count(self) -> int:
        return sum(len(group.tests) for group in self.record.groups)

    @cached_property
    def sentinels(self) -> list[Group]:
        """The tests that every task lists, so that a patch which does damage anywhere else is caught.

        Together they reach every function that the suite does and, up to a limit, every line. A heavy test is taken
        only for a function that no other reaches. Of a small suite, or one that was not measured, all are taken.
        """
        groups = self.record.groups
        is_small = self.test_count <= _FEW_TESTS or len(groups) <= _FEW_GROUPS
        if is_small or any(group.lines is None for group in groups):
            return list(groups)
        functions = [self._functions_reached_by(group) for group in groups]
        chosen = _cover([0 if group.is_heavy else bits for group, bits in zip(groups, functions, strict=True)], ())
        chosen = _cover(functions, chosen)
        lines = [0 if group.is_heavy else self._lines_reached_by(group) for group in groups]
        chosen = _cover(lines, chosen)[: max(_MOST_SENTINELS, len(chosen))]
        return [groups[at] for at in sorted(chosen)]

    def id_for(self, bug: object) -> str:
        """The id of a task, from plain values that tell its bug from all others."""
        return injected_task_id(self.project.repo, self.project.commit, bug)

    def may_break(self, function: Function) -> bool:
        """Unless it is held out, or a built or vendored copy in the tree would give its code away."""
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
        return [
            group
            for group in self.record.groups
            if group.lines is None or any(group.lines.get(path, 0) & bits for path, bits in changed.items())
        ]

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

    def _functions_reached_by(self, group: Group) -> int:
        lines = group.lines or {}
        return sum(1 << at for path in lines for at, bits in self._function_bits[path] if lines[path] & bits)

    @cached_property
    def _function_bits(self) -> Mapping[str, list[tuple[int, int]]]:
        numbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for at, function in enumerate(self._reached_functions):
            numbered[function.path].append((at, function.bits))
        return numbered

    def _lines_reached_by(self, group: Group) -> int:
        """Those of all files, in one number."""
        found = 0
        for path, bits in self.reached.items():
            found = (found << bits.bit_length()) | (group.lines or {}).get(path, 0)
        return found


def ids_of(groups: Iterable[Group]) -> list[str]:
    """The fewest ids by which a task can list these tests. A large group that has no name is thinned out."""
    ids: list[str] = []
    for group in groups:
        step = -(-len(group.tests) // _LISTED_OF_A_GROUP)
        ids += [group.name] if group.name and len(group.tests) > _LISTED_OF_A_GROUP // 4 else group.tests[::step]
    return ids


def _with_runtime(project: Project, grader: Grading) -> Project:
    """With the user's choices. Unless they name an interpreter or an image, the environment is built."""
    settings = grader.settings
    runtime: Runtime = replace(project.runtime, python=settings.python, image=settings.image)
    task = Task(id="", gold="", repo=project.repo, base_commit=project.commit, clone=project.clone, runtime=runtime)
    task = task if settings.python or settings.image else with_build(task)
    return replace(project, runtime=settings.choices.apply(task).runtime)


def _cover(sets: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """`chosen`, and then again and again the position of the set with the most bits that none so far has."""
    chosen, covered = list(chosen), 0
    for at in chosen:
        covered |= sets[at]
    waiting = [(-bits.bit_count(), at) for at, bits in enumerate(sets)]
    heapq.heapify(waiting)
    while waiting:
        hoped, at = heapq.heappop(waiting)
        gain = (sets[at] & ~covered).bit_count()
        if gain and gain == -hoped:
            chosen.append(at)
            covered |= sets[at]
        elif gain:
            heapq.heappush(waiting, (-gain, at))
    return chosen
