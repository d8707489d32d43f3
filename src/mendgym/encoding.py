"""Bytes as text, and back."""

import io
import json
from collections.abc import Iterable
from pathlib import Path

from mendgym.errors import DataError


def decode(data: bytes) -> str:
    """Text that encodes back to the same bytes, even if they are not UTF-8."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """The inverse of `decode`. A surrogate that came from elsewhere, such as a cut emoji, becomes "?"."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return b"".join(c.encode("utf-8", "surrogateescape" if "\udc80" <= c <= "\udcff" else "replace") for c in text)


def with_edits(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans, each given as its start and end in bytes and its new text. Of overlaps, the later stays."""
    data = encode(text)
    limit = len(data)
    for start, end, new in sorted(edits, reverse=True):
        if end <= limit:
            data, limit = data[:start] + encode(new) + data[end:], start
    return decode(data)


def saved_text(file: io.BufferedReader, newline: str | None = None) -> io.TextIOWrapper:
    """A file as an editor saved it: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape", newline)


def read_saved_text(path: Path | int) -> str:
    """A whole file or descriptor, with its line endings as they are."""
    try:
        with open(path, "rb") as file:
            return saved_text(file, newline="").read()
    except (OSError, UnicodeError) as error:
        raise DataError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.") from error
