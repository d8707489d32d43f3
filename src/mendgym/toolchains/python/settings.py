"""pytest's settings, in its own files and in those that it shares with other tools."""

import configparser
import re
import tomllib
from typing import Any

from mendgym.patch.change import FileChange
from mendgym.patch.text import Text

SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_OWN_FILE = re.compile(r"\.?pytest\.(ini|toml)")
_SECTION = re.compile(r"^[ \t]*\[", re.M)
_ABOUT_PYTEST = re.compile(r"\A.*pytest|pytest11|^\s*(tool\.)?pytest\.\w", re.M)
_COMMENT = re.compile(r"^[ \t]*([#;].*)?\n", re.M)
_HARMLESS_KEY = re.compile(
    r"markers|testpaths|pythonpath|minversion|norecursedirs|filterwarnings|timeout|cache_dir|console_output_style"
    r"|(log|junit|asyncio|python|doctest|django|strict)_\w+|xfail_strict",
    re.I,
)
_HARMLESS_OPTION = re.compile(
    r"-[vqsxl]+|-r\w+|--(tb|color|durations|maxfail|capture|(no-)?cov|strict|verbose|quiet|showlocals|disable-warn).*|[^-].*"
)


def pytest_sections(text: Text) -> list[str]:
    sections = [section.strip() for section in _SECTION.split(_COMMENT.sub("", text.joined))]
    return [section for section in sections if _ABOUT_PYTEST.search(section)]


def is_upkeep(change: FileChange) -> bool:
    name = change.path.rpartition("/")[2]
    if not (name in SHARED_FILES or _OWN_FILE.fullmatch(name)) or "pytest11" in "".join(change.changed_lines):
        return False
    try:
        before, after = (_settings(name, text.joined) for text in (change.before, change.after))
    except (ValueError, configparser.Error, AttributeError):
        return False
    options = _options(before) ^ _options(after)
    keys = {key for key in {*before, *after} - {"addopts"} if before.get(key) != after.get(key)}
    plugins = (re.findall(r"-p *(\S+)", str(settings.get("addopts"))) for settings in (before, after))
    is_harmless = all(map(_HARMLESS_KEY.fullmatch, keys)) and all(map(_HARMLESS_OPTION.fullmatch, options))
    return is_harmless and next(plugins) == next(plugins)


def _settings(name: str, text: str) -> dict[str, Any]:
    if name.endswith(".toml"):
        tables = tomllib.loads(text)
        table = tables.get("tool", tables).get("pytest", {})
        return dict(table.get("ini_options", table))
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {key: value for section in parser.sections() if "pytest" in section for key, value in parser.items(section)}


def _options(settings: dict[str, Any]) -> set[str]:
    given = settings.get("addopts", "")
    return set(map(str, given) if isinstance(given, list) else str(given).split())
