"""Stream rows from JSONL, JSON, Parquet (each also gzipped) and Hugging Face data sets.

The content decides the format, not the file's name. A row that cannot be read is reported in place, so
that the rows around it are not lost.
"""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from mendgym.encoding import saved_text
from mendgym.errors import DataError, MissingExtraError

Source = str | os.PathLike[str]

_HUB_NAME = re.compile(r"(?:hf:(?://datasets/)?)?([\w.-]+/[\w.-]+)(?::([\w.-]+))?(?:@([\w.-]+))?")
_FILE_SUFFIX = re.compile(r"\.(jsonl?|ndjson|parquet|gz|csv|txt)$", re.I)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_PARQUET_BATCH_ROWS = 64


class Row(NamedTuple):
    place: str
    """The file and the line or row, for messages."""
    values: dict[str, Any]
    problem: str = ""
    """Why the row could not be read."""


def read_rows(source: Source) -> Iterator[Row]:
    """Raises `DataError` if the source as a whole cannot be read."""
    name = os.fspath(source)
    hub = _HUB_NAME.fullmatch(name) if isinstance(source, str) else None
    if hub and (name.startswith("hf:") or not (Path(name.partition("/")[0]).exists() or _FILE_SUFFIX.search(name))):
        yield from _hub_rows(name, *hub.groups())
        return
    try:
        with ExitStack() as stack:
            file = stack.enter_context(open(name, "rb"))
            if file.peek(2)[:2] == b"\x1f\x8b":
                file = cast(io.BufferedReader, stack.enter_context(gzip.open(file)))
            is_parquet = file.peek(4)[:4] == b"PAR1"
            yield from _parquet_rows(name, file) if is_parquet else _json_rows(name, saved_text(file))
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise DataError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _json_rows(name: str, text: IO[str]) -> Iterator[Row]:
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    head = [entry for _, entry in zip(range(2), lines, strict=False)]
    if not head:
        return
    rows = [_json_line(name, *entry) for entry in head]
    first = head[0][1].lstrip()
    is_indented = first.startswith("{") and len(rows) > 1 and all(row.problem for row in rows)
    is_document = first.startswith("[") or is_indented
    if is_document or (len(rows) == 1 and _is_wrapper(rows[0].values)):
        document = ["\n" * (head[0][0] - 1), head[0][1], *("\n" * (n - head[0][0] - 1) + line for n, line in head[1:])]
        yield from _document_rows(name, "".join(document) + text.read())
    else:
        yield from chain(rows, (_json_line(name, *entry) for entry in lines))


def _json_line(name: str, number: int, line: str) -> Row:
    place = f"{name}, line {number}"
    if not line.isascii() and _NOT_UTF8.search(line):
        return Row(place, {}, "the line is not UTF-8. Save the file as UTF-8")
    try:
        return _row(place, json.loads(line.lstrip("\ufeff")))
    except json.JSONDecodeError as error:
        return Row(place, {}, f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (ValueError, RecursionError) as error:
        return Row(place, {}, f"not valid JSON: {error}")


def _row(place: str, value: object) -> Row:
    if isinstance(value, dict):
        return Row(place, value)
    return Row(place, {}, f"expected a JSON object, found {type(value).__name__}")


def _is_wrapper(values: dict[str, Any]) -> bool:
    """Whether an object holds rows, keyed by id or in one list, rather than being a row."""
    if len(values) == 1 and isinstance(next(iter(values.values())), list):
        return True
    return bool(values) and all(isinstance(value, dict) for value in values.values())


def _document_rows(name: str, text: str) -> Iterator[Row]:
    if not text.isascii() and (bad := _NOT_UTF8.search(text)):
        raise DataError(f"{name}, line {text.count(chr(10), 0, bad.start()) + 1}: not UTF-8. Save the file as UTF-8.")
    decoder, at, count = json.JSONDecoder(), 0, 0
    while start := re.compile(r"\S").search(text, at):  # tools such as jq print several documents in a row
        try:
            document, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise DataError(f"{name}: not valid JSON: {error}") from error
        if isinstance(document, dict) and _is_wrapper(document):
            if isinstance(inner := next(iter(document.values())), list):
                document = inner
            else:
                yield from (Row(f"{name}, key {key!r}", {"instance_id": key} | row) for key, row in document.items())
                continue
        for value in document if isinstance(document, list) else [document]:
            count += 1
            yield _row(f"{name}, row {count}", value)


def _parquet_rows(name: str, file: IO[bytes]) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise MissingExtraError.of("data", f"{name}: reading Parquet") from error
    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(_PARQUET_BATCH_ROWS)
        for number, values in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield Row(f"{name}, row {number}", values)
    except pyarrow.ArrowException as error:
        raise DataError(f"{name}: not valid Parquet: {error}") from error


def _hub_rows(source: str, name: str, config: str | None, split: str | None) -> Iterator[Row]:
    try:
        import datasets
    except ImportError as error:
        raise MissingExtraError.of("data", f"{source} is not a file. Reading it as a Hugging Face data set") from error
    try:
        splits = datasets.load_dataset(name, config, streaming=True)
        if split is None and len(splits) == 1:
            (split,) = splits
        if split not in splits:
            raise DataError(
                f"{source}: name one of its splits ({', '.join(splits)}), as in {name}@{next(iter(splits))}."
            )
        for number, values in enumerate(splits[split], 1):
            yield Row(f"{source}, row {number}", values)
    except DataError:
        raise
    except Exception as error:  # the hub client, its HTTP library and Arrow share no base class
        raise DataError(f"{source}: not a file, and not a Hugging Face data set that can be read: {error}") from error
