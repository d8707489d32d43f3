"""The append-only log of a run. It is also how a killed run resumes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from mendgym.errors import DataError
from mendgym.formats.versions import RUN
from mendgym.runs.output import LOG_NAME, Event, IfExists, Output, stored_rows
from mendgym.sources.rows import read_rows


class Journal:
    """Thread-safe. Each event has a task, a kind, and a number that counts the events of that kind for that task."""

    def __init__(self, earlier: Iterable[Event], keep: Callable[[Event], None]) -> None:
        self._keep = keep
        self._lock = threading.Lock()
        self._earlier: dict[str, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
        self.tokens = 0
        for event in earlier:
            self._count(event)
            self._earlier[event["instance_id"]][event["kind"]].append({k: event[k] for k in event if k != "messages"})

    def earlier(self, task: str, kind: str, number: int) -> Event | None:
        events = self._earlier.get(task, {}).get(kind, ())
        return events[number] if number < len(events) else None

    def all_earlier(self, task: str) -> list[Event]:
        return [event for events in self._earlier.get(task, {}).values() for event in events]

    def write(self, task: str, kind: str, number: int, fields: Mapping[str, object]) -> None:
        """Unless an earlier run already did."""
        if not self.earlier(task, kind, number):
            event = RUN.stamp({"instance_id": task, "kind": kind, "number": number, **fields})
            with self._lock:
                self._keep(event)
                self._count(event)

    def _count(self, event: Event) -> None:
        if event["kind"] == "call":
            self.tokens += event["prompt_tokens"] + event["completion_tokens"]


class RunLog(Journal):
    """A journal in a run's folder."""

    def __init__(
        self, folder: Path, if_exists: IfExists, settings: Mapping[str, object], on_event: Callable[[Event], None]
    ) -> None:
        self._output = output = Output(folder / LOG_NAME, if_exists)

        def keep(event: Event) -> None:
            output.write(event)
            on_event(event)

        super().__init__(output.finished_rows(RUN), keep)
        if started := self.earlier("", "settings", 0):
            for name, value in settings.items():
                if (was := started.get(name)) != value:
                    raise DataError(f"{folder} was started with another {name} ({was}). Use another folder.")
        self.write("", "settings", 0, settings)

    def require_unchanged(self, digests: Mapping[str, str]) -> None:
        """`digests` are those of the problems as they are now."""
        for task, digest in digests.items():
            if (self.earlier(task, "located", 0) or {}).get("problem", digest) != digest:
                raise DataError(f"task {task} has changed since {self._output.path.parent} began. Use another folder.")

    def close(self) -> None:
        self._output.close()


def starting_event(folder: Path) -> Event:
    """The settings of the run in this folder. It is empty if there is no run."""
    path = folder / LOG_NAME
    return next(stored_rows(path, RUN), {}) if path.is_file() else {}


def read_events(path: Path) -> Iterator[Event]:
    for row in read_rows(path):
        if row.problem:
            raise DataError(f"{row.place}: {row.problem}. If the run was killed, resume it first.")
        yield RUN.read(row.values, row.place)
