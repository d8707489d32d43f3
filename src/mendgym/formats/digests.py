"""The hashes that users' files hold. Each hashes an exact text, so the spelling of that text can never change.

With another spelling, stored runs would refuse to resume and tasks would get new ids. A new input may join a text only
where it differs from its default.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mendgym.encoding import encode

_SHAPING = (
    "Shaping(power={power}, exact_bonus={exact_bonus}, format_penalty={format_penalty}, repair_cost={repair_cost})"
)
_LIMITS = (
    "Limits(timeout_s={timeout_s}, memory_mb={memory_mb}, processes={processes}, disk_mb={disk_mb}, "
    "output_bytes={output_bytes})"
)
_GRADER = (
    "Grader(sandbox={sandbox!r}, python={python!r}, image={image!r}, mounts={mounts}, limits={limits}, "
    "rules={rules!r}, shaping={shaping}, strict={strict})"
)
_JUDGE = "_Judge(shaping={shaping}, strict={strict}, baseline={baseline!r}, grader={grader})"


def _hash(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:length]


def task_digest(row: Mapping[str, Any], setup_patch: str = "") -> str:
    """A hash of all in a task's row that can decide a verdict, and of nothing that tells where the task is kept."""
    files = sorted((file["path"], file["content"]) for file in row["files"])
    tests = row["test_patch"], tuple(row["FAIL_TO_PASS"]), tuple(row["PASS_TO_PASS"])
    chosen = {name: value for name, value in row["test_runtime"].items() if value and name != "supplies"}
    runtime = sorted((name, tuple(value) if isinstance(value, list) else value) for name, value in chosen.items())
    passing = tuple(row.get("passing_patches", ()))
    parts = row["problem_statement"], row["patch"], files, row["base_commit"], tests, runtime, passing
    return _hash(ascii(parts) + setup_patch + row.get("wider_tests", ""))


def content_id(statement: str, gold: str) -> str:
    """An id for a row that has none. It survives shuffling, filtering and a change of file format."""
    return "task-" + _hash(f"{statement}\0{gold}")


def drift_task_id(name: str, script: str, releases: Sequence[tuple[str, ...]] = ()) -> str:
    """The id of a broken script, or of a working script with the changes to the libraries that break it."""
    return f"{name}-{_hash(ascii((script, *releases)) if releases else script, 10)}"


def injected_task_id(repo: str, commit: str, bug: object) -> str:
    """The id of a bug that is written into a commit. It tells nothing of the bug's place or kind."""
    return f"{repo.replace('/', '__')}-{commit[:8]}-{_hash(ascii(bug), 12)}"


def function_draw(repo: str, label: str) -> float:
    """A number from 0 up to 1 that decides a function's side of a split, whatever other functions there are."""
    return int(_hash(f"{repo}\0{label}", 8), 16) / 2**32


def injection_digest(
    commit: str,
    seed: int,
    sources: Iterable[str],
    tests: Iterable[str],
    *,
    hides_tests: bool,
    narrowing: Mapping[str, object],
) -> str:
    """An injected task's `made_from`. `tests` are the words that chose the suite.

    `narrowing` holds the choices that leave some bugs out. Only those that were made count.
    """
    made = ((name, value) for name, value in narrowing.items() if value)
    return _hash(ascii((commit, seed, sorted(sources), list(tests), hides_tests, *made)))


def slug(task_id: str) -> str:
    """A name for an exported task that is safe for a folder and an image, and that no other id has."""
    name = re.sub(r"[^a-z0-9]+", "-", task_id.lower()).strip("-")[:80].rstrip("-")
    if name == task_id:
        return name
    return f"{name or 'task'}-{hashlib.sha256(encode(task_id)).hexdigest()[:8]}"


def problem_digest(statement: str, commit: str, files: Iterable[tuple[str, str | None, bool]]) -> str:
    """A hash of what the solver is given. Each file is its path, its text and whether it is executable."""
    spelled = [f"File(path={path!a}, text={text!a}, executable={executable})" for path, text, executable in files]
    listed = f"({spelled[0]},)" if len(spelled) == 1 else f"({', '.join(spelled)})"
    return _hash(f"({statement!a}, {commit!a}, {listed})")


class TaskSetDigest:
    """A hash of tasks, in the order in which they are added."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, task_id: str, gold: str) -> None:
        self._hash.update(ascii((task_id, gold)).encode())

    def text(self) -> str:
        return self._hash.hexdigest()[:16]


def training_data_digest(tasks: TaskSetDigest, real: TaskSetDigest, scripts: Mapping[str, str]) -> str:
    """A hash of what a run trains on."""
    return _hash(ascii((tasks.text(), real.text(), dict(scripts))))


def settings_text(settings: Mapping[str, Any]) -> str:
    """Spell out the settings that decide a reward, for `score_key`. The names in the text are not those of classes."""
    values = dict(settings)
    values["shaping"] = _SHAPING.format_map(settings["shaping"])
    values["limits"] = _LIMITS.format_map(settings["limits"])
    values["mounts"] = list(settings["mounts"])
    values["baseline"] = settings["baseline"] or None
    values["grader"] = _GRADER.format_map(values) if settings["run"] else None
    later = (
        f" {name}={settings[name]}" for name in ("all_tests", "build", "settings", "images", "given") if settings[name]
    )
    wider = "" if settings["wider_budget"] == 1 else f" wider_budget={float(settings['wider_budget'])}"
    return _JUDGE.format_map(values) + "".join(later) + wider


def score_key(settings: str, task_id: str, reply: str, reward_version: int) -> str:
    """A score's `key`. Before version 3 of the reward, it did not tell a default from the same value given by hand."""
    if reward_version < 3:
        settings = settings.partition(" given=")[0]
    return _hash(f"{settings}\0{task_id}\0{reply}")


def score_inputs(task_digest: str, *, cut_off: bool) -> str:
    """A score's `inputs`."""
    return f"{task_digest}+" if cut_off else task_digest
