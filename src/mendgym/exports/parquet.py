"""Parquet files for verl and for Hugging Face."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mendgym.errors import MissingExtraError
from mendgym.patch.text import as_unicode
from mendgym.sources.taskfile import task_text, task_to_row
from mendgym.task import Task

Row = dict[str, Any]

_GROUP_ROWS = 256


def verl_row(index: int, task: Task, prompt: str) -> Row:
    return {
        "data_source": "mendgym",
        "prompt": [{"role": "user", "content": prompt}],
        "ability": "code",
        "reward_model": {"style": "rule", "ground_truth": task_text(task)},
        "extra_info": {"index": index, "instance_id": as_unicode(task.id)},
    }


def shared_row(task: Task) -> Row:
    """A task row without the paths of this machine.

    Parquet holds only UTF-8. A column with other bytes shows U+FFFD for them, and `exact_text` has its real value.
    """
    runtime = task.runtime if task.runtime.image else replace(task.runtime, python="")
    row = task_to_row(replace(task, clone="", runtime=runtime))
    exact = {}
    for name, value in row.items():
        text = json.dumps(value, ensure_ascii=False, default=str)
        if (shown := as_unicode(text)) != text:
            exact[name], row[name] = value, json.loads(shown)
    return row | {"exact_text": json.dumps(exact, default=str)} if exact else row


def column_types(rows: Iterable[Row]) -> dict[str, Any]:
    """Arrow's type for each column whose values are all alike. The others get None, and are written as JSON text."""
    arrow = _arrow()
    text = arrow.string()
    strings, files = arrow.list_(text), arrow.list_(arrow.struct(dict.fromkeys(("path", "content"), text)))
    plain = {str: text, bool: arrow.bool_(), int: arrow.int64(), float: arrow.float64()}
    seen: dict[str, set[Any]] = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            are_strings = isinstance(value, list) and all(isinstance(item, str) for item in value)
            kind = files if name == "files" else strings if are_strings else plain.get(type(value))
            seen[name] |= set() if value is None else {kind}
    numbers = {arrow.int64(), arrow.float64()}
    return {
        name: arrow.float64() if kinds == numbers else next(iter(kinds)) if len(kinds) == 1 else None
        for name, kinds in seen.items()
    }


def write_parquet(path: Path, rows: Iterator[Row], types: dict[str, Any] | None = None) -> int:
    """Returns the number of rows. Without `types`, the first of them set the schema."""
    arrow, writer, count = _arrow(), None, 0
    schema = types and arrow.schema({name: kind or arrow.string() for name, kind in types.items()})
    as_text = [name for name, kind in (types or {}).items() if kind is None]
    try:
        while batch := list(islice(rows, _GROUP_ROWS)):
            for row in batch:
                row |= {name: json.dumps(row[name], default=str) for name in as_text if row.get(name) is not None}
            table = arrow.Table.from_pylist(batch, schema=schema)
            writer, schema = writer or arrow.parquet.ParquetWriter(path, table.schema), table.schema
            writer.write_table(table)
            count += len(batch)
    finally:
        if writer:
            writer.close()
    return count


def _arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise MissingExtraError.of("data", "Writing Parquet") from error
    return pyarrow
