"""Stream rows from JSONL, JSON, CSV, Parquet (each also compressed) and Hugging Face data sets.

The content decides the format, not the file's name. A row that cannot be read is reported in place, so
that the rows around it are not lost.
"""

import csv
import io
import json
import lzma
import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from mendgym.encoding import saved_text
from mendgym.errors import DataError, MissingExtraError
from mendgym.sources.opening import open_rows
from mendgym.sources.spelling import letters_of

Source = str | os.PathLike[str]

_HUB_NAME = re.compile(r"(?:hf:(?://datasets/)?)?([\w.-]+/[\w.-]+)(?::([\w.-]+))?(?:@([\w.-]+))?")
_FILE_SUFFIX = re.compile(r"\.(jsonl?|ndjson|parquet|gz|bz2|xz|zst|csv|tsv|txt)$", re.I)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_CSV_HEADER = re.compile(r'(?i)(^|[,;\t])[" ]*(\w*[ -]?id|patch|completion|model_patch)[" ]*([,;\t\r]|$)')
_SPLIT = re.compile(r"(?:^|/)(train|test|validation|dev)\b")
_PARQUET_BATCH_ROWS, _SNIFFED_BYTES = 64, 2_048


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
        for path in _shards(Path(name)) if os.path.isdir(name) else [name]:
            yield from _file_rows(path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        raise DataError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _shards(folder: Path) -> list[str]:
    """A folder of Parquet files is one table, unless their names say that they are of different splits."""
    paths = sorted(
        path for path in folder.rglob("*.parquet") if not re.search(r"(^|/)[._]", str(path.relative_to(folder)))
    )
    splits = {found[1] for path in paths if (found := _SPLIT.search(str(path.relative_to(folder))))}
    if not paths or len(splits) > 1:
        what = f"several splits ({', '.join(sorted(splits))})" if paths else "no Parquet file"
        raise DataError(f"{folder}: this folder holds {what}. Name a file, or a folder with the shards of one split.")
    return [*map(str, paths)]


def _file_rows(name: str) -> Iterator[Row]:
    with ExitStack() as stack:
        file = open_rows(name, stack)
        start = file.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]
        lines = start.decode(json.detect_encoding(start), "replace").lstrip().split("\n")
        tables = () if lines[0].startswith(("{", "[")) else (line for line in lines[:10] if line[:1] not in "{[")
        header = next(filter(_CSV_HEADER.search, tables), None)
        if start.startswith(b"PAR1"):
            yield from _parquet_rows(name, file if file.seekable() else io.BytesIO(file.read()))
        elif header is None:
            yield from _json_rows(name, saved_text(file))
        elif header == lines[0]:
            yield from _csv_rows(name, saved_text(file, newline=""), header)
        else:
            raise DataError(f"{name}: a CSV file must start with its header. Remove the lines above {header[:60]!r}.")


def _csv_rows(name: str, text: IO[str], first_line: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    delimiter, number = max(",;\t", key=first_line.count), 1
    lines = csv.reader(text, delimiter=delimiter, skipinitialspace=f"{delimiter} " in first_line, strict=True)
    try:
        header = [cell.strip() for cell in next(filter(None, lines))]
        for cells in lines:
            place, number = f"{name}, line {number + 1}", lines.line_num
            if not "".join(cells).strip():
                continue
            if len(cells) != len(header):
                yield Row(place, {}, f"the CSV row has {len(cells)} cells, and its header {len(header)}")
            elif any(map(_NOT_UTF8.search, cells)):
                yield Row(place, {}, "the row is not UTF-8. Save the file as UTF-8")
            else:
                yield _csv_row(place, header, cells)
    except csv.Error as error:
        raise DataError(f"{name}, line {lines.line_num}: not valid CSV: {error}.") from error


def _csv_row(place: str, header: list[str], cells: list[str]) -> Row:
    values: dict[str, Any] = dict.fromkeys(filter(None, header))
    for column, cell in zip(header, cells, strict=True):
        if column and cell:
            if values[column] not in (None, cell):
                return Row(place, {}, f"two columns are named {column!r}, and they differ. Remove one")
            values[column] = cell
    return Row(place, values)


def _json_rows(name: str, text: IO[str]) -> Iterator[Row]:
    lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
    head = list(islice(lines, 2))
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
        return row_of(place, json.loads(line.lstrip("\ufeff")))
    except json.JSONDecodeError as error:
        return Row(place, {}, f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (ValueError, RecursionError) as error:
        return Row(place, {}, f"not valid JSON: {error}")


def row_of(place: str, value: object) -> Row:
    """pandas puts NaN in empty cells."""
    if isinstance(value, dict):
        return Row(place, {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in value.items()})
    return Row(place, {}, f"expected a JSON object, found {type(value).__name__}")


def _is_wrapper(values: dict[str, Any]) -> bool:
    """Whether an object holds rows, keyed by id or in one list, rather than being a row."""
    if len(values) == 1 and isinstance(next(iter(values.values())), list):
        return True
    if not values or "responses_create_params" in values:  # a row of NeMo Gym's may hold nothing but objects
        return False
    return all(isinstance(value, dict) for value in values.values())


def _document_rows(name: str, text: str) -> Iterator[Row]:
    if not text.isascii() and (bad := _NOT_UTF8.search(text)):
        raise DataError(f"{name}, line {text.count(chr(10), 0, bad.start()) + 1}: not UTF-8. Save the file as UTF-8.")
    outermost: list[tuple[str, Any]] = []  # the last object to be closed, with any key that it repeats

    def keep_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        outermost[:] = pairs
        return dict(pairs)

    decoder, at, count = json.JSONDecoder(object_pairs_hook=keep_pairs), 0, 0
    while start := re.compile(r"\S").search(text, at):  # tools such as jq print several documents in a row
        try:
            document, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise DataError(f"{name}: not valid JSON: {error}") from error
        if isinstance(document, dict) and _is_wrapper(document):
            if isinstance(inner := next(iter(document.values())), list):
                document = inner
            else:
                yield from (_keyed_row(f"{name}, key {key!r}", key, row) for key, row in outermost)
                continue
        for value in document if isinstance(document, list) else [document]:
            count += 1
            yield row_of(f"{name}, row {count}", value)


def _keyed_row(place: str, key: str, row: object) -> Row:
    if isinstance(row, dict) and letters_of("instance_id") not in map(letters_of, row):
        row = {"instance_id": key} | row
    return row_of(place, row)


def _parquet_rows(name: str, file: IO[bytes]) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise MissingExtraError.of("data", f"{name}: reading Parquet") from error
    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(_PARQUET_BATCH_ROWS)
        for number, values in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield row_of(f"{name}, row {number}", values)
    except (pyarrow.ArrowException, ValueError) as error:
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
            yield row_of(f"{source}, row {number}", values)
    except DataError:
        raise
    except Exception as error:  # the hub client, its HTTP library and Arrow share no base class
        raise DataError(f"{source}: not a file, and not a Hugging Face data set that can be read: {error}") from error
