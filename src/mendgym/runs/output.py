"""An append-only JSONL file. Rows that were written survive a kill or a full disk."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

from mendgym.errors import DataError, MendgymError

IfExists = Literal["refuse", "resume", "overwrite"]


class Output:
    def __init__(self, path: Path, if_exists: IfExists) -> None:
        self.path = path
        self._resuming = if_exists == "resume" and path.is_file()
        if if_exists == "refuse" and path.is_file() and path.stat().st_size:
            raise DataError(f"{path} already exists. Pass --resume to go on with it, or --overwrite to replace it.")
        if path.suffix.lower() in (".gz", ".parquet", ".csv"):
            raise DataError(f"{path}: the output is plain JSONL; give it a name that ends in .jsonl.")
        self._descriptor: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self._open()  # a run without rows still leaves a file
        self.close()

    def close(self) -> None:
        if self._descriptor is not None and self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1  # a straggling thread must not write to whatever gets the number next

    def finished_rows(self) -> Iterator[dict[str, Any]]:
        """What an earlier run wrote. Read to the end, it drops a last line that a kill cut short."""
        if not self._resuming:
            return
        size = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and line.startswith(b'{"mendgym_'[: len(line)]):
                    break
                try:
                    row = json.loads(line)
                except ValueError:
                    row = None
                if not isinstance(row, dict) or not line.endswith(b"\n"):
                    raise DataError(
                        f"{self.path}, line {number}: not a row that mendgym wrote, so it cannot be resumed."
                    )
                size += len(line)
                yield row
        os.truncate(self.path, size)

    def write(self, row: Mapping[str, Any]) -> None:
        data = memoryview((json.dumps(row, default=str) + "\n").encode())
        try:
            while data:
                data = data[os.write(self._open(), data) :]
        except OSError as error:
            raise MendgymError(
                f"{self.path}: {error.strerror}. The finished rows are kept; go on with --resume."
            ) from error

    def _open(self) -> int:
        """Opening waits for the first row, so that unreadable input never costs the user an old output."""
        if self._descriptor is None:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if self._resuming else os.O_TRUNC)
                self._descriptor = os.open(self.path, flags, 0o666)
            except OSError as error:
                raise DataError(f"{self.path}: cannot be written: {error.strerror}.") from error
        return self._descriptor
