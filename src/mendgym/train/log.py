"""The log of a training run. docs/formats.md is the reference."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mendgym.errors import DataError
from mendgym.formats.versions import TRAIN
from mendgym.runs.output import LOG_NAME, Event, Output, stored_rows
from mendgym.train.config import Config
from mendgym.train.groups import Group, Sample
from mendgym.train.metrics import Metrics
from mendgym.verdict import REWARD_VERSION

# A run may go on with other values for these. Paths may move too: the digest stands for what they held.
_ADJUSTABLE = (
    *("rounds", "keep_checkpoints", "max_unscored", "evaluation.", "sandbox.", "trl.report_to", "trl.run_name"),
    *("model.sample_batch", "model.update_batch", "repair.tasks", "repair.clones", "drift.scripts"),
    *("drift.repos", "drift.real_tasks", "warm_start.episodes", "warm_start.adapters"),
    *("inject.repos", "inject.held_out", "model.cpu_bf16"),
)


class TrainingLog:
    """Only one process at a time may hold a run's folder."""

    def __init__(self, folder: Path, on_event: Callable[[Event], None]) -> None:
        self.path, self._on_event = folder / LOG_NAME, on_event
        self.history: list[Metrics] = []
        self.reward_version = REWARD_VERSION  # of the last event that `rewind` kept
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            os.close(self._lock)
            raise DataError(f"{folder} is in use by another training run.") from error
        self.path.touch()
        self._output = Output(self.path, "resume")
        try:
            self.started = next(read_log(self.path), {})
        except DataError:
            self.close()
            raise

    def require_same(self, settings: Mapping[str, Any]) -> None:
        """Raises `DataError` if the folder holds a run that was started with other settings."""
        if not (started := self.started.get("settings")):
            raise DataError(f"{self.path} is missing or empty, so the checkpoints beside it cannot be resumed.")
        for key in {**started, **settings}:
            was = started.get(key)
            if was != settings.get(key) and not key.startswith(_ADJUSTABLE):
                raise DataError(f"{self.path.parent} was started with another {key} ({was}). Use another folder.")

    def rewind(self, size: int) -> None:
        """Drop what was written after the last checkpoint: it is about to be played again."""
        if self.path.stat().st_size < size:
            raise DataError(f"{self.path} is shorter than when the last checkpoint was made.")
        os.truncate(self.path, size)
        self.history = []
        for event in read_log(self.path):
            self.reward_version = event["reward_version"]
            if event["kind"] == "round" and self.reward_version == REWARD_VERSION:
                self.history.append(event["metrics"])

    def note_new_reward(self, round_number: int) -> None:
        message = (
            f"Up to round {round_number}, the figures come from version {self.reward_version} of the reward. Later "
            f"ones come from version {REWARD_VERSION}, so the two cannot be compared."
        )
        self.write("warning", round_number, message=message)

    def write(self, kind: str, round_number: int, **fields: Any) -> None:
        event = TRAIN.stamp({"kind": kind, "round": round_number, **fields, "reward_version": REWARD_VERSION})
        self._output.write(event)
        if kind == "round":
            self.history.append(fields["metrics"])
        self._on_event(event)

    def write_group(self, round_number: int, role: str, stage: str, group: Group) -> None:
        about = {"role": role, "stage": stage, "instance_id": group.name, "source": group.source}
        about |= {"category": group.category, "gold": group.task.gold if group.task else ""}
        self.write("group", round_number, **about, messages=group.prompt, samples=[*map(_logged, group.samples)])

    def sync(self) -> int:
        """Put the log on disk, and return its size."""
        with self.path.open("rb") as file:
            os.fsync(file.fileno())
        return self.path.stat().st_size

    def close(self) -> None:
        self._output.close()
        os.close(self._lock)


def _logged(sample: Sample) -> dict[str, Any]:
    """An episode of several turns also has the messages between its prompt and its last reply."""
    row = {**sample.facts, "reply": sample.reply.text, "outcome": sample.outcome, "reward": sample.reward}
    first, last = sample.trajectory.turns[0], sample.trajectory.turns[-1]
    between = last.messages[len(first.messages) :]
    return row | {"earlier": between, "ending": sample.trajectory.ending} if between else row


def started_with(folder: Path) -> dict[str, Any]:
    """The settings of the run in this folder, if it has a checkpoint to go on from."""
    if not (any(folder.glob("checkpoints/round-*")) and (folder / LOG_NAME).is_file()):
        return {}
    return dict(next(read_log(folder / LOG_NAME), {}).get("settings", {}))


def read_log(path: Path) -> Iterator[Event]:
    """A last line that is still being written, or that a kill cut short, is left out."""
    return stored_rows(path, TRAIN)


def flat_settings(config: Config) -> dict[str, Any]:
    """As JSON values under dotted keys."""
    return dict(_flat(TypeAdapter(Config).dump_python(config, mode="json", by_alias=True)))


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
