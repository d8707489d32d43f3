"""Read from one file's text what a Python project is called and what it requires. Nothing is run."""

import ast
import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mendgym.similarity.syntax import parse_python

FOR_TESTS = re.compile(r"(unit)?test(s|ing)?")
FOR_DEVELOPERS = re.compile(r"dev(el(op(ment)?)?)?")
NOT_IMPORTED = re.compile(r"No module named '([A-Za-z](?:\w*[A-Za-z\d])?)'")

_LIST = re.compile(r"(.*/)?([^/]*requirements[^/]*|requirements/[^/]*)\.(txt|in)")
_NAME = re.compile(r"""(?m)^\s*(?:setup\()?name\s*=\s*["']?([A-Za-z\d][\w.-]*)["']?\s*(,.*|\))?$""")


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def from_registry(lines: Iterable[str]) -> list[str]:
    """The lines that name a published package. A path or a URL cannot be taken as of a date."""
    found = []
    for line in lines:
        with suppress(InvalidRequirement):
            requirement = Requirement(re.sub(r"(^|\s)(#|--).*|\\$", "", line).strip())
            if not requirement.url and not requirement.name.endswith((".whl", ".zip", ".gz")):
                found.append(str(requirement))
    return found


def project_name(path: str, text: str) -> str:
    """Empty if this build file does not state it."""
    if path.endswith(".toml"):
        with suppress(tomllib.TOMLDecodeError, AttributeError):
            tables = tomllib.loads(text)
            name = tables.get("project", {}).get("name") or tables.get("tool", {}).get("poetry", {}).get("name")
            return canonicalize_name(str(name or ""))
    return canonicalize_name(found[1]) if (found := _NAME.search(text)) else ""


def required_in(path: str, text: str) -> list[str]:
    """The lines in which a file asks for what the code and its tests need. Some may be paths or options."""
    with suppress(ValueError, configparser.Error, AttributeError, TypeError):  # the file is broken
        match posixpath.basename(path):
            case "pyproject.toml":
                return [line for line in _in_pyproject(tomllib.loads(text)) if isinstance(line, str)]
            case "setup.cfg":
                return [*_in_setup_cfg(text)]
            case "setup.py":
                return [*in_setup_py(text, "install_requires"), *in_setup_py(text, "tests_require")]
    words = {*re.split(r"[^a-z]+", posixpath.basename(path).lower())} - {"requirements", "txt", "in", "base", ""}
    return text.splitlines() if _LIST.fullmatch(path) and all(map(_is_for_tests, words)) else []


def in_setup_py(text: str, keyword: str) -> list[str]:
    """The strings that are given for an argument of `setup`, or for a variable of that name."""
    found: list[str] = []
    for node in ast.walk(parse_python(text) or ast.Pass()):
        match node:
            case ast.keyword(name, value) | ast.Assign([ast.Name(name)], value) if str(name).lower() == keyword:
                items = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
                found += [str(item.value) for item in items if isinstance(item, ast.Constant)]
    return found


def _is_for_tests(group: str) -> bool:
    return bool(FOR_TESTS.fullmatch(group) or FOR_DEVELOPERS.fullmatch(group))


def _in_pyproject(tables: Mapping[str, Any]) -> Iterator[object]:
    project, tool = tables.get("project", {}), tables.get("tool", {})
    poetry = tool.get("poetry", {})
    yield from project.get("dependencies", ())
    yield from (name for name in poetry.get("dependencies", ()) if name != "python")
    yield from (*poetry.get("dev-dependencies", ()), *tool.get("uv", {}).get("dev-dependencies", ()))
    poetry_groups = {name: group.get("dependencies", ()) for name, group in poetry.get("group", {}).items()}
    for groups in (project.get("optional-dependencies", {}), tables.get("dependency-groups", {}), poetry_groups):
        yield from (line for name, group in groups.items() if _is_for_tests(name) for line in group)


def _in_setup_cfg(text: str) -> Iterator[str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    for key in ("install_requires", "tests_require"):
        yield from parser.get("options", key, fallback="").split("\n")
    for name, lines in parser.items("options.extras_require") if parser.has_section("options.extras_require") else ():
        yield from lines.split("\n") if _is_for_tests(name) else ()
