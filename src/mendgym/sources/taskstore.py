"""Tasks by id, kept on disk: 70,000 tasks with their files would not fit in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.sources.taskfile import BadTask
from mendgym.task import Task


class TaskStore:
    """Thread-safe."""

    def __init__(self, tasks: Iterable[Task | BadTask]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._spans: dict[str, tuple[int, int]] = {}
        self._faults: dict[str, str] = {}
        self.problems: list[str] = []
        for task in tasks:
            if isinstance(task, BadTask):
                self.problems.append(task.message)
                self._faults[task.id] = task.message
            else:
                self._spans[task.id] = self._file.tell(), self._file.write(pickle.dumps(task))
        self._file.flush()

    def __getitem__(self, task_id: str) -> Task:
        if fault := self.fault(task_id):
            raise DataError(fault)
        return unpack(self.packed(task_id))

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def values(self) -> Iterator[Task]:
        return (unpack(self.packed(task_id)) for task_id in self._spans)

    def fault(self, task_id: str) -> str | None:
        """Why replies to this id cannot be scored. A repeated id is a fault: either task could be meant."""
        return self._faults.get(task_id) or (None if task_id in self._spans else f"no task has the id {task_id!r}.")

    def packed(self, task_id: str) -> bytes:
        """The task, ready to send to a worker."""
        start, size = self._spans[task_id]
        return os.pread(self._file.fileno(), size, start)

    def close(self) -> None:
        self._file.close()


@lru_cache(maxsize=32)
def unpack(packed: bytes) -> Task:
    task: Task = pickle.loads(packed)  # written by this process or its parent
    return task
