"""The tasks of a run, and what its generator breaks, checked before the model loads."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from mendgym.drift.lab import Lab
from mendgym.errors import DataError
from mendgym.formats.digests import TaskSetDigest, training_data_digest
from mendgym.injector import Injector, Injectors
from mendgym.similarity.gold import prepare_gold
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task
from mendgym.train.breakable import breakables
from mendgym.train.config import Config
from mendgym.train.repositories import Injected, TaskFolder, inject_repositories

_NOTHING = Injectors(())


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

    def order(self, seed: int, epoch: int) -> list[int]:
        """The positions, shuffled."""
        return random.Random(f"{seed} {epoch} order").sample(range(len(self)), len(self))

    def close(self) -> None:
        self._store.close()


@dataclass(frozen=True)
class Data:
    tasks: TaskSet
    """The user's, and the seeded ones."""
    real: TaskSet
    held_out: Mapping[str, TaskSet]
    injector: Injector = _NOTHING
    unseen: Injector = _NOTHING
    """For the scripts and functions that are held out."""
    factory: Injector = _NOTHING
    """For all the code that is trained on, whether or not the generator breaks it."""
    contents: Mapping[str, str] = field(default_factory=dict)
    """By name, the text of each script and the commit of each repository that the generator breaks."""

    @property
    def digest(self) -> str:
        return training_data_digest(self.tasks.digest, self.real.digest, self.contents)

    def by_id(self, task_id: str) -> Task:
        """A task that is trained on."""
        task_set = self.real if task_id in self.real.ids else self.tasks
        return task_set[task_set.ids.index(task_id)]

    def close(self) -> None:
        for task_set in (self.tasks, self.real, *self.held_out.values()):
            task_set.close()


def load_data(config: Config, lab: Lab, folder: TaskFolder) -> Data:
    """Injected tasks, and those that self-play needs, are made once, into `folder`."""

    def read(paths: Iterable[Path]) -> Iterator[Task]:
        for path in paths:
            for task in load_tasks(path, clones=config.repair.clones):
                if config.agent and not task.fail_to_pass:
                    raise DataError(f"{path}: task {task.id} has no tests, which an agent is paid by. Validate it.")
                if config.repair.reward == "tests" and not task.fail_to_pass:
                    raise DataError(f'{path}: task {task.id} has no tests. Validate it, or use the reward "both".')
                yield task

    drift, evaluation = config.drift, config.evaluation
    own_names = [*(["injected"] if config.inject else []), *(["seeded", "real"] if drift else [])]
    names = [*own_names, *(path.stem for path in evaluation.tasks)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise DataError(f"evaluation.tasks: names label the figures, and there would be two sets called {repeated!r}.")
    held_out = {path.stem: TaskSet(read([path])) for path in evaluation.tasks}
    injected = inject_repositories(config.inject, evaluation.split, folder) if config.inject else Injected()
    found = breakables(config, drift, lab, folder) if drift else []
    tasks = TaskSet(chain(read(config.repair.tasks), *injected.tasks, *(one.seeded for one in found)))
    real = TaskSet(chain(read(drift.real_tasks if drift else ()), *(one.real for one in found)))
    if drift and drift.real_share and not real:
        raise DataError(
            "drift.real_share needs real tasks, and no commit could be undone. Give drift.real_tasks, or 0."
        )
    for name in own_names:
        parts = injected.held_out if name == "injected" else [one.held_out.get(name, ()) for one in found]
        if made := TaskSet(chain.from_iterable(parts)):
            held_out[name] = made
        else:
            made.close()
    injector, unseen = Injectors([one.injector for one in found]), Injectors([one.unseen for one in found])
    contents = {name: content for one in found for name, content in one.contents.items()}
    return _checked(Data(tasks, real, held_out, injector, unseen, Injectors([injector, *injected.injectors]), contents))


def _checked(data: Data) -> Data:
    trained = {*data.tasks.ids, *data.real.ids}
    if not trained:
        raise DataError("there is no task to train on.")
    for name, task_set in data.held_out.items():
        if shared := trained.intersection(task_set.ids):
            raise DataError(f"task {min(shared)} is trained on, and is also in the held-out set {name}.")
    return data
