"""One folder for each round, which exists whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from mendgym.drift.curriculum import Curriculum
from mendgym.errors import DataError
from mendgym.formats.versions import CHECKPOINT
from mendgym.sources.taskfile import task_from_row, task_to_row
from mendgym.train.groups import Question
from mendgym.train.state import State


class Checkpoint(NamedTuple):
    folder: Path
    state: State
    log_bytes: int


def _rounds(run: Path) -> list[Path]:
    found = (path for path in (run / "checkpoints").glob("round-*") if path.name[len("round-") :].isdecimal())
    return sorted(found, key=lambda path: int(path.name[len("round-") :]))


def save_checkpoint(run: Path, state: State, log_bytes: int, save_model: Callable[[Path], None]) -> Path:
    partial = run / "checkpoints/partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    save_model(partial)
    state.curriculum.save(partial / "curriculum.json")
    saved = {
        "seed": state.seed,
        "round": state.round,
        "log_bytes": log_bytes,
        "drawn": state.drawn,
        "owed": state.owed,
        "recent": state.recent,
        "revisits": state.revisits,
        "sometimes_solved": [*map(task_to_row, state.sometimes_solved)],
        "made": state.made,
        "retries": [{"task": task_to_row(retry.task), "messages": retry.prompt} for retry in state.retries],
    }
    (partial / "state.json").write_text(json.dumps(CHECKPOINT.stamp(saved), default=str))
    _sync([*partial.rglob("*"), partial])
    folder = partial.rename(partial.with_name(f"round-{state.round:05}"))
    _sync([folder.parent])
    return folder


def latest_checkpoint(run: Path) -> Checkpoint | None:
    if not (folders := _rounds(run)):
        return None
    path = folders[-1] / "state.json"
    try:
        saved = CHECKPOINT.read(json.loads(path.read_bytes()), path)
        state = State(
            Curriculum.load(path.with_name("curriculum.json")),
            retries=[Question(task_from_row(retry["task"]), retry["messages"], "retry") for retry in saved["retries"]],
            sometimes_solved=[*map(task_from_row, saved["sometimes_solved"])],
            **{name: saved[name] for name in ("seed", "round", "drawn", "owed", "recent", "revisits", "made")},
        )
        return Checkpoint(path.parent, state, saved["log_bytes"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Delete its folder to go on from the round before.") from error


def publish(run: Path, checkpoint: Path, roles: Iterable[str], keep: int) -> None:
    """Copy the adapters to where users load them from, and drop all but the last `keep` checkpoints."""
    for role in roles:
        target = run / "adapters" / role
        target.mkdir(parents=True, exist_ok=True)
        for path in (checkpoint / role).iterdir():
            Path(shutil.copyfile(path, target / ".partial")).replace(target / path.name)
    discarded = run / "checkpoints/discarded"
    for old in _rounds(run)[:-keep]:
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(old.rename(discarded))  # so that a kill leaves no half of a round's folder


def _sync(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
