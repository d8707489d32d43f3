"""Every stored format, with its version and the upgrades that bring older rows up to date.

To change a format, write a function that turns an old row into a new one, and list it in the table at the end under
the last version that needs it. Raise the version too if an older mendgym would misread the new rows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mendgym.errors import DataError

Row = dict[str, Any]


@dataclass(frozen=True)
class Format:
    key: str
    """The column that holds a row's version: its stamp."""
    noun: str
    """What messages call a row."""
    version: int
    upgrades: Mapping[int, Sequence[Callable[[Row], Row]]] = field(default_factory=dict)
    """A row gets the upgrades under its own version, then those under each later one.

    So those under the current version also get today's rows, whose meaning they must keep.
    """

    def stamp(self, fields: Mapping[str, Any], version: int = 0) -> Row:
        """The row to store. The stamp comes first, which is how a line that a kill cut short is recognised.

        A row that needs nothing of the latest version may be given an older one, so that older releases can read it.
        """
        return {self.key: version or self.version, **fields}

    def has_stamped(self, row: Mapping[str, Any]) -> bool:
        """Whether the row is of this format. In a table, other rows have None or NaN in the stamp's column."""
        version = row.get(self.key)
        return bool(version) and str(version) != "nan"

    def read(self, row: Mapping[str, Any], place: object) -> Row:
        """The row, up to date. Raises `DataError`, naming `place`, if it is of another format or a newer version."""
        try:
            return self.upgrade(row)
        except ValueError as error:
            raise DataError(f"{place}: {error}.") from error

    def upgrade(self, row: Mapping[str, Any]) -> Row:
        """`read`, for a caller that names the place itself. Raises `ValueError` with the cause."""
        stored_version = self.version_of(row)
        upgraded = {**row, self.key: self.version}
        for version in range(stored_version, self.version + 1):
            for upgrade in self.upgrades.get(version, ()):
                upgraded = upgrade(upgraded)
        return upgraded

    def version_of(self, row: Mapping[str, Any]) -> int:
        """The version that the row was stored in. Raises `ValueError` as `upgrade` does."""
        if not isinstance(row, Mapping):
            raise ValueError(f"not {self.noun}, nor any JSON object")
        if not self.has_stamped(row):
            actual = next((other.noun for other in FORMATS if other.has_stamped(row)), f"a row without {self.key!r}")
            raise ValueError(f"not {self.noun}, but {actual}")
        version = str(row[self.key]).removesuffix(".0")  # tables turn a column with gaps into floats
        if not re.fullmatch(r"[1-9][0-9]*", version):
            raise ValueError(f"{self.key!r} must be a version, such as {self.version}, not {row[self.key]!r:.40}")
        if int(version) > self.version:
            raise ValueError(f"{self.noun} of version {version}; this mendgym reads up to {self.version}. Upgrade it")
        return int(version)


def _unstamp_swe_smith(task: Row) -> Row:
    """Release 0.1 stored SWE-smith's rows as they were, with the bug in `patch`. Unstamped, they get converted."""
    if task.get("image_name") is None or task.get("layout") is not None or task.get("test_patch"):
        return task
    is_swe_smith = (
        "swesmith" in str(task["image_name"])
        or str(task.get("repo")).startswith("swesmith/")
        or re.fullmatch(r"[\w.-]+__[\w.-]+\.[0-9a-f]{8}\.\w+", str(task.get("instance_id")))
    )
    return task | {TASK.key: None} if is_swe_smith else task


def _add_later_columns(verdict: Row) -> Row:
    """Version 1 of the reward had no audit, and did not name itself. Up to version 3, only listed tests counted."""
    absent = {"audit": "", "suspicions": [], "listed_outcome": "", "reward_version": 1}
    return verdict | {name: value for name, value in absent.items() if not verdict.get(name)}


def upgrade_verdict(row: Mapping[str, Any]) -> Row:
    """A verdict is stored in a score, or alone and without a stamp. Raises `ValueError` as `upgrade` does."""
    return SCORE.upgrade(row) if SCORE.has_stamped(row) else _add_later_columns(dict(row))


def stored_solver_settings(settings: Row) -> Row:
    """A solver's settings as its log holds them. A switch that is off is null, as it is in a log that lacks it."""
    return settings | {name: settings[name] or None for name in ("compact", "evidence", "arguments", "build")}


def _mark_solver_without_evidence(event: Row) -> Row:
    """A run from before prompts held evidence goes on without any, whatever the default is now."""
    if event.get("kind") != "settings":
        return event
    return {"predates_evidence": "evidence" not in event} | event


def _add_training_settings(event: Row) -> Row:
    """Give each setting that is newer than the run the value that does what the run did.

    A run resumes only with the settings that it names, but for the adjustable ones. So a new setting is added here,
    and one that goes is dropped here.
    """
    if event.get("kind") != "settings":
        return event
    started = event.get("settings", {})
    later: Row = {
        "model.evidence": False,
        "model.oracle": False,
        "repair.attempts": 1,
        "repair.episode_tokens": 16_000,
        "repair.refills": 0,
        "repair.revisit_share": 0.0,
        "repair.similar_share": 0.0,
        "repair.gold_when_stuck": False,
        "warm_start.repair_share": 0.0,
    }
    if "drift.groups" in started:
        later |= {"drift.side": "script", "drift.changes": 1, "drift.release_notes": "none", "drift.refills": 0}
    return event | {"settings": later | started}


def _add_reward_version(event: Row) -> Row:
    return {"reward_version": 1} | event


def _add_task_memory(checkpoint: Row) -> Row:
    return {"revisits": {}, "sometimes_solved": [], "made": []} | checkpoint


FORMATS = (
    TASK := Format("mendgym_task", "a task", version=2, upgrades={1: [_unstamp_swe_smith]}),
    WIDER := Format("mendgym_wider", "an index of wider tests", version=1),
    SCORE := Format("mendgym_score", "a score", version=1, upgrades={1: [_add_later_columns]}),
    PROMPT := Format("mendgym_prompt", "a prompt", version=1),
    PREDICTION := Format("mendgym_prediction", "a prediction", version=1),
    SKIP := Format("mendgym_skip", "a skipped task", version=1),
    SFT := Format("mendgym_sft", "a supervised example", version=1),
    TOKENS := Format("mendgym_tokens", "a sequence of tokens", version=1),
    RUN := Format("mendgym_run", "a solver log's event", version=1, upgrades={1: [_mark_solver_without_evidence]}),
    TRAIN := Format(
        "mendgym_train",
        "a training log's event",
        version=1,
        upgrades={1: [_add_training_settings, _add_reward_version]},
    ),
    CHECKPOINT := Format("mendgym_checkpoint", "a checkpoint", version=1, upgrades={1: [_add_task_memory]}),
    CURRICULUM := Format("mendgym_curriculum", "a curriculum", version=1),
    HARBOR := Format("mendgym_harbor", "a Harbor task", version=1),
)
