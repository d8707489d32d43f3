"""Other copies of a project that a run could read, on this machine or in an image. Any of them may hold the fix."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from mendgym.languages import LANGUAGES
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.survey import Package, survey
from mendgym.toolchains.model import Project

_MODULE = re.compile(r"(?:(?:src|lib|python)/)?(\w+)(?:/__init__)?\.py")
_BY_MANIFEST = {manifest: language for language in LANGUAGES if language.read_name for manifest in language.manifests}
_OF_OTHERS = re.compile(r"(^|/)(node_modules|vendor|tests?|_*fixtures?_*|testdata|examples?)/")
_MAY_BE_IMPORTED = re.compile(r"/(_?vendor(ed)?|extern|third_party|node_modules|nodejs|registry|ensurepip)/|\.jar$")
# Many projects have these, so they do not tell one from another.
_COMMON_MODULES = {"__init__", "__main__", "setup", "conftest", "noxfile", "versioneer", "test", "tests", "docs"}
_COMMON_MODULES |= {"examples", "benchmarks", "scripts", "tools", "src", "lib"}


class Name(NamedTuple):
    """What a project, or a member of its workspace, is called in one language's packages."""

    language: str
    name: str


class Copies(NamedTuple):
    """The paths of folders end in a slash."""

    packages: list[Package]
    checkouts: list[str]
    records: list[str]
    """Caches and loose patches, of which it cannot be told whether they concern the project."""
    names: dict[Name, str]
    """Each with the folder of the project that it stands for."""

    @property
    def unneeded_by_tests(self) -> list[str]:
        """All but the copies that another package may import, as pip imports those that it has vendored."""
        packages = [package.path for package in self.packages if not _MAY_BE_IMPORTED.search(package.path)]
        return [*packages, *self.checkouts, *self.records]


def other_copies(project: Project, interpreter: Interpreter, executor: Executor) -> Copies:
    """Raises `SandboxError` if the search cannot be made."""
    found = survey(executor, interpreter)
    workdir = f"{interpreter.workdir.rstrip('/')}/" if interpreter.workdir else ""
    names = _names_of(project)
    if workdir:  # the task may know only a few of the image's files
        names = _names_in(found.checkouts[workdir].naming_files) | names
    plain_names = {_plain(name.name) for name in names} | {_plain(project.repo)}

    def is_copy(package: Package) -> bool:
        if package.language == "archive":
            return _plain(package.name) in plain_names
        return _spelled(package.language, package.name) in names

    def is_outside(path: str) -> bool:
        return not (workdir and path.startswith(workdir))

    packages = [package for package in found.packages if is_copy(package)]
    packages = [package for package in packages if is_outside(package.path) or _is_installed(package, workdir)]
    checkouts = []
    for folder, checkout in found.checkouts.items():
        is_elsewhere = is_outside(folder) and not workdir.startswith(folder)
        if is_elsewhere and _names_in(checkout.naming_files).keys() & names.keys():
            checkouts += checkout.parts
    return Copies(packages, checkouts, [*filter(is_outside, found.records)], names)


def _is_installed(package: Package, workdir: str) -> bool:
    """Whether something inside the image's checkout was put there by a package manager or a build."""
    return bool(re.search(r"(^|/)(node_modules|site-packages|dist)/", package.path.removeprefix(workdir)))


@lru_cache(maxsize=256)
def _names_of(project: Project) -> dict[Name, str]:
    folders = [f"{folder}/" for folder in (project.runtime.root, *project.runtime.siblings)]
    inner = (path.removeprefix(folder) for folder in folders for path in project.tree if path.startswith(folder))
    return _names_in(dict.fromkeys(filter(_MODULE.fullmatch, inner), "")) | _names_in(project.tree)


def _names_in(tree: Mapping[str, str]) -> dict[Name, str]:
    names = {}
    for path in tree:
        folder, _, file = path.rpartition("/")
        if (module := _MODULE.fullmatch(path)) and module[1] not in _COMMON_MODULES:
            names[_spelled("python", module[1])] = "."
        elif file in _BY_MANIFEST and not _OF_OTHERS.search(path):
            language = _BY_MANIFEST[file]
            if name := language.published_name(tree[path]):
                names[_spelled(language.toolchain, name)] = folder or "."
    return names


def _spelled(language: str, name: str) -> Name:
    """In one spelling. Go's cache marks capitals with "!", and another major version is a copy too."""
    if language == "go":
        name = re.sub(r"!|/v\d+$", "", name)
    return Name(language, name.lower())


def _plain(name: str) -> str:
    """As it would start an archive's name."""
    return re.sub(r"[-_.]+", "-", name.rpartition("/")[2].lower())
