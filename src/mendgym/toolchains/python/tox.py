"""Read the settings that all of a project's tox environments start from, in any of the places where tox finds them."""

import configparser
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")


class Tox:
    """`table` is pyproject.toml's `tool.tox`, and `read` gives the text of a file of the project."""

    def __init__(self, table: Mapping[str, Any], read: Callable[[str], str]) -> None:
        self._ini = configparser.RawConfigParser(strict=False)
        self._table = table
        with suppress(configparser.Error, ValueError):
            self._ini.read_string(read("tox.ini") or str(table.get("legacy_tox_ini", "")) or read("setup.cfg"))
            self._table = table or tomllib.loads(read("tox.toml"))

    def lines(self, key: str) -> list[str]:
        listed = self._table.get("env_run_base", {}).get(key, ())
        return [*self._in_section("testenv", key, ()), *(line for line in listed if isinstance(line, str))]

    def _in_section(self, section: str, key: str, within: tuple[str, ...]) -> Iterator[str]:
        for line in self._ini.get(section, key, fallback="").split("\n") if section not in within else ():
            other = _REFERENCE.fullmatch(line.strip())
            yield from self._in_section(other[1], other[2], (*within, section)) if other else [line]
