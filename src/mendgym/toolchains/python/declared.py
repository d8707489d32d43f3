"""What a project says that it needs, wherever it says so. Nothing of the project is run to find out."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mendgym.encoding import read_saved_text
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.python.requirements import FOR_TESTS, from_registry, in_setup_py, name_of, required_in
from mendgym.toolchains.python.tox import Tox

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LISTS = ("*requirements*.txt", "*requirements*.in", "requirements/*.txt", "requirements/*.in", "ci/*requirements*.txt")
_TEST_LISTS = ("test*/requirements*.txt", "test*/requirements/*.txt")
_OWN_EXTRAS = re.compile(r"""(?:(?:-e|--editable)[ =]*)?["']?(?:file:)?\./?\[([^\]]+)\]""")
_CONDA_LISTS = ("environment*.yml", "ci/*.yml", "ci/requirements/*.yml")


class Declared:
    def __init__(self, repository: Path, folder: str = "") -> None:
        self._repository, self._tree = repository, repository / folder
        self.build_text = "\n".join(self._read(name) for name in BUILD_FILES)
        self._setup_cfg = configparser.RawConfigParser(strict=False)
        try:
            self.pyproject = tomllib.loads(self._read("pyproject.toml"))
            self._setup_cfg.read_string(self._read("setup.cfg"))
        except (ValueError, configparser.Error) as error:
            raise BuildError(f"The project's pyproject.toml or setup.cfg cannot be read: {error}") from error
        self._tox = Tox(self.pyproject.get("tool", {}).get("tox", {}), self._read)

    @property
    def is_package(self) -> bool:
        return bool({"project", "build-system"} & self.pyproject.keys()) or (self._tree / "setup.py").is_file()

    @property
    def supported_pythons(self) -> tuple[SpecifierSet, int]:
        """What it allows, and the newest minor version that it lists, or 0."""
        stated = re.search(r"""(?:python_requires|requires-python)\W*?=\s*["']?([<>=!~][^"'\n#]*)""", self.build_text)
        poetry = re.search(r"""^python\s*=\s*["'](?:\^|>=\s*)(3\.\d+)""", self.build_text, re.M)
        listed = max(map(int, re.findall(r"Python :: 3\.(\d+)", self.build_text)), default=0)
        try:
            return SpecifierSet(stated[1] if stated else f">={poetry[1]}" if poetry else ""), listed
        except InvalidSpecifier:  # put together by code
            return SpecifierSet(), listed

    @property
    def build_system(self) -> Mapping[str, Any]:
        table: Mapping[str, Any] = self.pyproject.get("build-system", {})
        return table

    @property
    def for_build(self) -> list[str]:
        found = [*self.build_system.get("requires", ()), *self._for_hatchling()]
        found += self._setup_cfg.get("options", "setup_requires", fallback="").split("\n")
        found += in_setup_py(self._read("setup.py"), "setup_requires")
        if "meson" in self.build_system.get("build-backend", ""):
            found += ["ninja", "patchelf"]
        if "requires" not in self.build_system:  # then setup.py imports whatever it likes
            found += [name for name in ("cython", "numpy", "scipy") if name in self._read("setup.py").lower()]
            found += ["cython"] if any(self._tree.rglob("*.pyx")) else []
        return from_registry([*found, *self.absent_submodules])

    def _for_hatchling(self) -> list[str]:
        """What its build hooks and its wheel target ask for."""
        build = self.pyproject.get("tool", {}).get("hatch", {}).get("build", {})
        wheel = build.get("targets", {}).get("wheel", {})
        tables = build, wheel, *build.get("hooks", {}).values(), *wheel.get("hooks", {}).values()
        return [
            name for table in tables if table.get("enable-by-default", True) for name in table.get("dependencies", ())
        ]

    @property
    def absent_submodules(self) -> list[str]:
        """Those that setup.py imports and that are not checked out. Such a helper is usually published too."""
        paths = re.findall(r"(?m)^\s*path\s*=\s*(\w+)\s*$", self._read(".gitmodules"))
        imported = re.findall(r"(?m)^\s*(?:from|import) (\w+)", self._read("setup.py"))
        return [path for path in paths if path in imported and not any(self._tree.glob(f"{path}/*"))]

    def for_tests(self, kind: re.Pattern[str]) -> list[str]:
        """From the groups and requirement files with a name of this kind, and for tests also from tox."""
        found: list[str] = []
        for name in filter(kind.fullmatch, self.pyproject.get("dependency-groups", ())):
            found += self._group(name, ())
        tool = self.pyproject.get("tool", {})
        poetry_groups = {"dev": {"dependencies": tool.get("poetry", {}).get("dev-dependencies", ())}}
        for name, group in (*poetry_groups.items(), *tool.get("poetry", {}).get("group", {}).items()):
            found += group.get("dependencies", ()) if kind.fullmatch(name) else ()
        for name, group in (*tool.get("pdm", {}).get("dev-dependencies", {}).items(), *self._hatch_and_uv(tool)):
            found += group if kind.fullmatch(name) else ()
        for path in self.lists(kind):
            found += self._listed(path, ())
        if kind is FOR_TESTS:
            found += in_setup_py(self._read("setup.py"), "tests_require")
            found += self._setup_cfg.get("options", "tests_require", fallback="").split("\n")
            for line in self._tox.lines("deps"):
                included = re.fullmatch(r"-r ?(?:\{toxinidir\}/)?([\w./-]+)", line.strip())
                found += self._listed(self._tree / included[1], ()) if included else [line]
        return from_registry(found)

    def lists(self, kind: re.Pattern[str]) -> list[Path]:
        """Requirement files. Of those that differ only by a version, as tests.txt and tests37.txt do, the plainest."""
        named = {path: {*re.split(r"[^a-z\d]+", path.stem.lower())} - {"requirements"} for path in self._glob(_LISTS)}
        found = [path for path, words in named.items() if len(words) == 1 and kind.fullmatch(min(words))]
        found = [path for path in found if path.suffix == ".txt" or path.with_suffix(".txt") not in found]
        beside_tests = [path for path in self._glob(_TEST_LISTS) if re.fullmatch(r"requirements|py3", path.stem)]
        return [*found, *self._glob(["requirements.txt"]), *beside_tests] if kind is FOR_TESTS else found

    @property
    def tox_extras(self) -> list[str]:
        return [word for line in self._tox.lines("extras") if ":" not in line for word in line.split(",")]

    @property
    def listed_extras(self) -> list[str]:
        """The project's own, which the tests' requirement files ask for with a line such as `-e .[cli,http2]`."""
        lines = (line for path in self.lists(FOR_TESTS) for line in self._listed(path, ()))
        asking = filter(None, map(_OWN_EXTRAS.match, lines))
        return [name.strip() for found in asking for name in found[1].split(",")]

    @cached_property
    def mentioned(self) -> list[str]:
        """The names in every other requirement file, conda's too."""
        lines = [line for path in self._glob(_LISTS) for line in self._listed(path, ())]
        for path in self._glob(_CONDA_LISTS):
            lines += re.findall(r"(?m)^\s*- ([A-Za-z][\w.-]*)\s*(?:[<>=#].*)?$", self._read(path))
        return sorted({*map(name_of, from_registry(lines))})

    def names(self, package: str) -> bool:
        """Whether it is among the requirements of any build file or list."""
        lines = [line for name in BUILD_FILES for line in required_in(name, self._read(name))]
        extras = self.pyproject.get("project", {}).get("optional-dependencies", {})
        lines += [*self.for_build, *(line for extra in extras.values() for line in extra)]
        return name_of(package) in {*self.mentioned, *map(name_of, from_registry(lines))}

    def _group(self, name: str, within: tuple[str, ...]) -> Iterator[str]:
        for item in self.pyproject["dependency-groups"].get(name, ()) if name not in within else ():
            yield from [item] if isinstance(item, str) else self._group(item.get("include-group"), (*within, name))

    @staticmethod
    def _hatch_and_uv(tool: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
        yield "dev", tool.get("uv", {}).get("dev-dependencies", [])
        for name, settings in tool.get("hatch", {}).get("envs", {}).items():
            needed = [*settings.get("dependencies", ()), *settings.get("extra-dependencies", ())]
            yield "dev" if name == "default" else name.removeprefix("hatch-"), needed

    def _listed(self, path: Path, within: tuple[Path, ...]) -> Iterator[str]:
        for line in self._read(path).splitlines() if path.resolve() not in within else ():
            included = re.match(r"(?:-r|--requirement)[ =]?(\S+)", line)
            yield from self._listed(path.parent / included[1], (*within, path.resolve())) if included else [line]

    def _glob(self, patterns: Iterable[str]) -> list[Path]:
        return sorted({path for pattern in patterns for path in self._tree.glob(pattern)})

    def _read(self, name: str | Path) -> str:
        path = (self._tree / name).resolve()
        return read_saved_text(path) if path.is_file() and path.is_relative_to(self._repository.resolve()) else ""
