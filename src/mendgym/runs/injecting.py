"""Make one repository's injected tasks on all cores or on a cluster, in an order that the seed fixes."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from mendgym.candidates import Skip
from mendgym.factory.batches import Examination, Fate, in_batches
from mendgym.factory.bugs import Bug, Draft
from mendgym.factory.codebase import Codebase
from mendgym.factory.mutations import mutation_drafts
from mendgym.factory.polishing import with_better_statement
from mendgym.factory.rewriting import model_drafts
from mendgym.factory.undoing import undo_drafts
from mendgym.formats.digests import injection_digest
from mendgym.grade.model import Grading
from mendgym.policy.model import Policy, Sampling
from mendgym.runs.ledger import Ledger
from mendgym.runs.parallel import ordered_map
from mendgym.task import Task
from mendgym.turns import in_turns


class Writer(NamedTuple):
    """A model, and how it is asked."""

    policy: Policy
    sampling: Sampling
    concurrency: int = 1


@dataclass(frozen=True, kw_only=True)
class Injection:
    sources: Sequence[str] = ("mutation", "undo")
    joins: bool = True
    """Whether some tasks join two or three mutations."""
    limit: int | None = None
    workers: int = 1
    writer: Writer | None = None
    """For the source "model", and for `rewords`."""
    rewords: bool = False
    """Whether the model writes each statement again."""


def inject(codebase: Codebase, grader: Grading, ledger: Ledger, settings: Injection) -> Iterator[Task | Skip]:
    """Yield what becomes of each bug that the ledger does not have yet, once that is on disk."""
    project, writer = codebase.project, settings.writer
    so_far = ledger.begin(project.repo, _made_from(codebase, settings))
    if settings.limit and so_far.tasks >= settings.limit:
        return
    # A batch that a kill cut short is tried whole again, so that its combinations come out the same.
    batches = (batch for batch in _batches(codebase, settings) if not ledger.settled >= {draft.id for draft in batch})

    def fates_of(batch: Sequence[Draft]) -> list[Fate]:
        made = dict(ordered_map(_made, batch, writer.concurrency if writer else 1, threads=True))
        bugs = {task_id: bug for task_id, bug in made.items() if isinstance(bug, Bug)}
        examined = grader.execute(Examination(codebase, bugs, settings.joins))
        by_draft = ([Fate(name, bug)] if isinstance(bug, Skip) else examined[name] for name, bug in made.items())
        fates = [fate for of_draft in by_draft for fate in of_draft]
        if writer and settings.rewords:
            return [*ordered_map(partial(_reworded, writer), fates, writer.concurrency, threads=True)]
        return fates

    with closing(ordered_map(fates_of, batches, settings.workers, threads=True)) as results:
        for fate in (fate for fates in results for fate in fates if fate.id not in ledger.settled):
            yield ledger.write(project.repo, fate)
            if so_far.tasks == settings.limit:
                return


def _made_from(codebase: Codebase, settings: Injection) -> str:
    project = codebase.project
    tests = project.runtime.runner, *project.runtime.command, *codebase.record.suite.targets
    narrowing = {"kinds": sorted({*codebase.kinds}), "lines": codebase.max_function_lines, "single": not settings.joins}
    return injection_digest(
        project.commit, codebase.seed, settings.sources, tests, hides_tests=codebase.hides_tests, narrowing=narrowing
    )


def _batches(codebase: Codebase, settings: Injection) -> Iterator[list[Draft]]:
    """The sources take turns."""
    streams = []
    if "undo" in settings.sources:
        streams.append(in_batches(undo_drafts(codebase), codebase, grows=False))
    if "mutation" in settings.sources:
        streams.append(in_batches(mutation_drafts(codebase), codebase, grows=True))
    if "model" in settings.sources and (writer := settings.writer):
        streams.append(in_batches(model_drafts(codebase, writer.policy, writer.sampling), codebase, grows=False))
    return in_turns(streams)


def _made(draft: Draft) -> tuple[str, Bug | Skip]:
    return draft.id, draft.make()


def _reworded(writer: Writer, fate: Fate) -> Fate:
    if isinstance(fate.result, Skip):
        return fate
    return fate._replace(result=with_better_statement(fate.result, writer.policy, writer.sampling))
