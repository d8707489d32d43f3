"""Choose, from patches that resolved a task, those that are worth comparing others with."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

from mendgym.similarity.gold import Gold, prepare_gold, prepare_passing
from mendgym.task import Task


def with_passing(task: Task, diffs: Iterable[str], most: int) -> Task:
    """Each different fix once, the commonest first, and without its tests, docs and litter.

    Raises `DataError` if a diff does not apply to the task.
    """
    counts: Counter[Hashable] = Counter()
    shortest: dict[Hashable, str] = {}
    for diff, count in Counter((*task.passing_patches, *diffs)).items():
        for fix in prepare_passing(replace(task, passing_patches=(diff,))):
            code, key = "".join(file.render() for file in fix.reading.files if fix.counts(file.path)), _program(fix)
            counts[key] += count
            shortest[key] = min(shortest.get(key, code), code, key=len)
    del counts[_program(prepare_gold(task))]
    return replace(task, passing_patches=tuple(filter(None, (shortest[key] for key, _ in counts.most_common(most)))))


def _program(fix: Gold) -> Hashable:
    """The same for two fixes that differ only in comments and layout."""
    return tuple((site.path, tuple(site.removed), tuple(site.rows)) for site in fix.target.sites)
