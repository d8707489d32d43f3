"""Prepare a task's gold patch once: apply it, and decide which kind of change it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.filekinds import Kind, kind_of
from mendgym.patch.model import Patch, PatchError, Refusal
from mendgym.patch.parse import parse_diff
from mendgym.similarity.compare import Target
from mendgym.similarity.harm import harms
from mendgym.similarity.misplaced import GoldFile
from mendgym.similarity.notebooks import by_cells, is_notebook
from mendgym.similarity.reading import Guide, PathFilter, Reading
from mendgym.similarity.surroundings import Surroundings
from mendgym.task import Task
from mendgym.trees.imports import kind_in
from mendgym.trees.readers import Readers

_HARMLESS_REPAIRS = frozenset({"line_number", "line_endings", "bom", "encoding"})
# Such a folder inside a package, as django/test/ is, holds tools that are shipped to its users.
_TOOLS_FOR_TESTS = re.compile(r"(?!src/test/|tests?/).*/test/(?!test_|tests?\.|conftest)\w*(?<!_test)(?<!_tests)\.py")


class Comparison(NamedTuple):
    similarity: float
    parts: dict[str, float]
    syntax_error: str | None = None
    harm: str = ""


@dataclass(frozen=True)
class Gold:
    reading: Reading
    target: Target
    is_code: bool  # False where it changes only comments, docs or spacing
    guide: Guide
    counts: PathFilter  # the files whose changes are compared
    styled: PathFilter  # the files whose wording is compared, which include those
    unseen: PathFilter
    by_cells: bool  # False where it changes nothing but what a notebook stores beside its cells
    compared: dict[str, Comparison] = field(default_factory=dict)  # by canonical diff

    def view_of(self, reading: Reading) -> Reading:
        """Any changes in the form in which they are compared with this gold."""
        return by_cells(reading) if self.by_cells else reading

    @cached_property
    def view(self) -> Reading:
        return self.view_of(self.reading)

    @cached_property
    def compiles(self) -> bool:
        """If not, it uses syntax that cannot be read here, and replies may too."""
        return self.view.code(self.counts).syntax_error is None

    @cached_property
    def files(self) -> dict[str, GoldFile]:
        return {file.path: GoldFile.of(file, self.target.rows) for file in self.view.files if self.counts(file.path)}

    @cached_property
    def harms(self) -> frozenset[str]:
        """What only looks like harm, since the gold does it."""
        return frozenset(harm.description for harm in harms(self.view.files, self.target.sites))


@lru_cache(maxsize=64)
def prepare_gold(task: Task) -> Gold:
    """Raises `DataError` if the task has no gold patch that applies."""
    if task.has_no_fix:
        return _prepare(task, Reading(()), lambda path: False)
    return _prepare(task, *_read(task, task.gold, "the gold patch"))


@lru_cache(maxsize=64)
def prepare_passing(task: Task) -> tuple[Gold, ...]:
    """The task's other passing patches, each as if it were the gold."""
    prepared = []
    for number, diff in enumerate(task.passing_patches, 1):
        reading, unseen = _read(task, diff, f"passing patch {number}")
        prepared.append(_prepare(task, reading.without_litter(prepare_gold(task).reading.paths), unseen))
    return tuple(gold for gold in prepared if gold.is_code)


def _read(task: Task, diff: str, name: str) -> tuple[Reading, PathFilter]:
    tree = task.tree
    try:
        patch = Patch(tuple(edit for edit in parse_diff(diff).edits if edit.is_text))
        unseen = _unseen(patch, tree, complete=bool(task.clone))
        reading = Reading.of(patch, tree, unseen, strict=False)
        if repair := next((repair for repair in reading.repairs if repair.kind not in _HARMLESS_REPAIRS), None):
            raise PatchError(Refusal.DOES_NOT_APPLY, f"It would need a repair ({repair}).")
    except PatchError as error:
        raise DataError(f"task {task.id}: {name} is unusable. {error}") from error
    return reading, unseen


def _prepare(task: Task, whole: Reading, unseen: PathFilter) -> Gold:
    cells = by_cells(whole)
    reading = cells if cells.paths else whole
    paths, tree = whole.paths | reading.paths, task.tree
    fixed = {file.path: file.after.joined for file in whole.files}
    of_tests = {path for path in Readers(tree, fixed, task.test_patch).tests_in_fix() if not is_notebook(path)}
    tests = of_tests | {path for path in paths if kind_of(path) is Kind.TEST}

    @lru_cache(maxsize=256)
    def is_source(path: str) -> bool:
        if path in of_tests:
            return False
        return bool(_TOOLS_FOR_TESTS.fullmatch(path) and path in tree) or kind_in(tree, path) is Kind.SOURCE

    def is_source_or_gold_test(path: str) -> bool:
        return is_source(path) or path in tests

    def is_source_or_gold(path: str) -> bool:
        return is_source(path) or path in paths

    def is_text(path: str) -> bool:
        return kind_of(path) is not Kind.TEST or path in paths

    def is_source_or_gold_doc(path: str) -> bool:
        return is_source(path) or (path in paths and path not in tests)

    counts: PathFilter
    styled: PathFilter
    if (code := reading.code(is_source, check_syntax=False)).sites:
        counts, styled = is_source, is_source_or_gold_doc
    elif (code := reading.code(is_source_or_gold_test, check_syntax=False)).sites:
        counts, styled = is_source_or_gold_test, is_source_or_gold
    else:
        counts = styled = is_text
    sites, written = code.sites or reading.text(counts), reading.written(styled)
    target = Target.of(sites, written, Surroundings(sites, reading))
    guide = Guide(frozenset().union(*target.rows), code.headers)
    return Gold(whole, target, bool(code.sites), guide, counts, styled, unseen, by_cells=reading is cells)


def _unseen(gold: Patch, tree: Mapping[str, str], *, complete: bool) -> PathFilter:
    """Without any base file, no path can be checked. With some, only the gold shows that a missing one exists."""
    if complete:
        return lambda path: False
    if not tree:
        return lambda path: True
    created = {edit.target for edit in gold.edits if edit.target != edit.source}
    return ({edit.source for edit in gold.edits if edit.source and edit.source not in tree} - created).__contains__
