"""Task rows, in SWE-bench's column names plus our own. docs/formats.md is the reference."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any, NamedTuple

from mendgym.errors import DataError
from mendgym.formats.digests import content_id, task_digest
from mendgym.formats.versions import TASK
from mendgym.sources import columns
from mendgym.sources.bundled import with_bundle_at
from mendgym.sources.clones import Clones
from mendgym.sources.layouts import LAYOUTS, in_our_columns
from mendgym.sources.rows import Source, read_rows
from mendgym.sources.spelling import respelled
from mendgym.task import Runtime, Task

_SWE_BENCH_PYTHON = "/opt/miniconda3/envs/testbed/bin/python"
# In any other row, `setup_patch` is a further column like the rest. TimeMachine-bench's is in `files` already.
_VERSION_WITH_SETUP = 2
_ALWAYS_WRITTEN = (
    "runner",
    "command",
    "targets",
    "report",
    "protected",
    "references",
    "python",
    "build",
    "image",
    "workdir",
)
_KNOWN = frozenset({
    TASK.key, "instance_id", "problem_statement", "patch", "files", "repo", "base_commit", "clone",
    "test_patch", "FAIL_TO_PASS", "PASS_TO_PASS", "test_runtime", "passing_patches", "made_from", "exact_text",
    "wider_tests",
})  # fmt: skip
# Those, and the columns by which a row of another project gives the same things.
_COLUMNS = (
    *sorted(_KNOWN), *columns.ID_COLUMNS, "image", "prompt", "golden_diff", "verification_info", "golden_patch",
    "gold_patch", "fix_patch", "docker_image", "image_name", "dockerhub_tag", "install_config", "test_cmds",
)  # fmt: skip


class BadTask(NamedTuple):
    id: str  # empty if even that is unknown
    message: str


def load_tasks(path: Source, *, clones: Source | Iterable[Source] = ()) -> Iterator[Task]:
    """Stream the tasks of a file or a Hugging Face data set. `clones` supply the base files that rows lack.

    Raises `DataError`, naming the file and line, at the first row that is not a task or repeats an id.
    """
    for task in read_tasks(path, [clones] if isinstance(clones, str | os.PathLike) else clones):
        if isinstance(task, BadTask):
            raise DataError(task.message)
        yield task


def read_tasks(path: Source, clones: Iterable[Source] = ()) -> Iterator[Task | BadTask]:
    """The same, going on after bad rows."""
    known_clones = Clones(clones)
    first_seen: dict[str, str] = {}
    for row in read_rows(path):
        task_id = ""
        try:
            if row.problem:
                raise ValueError(row.problem)
            task_id = columns.identifier(respelled(row.values, columns.ID_COLUMNS))
            values = with_bundle_at(respelled(row.values, _COLUMNS), path)
            task = task_from_row(values)
            task_id = task.id
            if task_id in first_seen:
                raise ValueError(f"the id {task_id!r} is already used at {first_seen[task_id]}")
            first_seen[task_id] = row.place
            _announce(path, task, values)
            task = with_clone(task, known_clones)
            if task.missing_clone and not task.clone:
                gone = f"the clone {task.missing_clone} is not there"
                _say_once(f"{os.fspath(path)}: {gone}. Pass --clones with its new place.")
        except ValueError as error:
            yield BadTask(task_id, f"{row.place}: {error}.")
        else:
            yield task


def _announce(path: Source, task: Task, row: Mapping[str, Any]) -> None:
    has_swe_bench_columns = task.repo and task.base_commit and "FAIL_TO_PASS" in row
    layout = task.extra.get("layout") or (has_swe_bench_columns and "SWE-bench or SWE-Gym")
    if layout and TASK.key not in row:
        is_wrapped = "responses_create_params" in row and layout != "NeMo Gym"
        _say_once(f"{os.fspath(path)}: read as {layout}{', inside NeMo Gym rows' if is_wrapped else ''}.")
        if reason := task.extra.get("similarity_only"):
            _say_once(f"{os.fspath(path)}: for some tasks only similarity works, since {reason}.")


@lru_cache(maxsize=256)
def _say_once(message: str) -> None:
    logging.getLogger("mendgym.notices").info(message)


def with_clone(task: Task, clones: Clones) -> Task:
    """With the clone that holds its base, if any are given. Raises `ValueError` if it needs one that is not there."""
    if clones and (layout := LAYOUTS.get(str(task.extra.get("layout")))):
        task = layout.at_its_base(task, clones)
    if not (clones and task.base_commit):
        return task
    try:
        return replace(task, clone=clones.holding(task.repo, task.base_commit))
    except ValueError:
        if task.files:
            return task
        raise


def task_from_row(row: Mapping[str, Any]) -> Task:
    """Raises `ValueError` with the cause."""
    row = respelled(row, _COLUMNS)
    # Parquet holds only UTF-8, so an export keeps the true values of columns with other bytes in `exact_text`.
    row = row | columns.mapping(row, "exact_text")
    setup_patch = ""
    if TASK.has_stamped(row):
        if TASK.version_of(row) >= _VERSION_WITH_SETUP:
            row = respelled(row, ("setup_patch",))
            setup_patch = columns.text(row, "setup_patch")
            row = {name: value for name, value in row.items() if name != "setup_patch"}
        row = TASK.upgrade(row)
    names = ", ".join(row)
    row = respelled(in_our_columns(row), _COLUMNS)  # again, for a row that another one wrapped
    statement, gold = columns.text(row, "problem_statement"), columns.text(row, "patch")
    if not (gold.strip() or _runtime(row).release):
        raise ValueError(f"no gold patch in 'patch', and the row fits no layout that is known; the columns are {names}")
    clone = columns.text(row, "clone")
    is_here = os.path.isdir(clone)  # the row may come from another machine
    return Task(
        id=columns.identifier(row) or content_id(statement, gold),
        statement=statement,
        gold=gold,
        files=columns.files(row),
        repo=columns.text(row, "repo"),
        base_commit=columns.text(row, "base_commit"),
        clone=clone if is_here else "",
        missing_clone="" if is_here else clone,
        setup_patch=setup_patch,
        test_patch=columns.text(row, "test_patch"),
        fail_to_pass=columns.strings(row, "FAIL_TO_PASS"),
        pass_to_pass=columns.strings(row, "PASS_TO_PASS"),
        wider_tests=columns.text(row, "wider_tests"),
        runtime=_runtime(row),
        passing_patches=columns.strings(row, "passing_patches"),
        extra={name: value for name, value in row.items() if name not in _KNOWN},
    )


def task_to_row(task: Task) -> dict[str, Any]:
    fields = {
        "instance_id": task.id,
        "repo": task.repo,
        "base_commit": task.base_commit,
        "clone": task.clone or task.missing_clone,
        "problem_statement": task.statement,
        "patch": task.gold,
        "test_patch": task.test_patch,
        "FAIL_TO_PASS": list(task.fail_to_pass),
        "PASS_TO_PASS": list(task.pass_to_pass),
        "test_runtime": {name: value for name, value in vars(task.runtime).items() if value or name in _ALWAYS_WRITTEN},
        # Table libraries would merge the keys of a mapping across rows.
        "files": [{"path": path, "content": content} for path, content in task.files.items()],
        **({"passing_patches": list(task.passing_patches)} if task.passing_patches else {}),
        **task.extra,
        **({"wider_tests": task.wider_tests} if task.wider_tests else {}),  # last, since no one can read it
    }
    if task.setup_patch:
        return TASK.stamp(fields | {"setup_patch": task.setup_patch}, _VERSION_WITH_SETUP)
    return TASK.stamp(fields, version=1)


def task_text(task: Task) -> str:
    """The row as one string, which no table library will reshape."""
    return json.dumps(task_to_row(task), default=str)


def digest_of(task: Task) -> str:
    return task_digest(task_to_row(task), task.setup_patch)


def _runtime(row: Mapping[str, Any]) -> Runtime:
    settings = columns.decoded(row, "test_runtime")
    if settings is None:
        image = row.get("image")
        in_image = Runtime(image=str(image), workdir="/testbed", python=_SWE_BENCH_PYTHON)
        return in_image if isinstance(image, str) else Runtime()
    if not isinstance(settings, dict):
        raise ValueError("'test_runtime' must be an object")
    defaults = asdict(Runtime())
    settings = respelled(settings, tuple(defaults))
    values: dict[str, Any] = {}
    for name, value in settings.items():
        if name not in defaults:
            raise ValueError(f"'test_runtime' has the unknown key {name!r}; the keys are {', '.join(defaults)}")
        if isinstance(defaults[name], tuple):
            values[name] = columns.strings(settings, name)
        elif type(defaults[name]) is int and isinstance(value, float) and value.is_integer():
            values[name] = int(value)  # a table's column with gaps holds floats
        elif isinstance(value, type(defaults[name])):
            values[name] = value
        elif value is not None:
            raise ValueError(f"'test_runtime.{name}' must be {type(defaults[name]).__name__}, not {value!r:.40}")
    return Runtime(**values)
