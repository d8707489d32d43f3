"""What the generator breaks in a run, with the tasks that are made from it beforehand, without a model."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mendgym.candidates import Candidate, Skip
from mendgym.drift.candidates import real_candidates, seeded_candidates
from mendgym.drift.corpus import scripts as bundled_scripts
from mendgym.drift.injector import ScriptInjector
from mendgym.drift.lab import Lab
from mendgym.errors import DataError
from mendgym.factory.codebase import Codebase, split_by_function
from mendgym.factory.injector import RepositoryInjector
from mendgym.formats.digests import slug
from mendgym.injector import Injector
from mendgym.runs.injecting import Injection
from mendgym.runs.sifting import sift
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task
from mendgym.train.config import Config, DriftSettings
from mendgym.train.repositories import TaskFolder

_TASK_SEED = 0  # not the run's own, so that runs with different seeds are measured on the same tasks
_MOST_UNDONE = 100


@dataclass(frozen=True, kw_only=True)
class Breakable:
    injector: Injector
    unseen: Injector
    """For the part that is held out."""
    contents: Mapping[str, str]
    """By name, a script's text or a repository's commit."""
    seeded: Iterable[Task]
    real: Iterable[Task]
    held_out: Mapping[str, Iterable[Task]]


def breakables(config: Config, drift: DriftSettings, lab: Lab, folder: TaskFolder) -> list[Breakable]:
    """The repositories, and the scripts unless only repositories are named. Tasks are made once, into `folder`."""
    found = [_repository(path, config, drift, folder) for path in drift.repos]
    if len({name for one in found for name in one.contents}) < len(found):
        raise DataError("drift.repos: two repositories have the same name, so their tasks could not be told apart.")
    return [_scripts(config, drift, lab, folder), *found] if drift.scripts or not found else found


def for_validation(scripts: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The scripts to train on, and every fourth one, to choose settings by."""
    if len(scripts) < 2:
        raise DataError('evaluation.split = "validation" needs at least two scripts.')
    aside = sorted(scripts)[1::4]
    return {name: text for name, text in scripts.items() if name not in aside}, {name: scripts[name] for name in aside}


def _scripts(config: Config, drift: DriftSettings, lab: Lab, folder: TaskFolder) -> Breakable:
    def made(name: str, candidates: Iterable[Candidate | Skip], limit: int | None) -> Iterator[Task]:
        path = folder.path / f"{name}.jsonl"
        if limit == 0:
            return
        if limit is None or not path.exists() or path.read_bytes().count(b"\n") < limit:
            for _ in sift(candidates, path, "resume", workers=folder.workers, limit=limit):
                pass
        yield from islice(load_tasks(path), limit)

    evaluation = config.evaluation
    scripts = {path.stem: lab.read(path) for path in drift.scripts} or bundled_scripts("train")
    if len(scripts) < len(drift.scripts):
        raise DataError("drift.scripts: two scripts have the same name, so their tasks could not be told apart.")
    for name in scripts if drift.scripts else list(scripts)[:1]:
        lab.require_fit(scripts[name], name)
    unseen, names = bundled_scripts("test"), ("seeded-train", "seeded-test")
    if is_validating := evaluation.split == "validation":
        (scripts, unseen), names = for_validation(scripts), ("seeded-rest", "seeded-validation")
    held_out = {}
    if evaluation.seeded_tasks:
        held_out["seeded"] = made(names[1], seeded_candidates(lab, unseen, _TASK_SEED), evaluation.seeded_tasks)
    if evaluation.real and not is_validating:
        held_out["real"] = made("real-test", real_candidates(lab, "test"), None)
    return Breakable(
        injector=ScriptInjector(scripts, lab, config.model.compact),
        unseen=ScriptInjector(unseen, lab, config.model.compact),
        contents=scripts,
        seeded=made(names[0], seeded_candidates(lab, scripts, _TASK_SEED), drift.seeded_tasks),
        real=made("real-train", real_candidates(lab, "train"), None if drift.real_share else 0),
        held_out=held_out,
    )


def _repository(clone: Path, config: Config, drift: DriftSettings, folder: TaskFolder) -> Breakable:
    """Its seeded tasks are mutations. Its real ones are undone commits, unless the run names real tasks of its own."""

    def made(name: str, codebase: Codebase, source: str, limit: int) -> Iterator[Task]:
        settings = Injection(sources=[source], limit=limit)
        return folder.injected(f"{slug(codebase.project.repo)}-{name}", codebase, settings)

    grader, split = folder.grader, config.evaluation.split
    whole = RepositoryInjector.of(clone, grader).codebase
    trained, unseen = split_by_function(whole, split)
    seeded, to_hold_out = (
        math.ceil(n / len(drift.repos)) for n in (drift.seeded_tasks, config.evaluation.seeded_tasks)
    )
    if not (injector := RepositoryInjector(trained, grader)).topics:
        raise DataError(f"drift.repos: the tests of {clone} reach no function that could be broken.")
    return Breakable(
        injector=injector,
        unseen=RepositoryInjector(unseen, grader),
        contents={whole.project.repo: whole.project.commit},
        seeded=made(f"without-{split}", trained, "mutation", seeded),
        real=made(
            f"undone-without-{split}", trained, "undo", _MOST_UNDONE if drift.real_share and not drift.real_tasks else 0
        ),
        held_out={"seeded": made(split, unseen, "mutation", to_hold_out)} if to_hold_out else {},
    )
