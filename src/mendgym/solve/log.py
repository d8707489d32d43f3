"""The append-only log of a run. It is also how a killed run resumes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mendgym.errors import DataError
from mendgym.runs.output import IfExists, Output

FORMAT_VERSION = 1
LOG_NAME = "log.jsonl"

Event = dict[str, Any]


class RunLog:
    """Thread-safe. Each event has a task, a kind, and a number that counts the events of that kind for that task."""

    def __init__(
        self, folder: Path, if_exists: IfExists, settings: Mapping[str, object], on_event: Callable[[Event], None]
    ) -> None:
        self._output = Output(folder / LOG_NAME, if_exists)
        self._on_event = on_event
        self._lock = threading.Lock()
        self._earlier: dict[tuple[str, str], list[Event]] = defaultdict(list)
        self.tokens = 0
        for event in self._output.finished_rows():
            check_version(event, self._output.path)
            self._count(event)
            self._earlier[event["instance_id"], event["kind"]].append(
                {k: v for k, v in event.items() if k != "messages"}
            )
        if (started := self.earlier("", "settings", 0)) and (
            changed := [k for k in settings if started.get(k) != settings[k]]
        ):
            raise DataError(
                f"{folder} was started with another {changed[0]} ({started.get(changed[0])}). Use another folder."
            )
        self.write("", "settings", 0, settings)

    def earlier(self, task: str, kind: str, number: int) -> Event | None:
        events = self._earlier.get((task, kind), ())
        return events[number] if number < len(events) else None

    def write(self, task: str, kind: str, number: int, fields: Mapping[str, object]) -> None:
        """Unless an earlier run already did."""
        if not self.earlier(task, kind, number):
            event = {"mendgym_run": FORMAT_VERSION, "instance_id": task, "kind": kind, "number": number, **fields}
            with self._lock:
                self._output.write(event)
                self._count(event)
            self._on_event(event)

    def close(self) -> None:
        self._output.close()

    def _count(self, event: Event) -> None:
        if event["kind"] == "call":
            self.tokens += event["prompt_tokens"] + event["completion_tokens"]


def check_version(event: Event, path: Path) -> None:
    if event.get("mendgym_run") != FORMAT_VERSION:
        raise DataError(f"{path} is not a run log that this mendgym can read.")
