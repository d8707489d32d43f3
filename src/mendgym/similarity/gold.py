"""Prepare a task's gold patch once: apply it, and decide which kind of change it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from mendgym.errors import DataError
from mendgym.filekinds import Kind, is_source, kind_of
from mendgym.patch.model import Patch, PatchError, Refusal
from mendgym.patch.parse import parse_diff
from mendgym.similarity.compare import Target
from mendgym.similarity.reading import PathFilter, Reading
from mendgym.task import Task

Comparison = tuple[float, dict[str, float], str | None]  # the similarity, its terms, and any syntax error
_HARMLESS_REPAIRS = frozenset({"line_number", "line_endings", "bom"})


@dataclass(frozen=True)
class Gold:
    reading: Reading
    target: Target
    is_code: bool  # False where it changes only comments, docs or spacing
    names: frozenset[str]
    counts: PathFilter  # the files whose changes are compared
    styled: PathFilter  # the files whose wording is compared, which include those
    unseen: PathFilter
    compared: dict[str, Comparison] = field(default_factory=dict)  # by canonical diff

    @cached_property
    def compiles(self) -> bool:
        """If not, it uses syntax that this Python cannot read, and replies may too."""
        return self.reading.code(self.counts)[1] is None


@lru_cache(maxsize=64)
def prepare_gold(task: Task) -> Gold:
    """Raises `DataError` if the task has no gold patch that applies."""
    tree = task.tree
    try:
        patch = Patch(tuple(edit for edit in parse_diff(task.gold).edits if not edit.binary))
        unseen = _unseen(patch, tree, complete=bool(task.clone))
        reading = Reading.of(patch, tree, unseen, strict=False)
        if repair := next((repair for repair in reading.repairs if repair.kind not in _HARMLESS_REPAIRS), None):
            raise PatchError(Refusal.DOES_NOT_APPLY, f"It would need a repair ({repair}).")
    except PatchError as error:
        raise DataError(f"task {task.id}: the gold patch is unusable. {error}") from error
    paths = reading.paths
    tests = {path for path in paths if kind_of(path) is Kind.TEST}

    def is_source_or_gold_test(path: str) -> bool:
        return is_source(path) or path in tests

    def is_source_or_gold(path: str) -> bool:
        return is_source(path) or path in paths

    def is_text(path: str) -> bool:
        return kind_of(path) is not Kind.TEST or path in paths

    def is_source_or_gold_doc(path: str) -> bool:
        return is_source_or_gold(path) and path not in tests

    counts: PathFilter
    styled: PathFilter
    if sites := reading.code(is_source, check_syntax=False)[0]:
        counts, styled = is_source, is_source_or_gold_doc
    elif sites := reading.code(is_source_or_gold_test, check_syntax=False)[0]:
        counts, styled = is_source_or_gold_test, is_source_or_gold
    else:
        counts = styled = is_text
    is_code = bool(sites)
    target = Target.of(sites or reading.text(counts), reading.written(styled))
    names = frozenset(token for row in target.rows for token in row)
    return Gold(reading, target, is_code, names, counts, styled, unseen)


def _unseen(gold: Patch, tree: Mapping[str, str], *, complete: bool) -> PathFilter:
    """Without any base file, no path can be checked. With some, only the gold shows that a missing one exists."""
    if complete:
        return lambda path: False
    if not tree:
        return lambda path: True
    created = {edit.target for edit in gold.edits if edit.target != edit.source}
    return ({edit.source for edit in gold.edits if edit.source and edit.source not in tree} - created).__contains__
