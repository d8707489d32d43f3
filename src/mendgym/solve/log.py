"""The append-only log of a run. It is also how a killed run resumes."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from mendgym.episodes.trajectory import Trajectory, Turn, turn_from_row
from mendgym.errors import DataError
from mendgym.formats.versions import RUN
from mendgym.runs.output import LOG_NAME, Event, IfExists, Output, stored_rows
from mendgym.sources.rows import read_rows

_BULKY = ("messages", "turn")  # and not needed in order to resume


class Journal:
    """Thread-safe. Each event has a task, a kind, and a number that counts the events of that kind for that task."""

    def __init__(self, earlier: Iterable[Event], keep: Callable[[Event], None]) -> None:
        self._keep = keep
        self._lock = threading.Lock()
        self._earlier: dict[str, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Counter[tuple[str, str]] = Counter()
        self.tokens = 0
        for event in earlier:
            self._count(event)
            self._earlier[event["instance_id"]][event["kind"]].append({k: event[k] for k in event if k not in _BULKY})

    def earlier(self, task: str, kind: str, number: int) -> Event | None:
        events = self._earlier.get(task, {}).get(kind, ())
        return events[number] if number < len(events) else None

    def count(self, task: str, kind: str) -> int:
        """Of this run and of the earlier ones."""
        return self._counts[task, kind]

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
        self._counts[event["instance_id"], event["kind"]] += 1
        if event["kind"] in ("call", "relayed"):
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


class RelayedTurns:
    """Puts the turns of harnesses' episodes together again, from a log's events."""

    def __init__(self) -> None:
        self._by_task: dict[str, list[Turn]] = {}

    def add(self, event: Event) -> None:
        """An episode that a kill cut short gives way to the next."""
        if event["number"] == event["first"]:
            self._by_task[event["instance_id"]] = []
        turns = self._by_task[event["instance_id"]]
        turns.append(turn_from_row(event["turn"], turns))

    def finish(self, episode: Event) -> Trajectory:
        turns, (first, end) = self._by_task.pop(episode["instance_id"], []), episode["relayed"]
        about = {name: episode[name] for name in ("ending", "exit_code", "output")}
        return Trajectory(turns=turns if end > first else [], **about)

    def unfinished(self) -> dict[str, Trajectory]:
        return {task: Trajectory(turns=turns) for task, turns in self._by_task.items()}
