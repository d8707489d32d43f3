"""Tasks from a run's repositories. They are injected once, into files that a resumed run goes on from."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from mendgym.errors import DataError
from mendgym.factory.codebase import Codebase, split_by_function
from mendgym.factory.injector import RepositoryInjector
from mendgym.factory.measuring import UNFIT, measure
from mendgym.formats.digests import slug
from mendgym.grade.model import Grading
from mendgym.mining.lists import Listed, listed_in
from mendgym.mining.miner import describe_clone
from mendgym.runs.injecting import Injection, inject
from mendgym.runs.ledger import Ledger
from mendgym.runs.output import Event
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Runtime, Task
from mendgym.toolchains.model import Project
from mendgym.train.config import InjectSettings


@dataclass(frozen=True)
class TaskFolder:
    """Where a run keeps the tasks that it makes."""

    path: Path
    grader: Grading
    workers: int
    on_event: Callable[[Event], None]

    def injected(self, name: str, codebase: Codebase, settings: Injection) -> Iterator[Task]:
        """The first `settings.limit` tasks of the codebase, or all that it gives."""
        if not settings.limit:
            return
        path = self.path / f"{name}.jsonl"
        with ExitStack() as stack:
            ledger = Ledger(path, "resume", stack)
            for _ in inject(codebase, self.grader, ledger, replace(settings, workers=self.workers)):
                pass
        count = min(settings.limit, ledger.yields[codebase.project.repo].tasks)
        self.on_event({"kind": "injected", "file": path, "tasks": count})
        yield from islice(load_tasks(path, clones=codebase.project.clone), count)


@dataclass(frozen=True)
class Injected:
    tasks: list[Iterator[Task]] = field(default_factory=list)
    held_out: list[Iterator[Task]] = field(default_factory=list)
    injectors: list[RepositoryInjector] = field(default_factory=list)
    """For the code that is trained on."""


def inject_repositories(settings: InjectSettings, split: str, folder: TaskFolder) -> Injected:
    """Unless whole repositories are held out, a fifth of each one's functions is."""
    trained, held_out = _projects(settings.repos), _projects(settings.held_out)
    if both := trained.keys() & held_out.keys():
        raise DataError(f"{min(both)} is in both inject.repos and inject.held_out.")
    to_train = Injection(sources=sorted(set(settings.sources)), joins=settings.joins, limit=settings.tasks)
    to_hold_out, found = replace(to_train, limit=settings.held_out_tasks), Injected()
    for codebase in _codebases(trained, settings, folder):
        name = f"injected-{slug(codebase.project.repo)}"
        if not held_out:
            codebase, unseen = split_by_function(codebase, split)
            found.held_out.append(folder.injected(f"{name}-{split}", unseen, to_hold_out))
            name += f"-without-{split}"
        found.tasks.append(folder.injected(name, codebase, to_train))
        found.injectors.append(RepositoryInjector(codebase, folder.grader))
    for codebase in _codebases(held_out, settings, folder):
        found.held_out.append(folder.injected(f"injected-{slug(codebase.project.repo)}", codebase, to_hold_out))
    return found


def _projects(paths: tuple[Path, ...]) -> dict[str, Project]:
    """By name, the last commit of each clone, whether it is named itself or in a list."""

    def project_of(listed: Listed) -> Project:
        clone, name = describe_clone(listed.folder)
        return Project(Runtime(), clone=clone, commit="HEAD", repo=listed.name or name)

    projects: dict[str, Project] = {}
    for project in map(project_of, listed_in(paths)):
        if (first := projects.setdefault(project.repo, project)).clone != project.clone:
            raise DataError(f"{first.clone} and {project.clone} are both called {project.repo}. Name them in a list.")
    return projects


def _codebases(projects: dict[str, Project], settings: InjectSettings, folder: TaskFolder) -> list[Codebase]:
    """A repository whose tests do not run is left out with a warning, unless all are."""
    found: list[Codebase] = []
    for name, project in projects.items():
        folder.on_event({"kind": "measuring", "repo": name})
        try:
            codebase = measure(project, folder.grader)
        except UNFIT as error:
            if not found and name == [*projects][-1]:
                raise
            folder.on_event({"kind": "warning", "message": f"{name} is left out. {error}"})
        else:
            found.append(replace(codebase, kinds=settings.kinds, max_function_lines=settings.max_function_lines))
    return found
