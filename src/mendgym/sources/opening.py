"""Open a file of rows, whatever it is compressed with."""

import bz2
import gzip
import io
import lzma
import os
from contextlib import ExitStack
from typing import IO, Any

from mendgym.errors import DataError, MissingExtraError

_REFUSED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\x80\x04\x95": "a pickle, which is not safe to read. Save it as JSONL or Parquet",
    b"\x80\x05\x95": "a pickle, which is not safe to read. Save it as JSONL or Parquet",
    b"SQLite format": "a SQLite database. Export its rows as JSONL or CSV",
    b"\xff\xff\xff\xff": "an Arrow stream. Write it with `to_parquet`",
    b"ARROW1": "an Arrow file. Write it with `to_parquet`",
    b"version https://git-lfs": "only a Git LFS pointer. Fetch the file with `git lfs pull`",
}


def open_rows(name: str, stack: ExitStack) -> io.BufferedReader:
    """Standard input for "-"."""
    file = stack.enter_context(open(os.dup(0) if name == "-" else name, "rb"))  # noqa: SIM115
    unpackers = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open, b"\x28\xb5\x2f\xfd": _zstandard}
    unpack: Any = next((unpack for magic, unpack in unpackers.items() if file.peek(8).startswith(magic)), None)
    file = stack.enter_context(unpack(file)) if unpack else file
    if what := next((what for magic, what in _REFUSED.items() if file.peek(32).startswith(magic)), ""):
        raise DataError(f"{name}: this is {what}.")
    return file


def _zstandard(file: IO[bytes]) -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise MissingExtraError.of("data", f"{file.name}: reading Zstandard") from error
    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))
