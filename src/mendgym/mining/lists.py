"""Read which repositories to mine: clones, and files that list clones."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mendgym.encoding import read_saved_text
from mendgym.errors import DataError

_NAMED = re.compile(r"(.*\S)\s+([\w.-]+/[\w.-]+)")


class Listed(NamedTuple):
    folder: Path
    name: str = ""
    """If the list gives one."""


def listed_in(paths: Iterable[Path]) -> list[Listed]:
    return [one for path in paths for one in (_read_list(path) if path.is_file() else [Listed(path)])]


def _read_list(path: Path) -> Iterator[Listed]:
    """Each line has a clone's path, relative to the list, and may go on with OWNER/NAME. A comment starts with #."""
    lines = [line.strip() for line in read_saved_text(path).splitlines()]
    if not any(line and not line.startswith("#") for line in lines):
        raise DataError(f"{path} lists no repository.")
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            if "\0" in line or re.match(r"\w+://|git@", line):
                raise DataError(f"{path}, line {number}: expected the path of a local clone, not {line!r:.80}.")
            named = None if _place(path, line).exists() else _NAMED.fullmatch(line)
            yield Listed(_place(path, named[1]), named[2]) if named else Listed(_place(path, line))


def _place(path: Path, written: str) -> Path:
    return path.parent / Path(written.strip("\"'")).expanduser()
