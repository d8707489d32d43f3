"""The tasks and scripts of a run, checked before the model loads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from mendgym.candidates import Candidate, Skip
from mendgym.drift.candidates import real_candidates, seeded_candidates
from mendgym.drift.corpus import scripts as bundled_scripts
from mendgym.drift.lab import Lab
from mendgym.errors import DataError
from mendgym.formats.digests import TaskSetDigest, training_data_digest
from mendgym.runs.sifting import sift
from mendgym.similarity.gold import prepare_gold
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task
from mendgym.train.config import Config

_TASK_SEED = 0  # not the run's own, so that runs with different seeds are measured on the same tasks


class TaskSet:
    """Tasks on disk, by position."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self.ids: list[str] = []
        self.digest = TaskSetDigest()
        self._store = TaskStore(self._listed(tasks))

    def _listed(self, tasks: Iterable[Task]) -> Iterator[Task]:
        seen = set()
        for task in tasks:
            if task.id in seen:
                raise DataError(f"the id {task.id!r} is in two of the run's task files.")
            prepare_gold(task)
            seen.add(task.id)
            self.ids.append(task.id)
            self.digest.add(task.id, task.gold)
            yield task

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, at: int) -> Task:
        return self._store[self.ids[at]]

    def __iter__(self) -> Iterator[Task]:
        return (self._store[name] for name in self.ids)

    def close(self) -> None:
        self._store.close()


@dataclass(frozen=True)
class Data:
    scripts: Mapping[str, str]
    tasks: TaskSet
    """The user's, and the seeded ones."""
    real: TaskSet
    held_out: Mapping[str, TaskSet]
    unseen: Mapping[str, str] = field(default_factory=dict)
    """The scripts that are held out."""

    @property
    def digest(self) -> str:
        return training_data_digest(self.tasks.digest, self.real.digest, self.scripts)

    def by_id(self, task_id: str) -> Task:
        """A task that is trained on."""
        task_set = self.real if task_id in self.real.ids else self.tasks
        return task_set[task_set.ids.index(task_id)]

    def close(self) -> None:
        for task_set in (self.tasks, self.real, *self.held_out.values()):
            task_set.close()


def load_data(config: Config, lab: Lab, folder: Path, workers: int) -> Data:
    """Drift tasks are made once, into `folder`."""

    def made(name: str, candidates: Iterable[Candidate | Skip], limit: int | None) -> Iterator[Task]:
        path = folder / f"{name}.jsonl"
        if limit == 0:
            return
        if limit is None or not path.exists() or path.read_bytes().count(b"\n") < limit:
            for _ in sift(candidates, path, "resume", workers=workers, limit=limit):
                pass
        yield from islice(load_tasks(path), limit)

    def read(paths: Iterable[Path]) -> Iterator[Task]:
        for path in paths:
            for task in load_tasks(path, clones=config.repair.clones):
                if config.repair.reward == "tests" and not task.fail_to_pass:
                    raise DataError(f'{path}: task {task.id} has no tests. Validate it, or use the reward "both".')
                yield task

    drift, evaluation = config.drift, config.evaluation
    held_out = {path.stem: TaskSet(read([path])) for path in evaluation.tasks}
    if len(held_out) < len(evaluation.tasks) or (drift and held_out.keys() & {"seeded", "real"}):
        raise DataError('evaluation.tasks: names label the figures, so none may repeat, or be "seeded" or "real".')
    if not drift:
        return _checked(Data({}, TaskSet(read(config.repair.tasks)), TaskSet(()), held_out))
    scripts = {path.stem: lab.read(path) for path in drift.scripts} or bundled_scripts("train")
    if len(scripts) < len(drift.scripts):
        raise DataError("drift.scripts: two scripts have the same name, so their tasks could not be told apart.")
    for name in scripts if drift.scripts else list(scripts)[:1]:
        lab.require_fit(scripts[name], name)
    unseen, names = bundled_scripts("test"), ("seeded-train", "seeded-test")
    if is_validating := evaluation.split == "validation":
        (scripts, unseen), names = for_validation(scripts), ("seeded-rest", "seeded-validation")
    seeded = made(names[0], seeded_candidates(lab, scripts, _TASK_SEED), drift.seeded_tasks)
    tasks = TaskSet(chain(read(config.repair.tasks), seeded))
    real = TaskSet(made("real-train", real_candidates(lab, "train"), None if drift.real_share else 0))
    if evaluation.seeded_tasks:
        candidates = seeded_candidates(lab, unseen, _TASK_SEED)
        held_out["seeded"] = TaskSet(made(names[1], candidates, evaluation.seeded_tasks))
    if evaluation.real and not is_validating:
        held_out["real"] = TaskSet(made("real-test", real_candidates(lab, "test"), None))
    return _checked(Data(scripts, tasks, real, held_out, unseen))


def for_validation(scripts: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The scripts to train on, and every fourth one, to choose settings by."""
    if len(scripts) < 2:
        raise DataError('evaluation.split = "validation" needs at least two scripts.')
    aside = sorted(scripts)[1::4]
    return {name: text for name, text in scripts.items() if name not in aside}, {name: scripts[name] for name in aside}


def _checked(data: Data) -> Data:
    trained = {*data.tasks.ids, *data.real.ids}
    if not trained:
        raise DataError("there is no task to train on.")
    for name, task_set in data.held_out.items():
        if shared := trained.intersection(task_set.ids):
            raise DataError(f"task {min(shared)} is trained on, and is also in the held-out set {name}.")
    return data
