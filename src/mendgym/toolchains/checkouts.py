"""Work out which toolchain a user's checkout needs."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project, Purpose, Toolchain

_OF_OTHERS = re.compile(r"(^|/)(vendor|third_party|testdata|fixtures|static|dist|docs?)/|\.min\.js$")


class _Language(NamedTuple):
    runner: str
    """Any of its runners."""
    sources: str
    manifests: str
    programs: str

    @property
    def toolchain(self) -> Toolchain:
        return toolchain_for(Runtime(runner=self.runner))

    def among(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if re.search(self.sources, path)]

    def has_manifest(self, paths: Sequence[str]) -> bool:
        return any(re.fullmatch(self.manifests, posixpath.basename(path)) for path in paths)


_PYTHON = _Language(
    "pytest", r"\.py$", r"pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|(tox|pytest)\.ini", r"python[\d.]*|pytest"
)
_LANGUAGES = (
    _Language("go", r"\.go$", r"go\.mod", r"go|gotestsum"),
    _Language("cargo", r"\.rs$", r"Cargo\.toml", r"cargo"),
    _Language("node", r"\.[cm]?[jt]sx?$", r"package\.json", r"node|np[mx]|pnpm|yarn|jest|vitest|mocha"),
    _PYTHON,
)


def as_in_checkout(project: Project, folder: Path, command: str, named: Sequence[str]) -> Project:
    """The project with its language's runner and environment. `named` are the files that the user pointed to."""
    language = _language_of([path for path in project.tree if not _OF_OTHERS.search(path)], command, named)
    toolchain = language.toolchain
    if language is _PYTHON:
        return toolchain.in_checkout(toolchain.complete(project), folder)
    project = replace(project, runtime=Runtime(build=True), repo=folder.name)
    return toolchain.complete(project, (), _tests(language, [*project.tree]))


def _language_of(paths: Sequence[str], command: str, named: Sequence[str]) -> _Language:
    """By the programs that the test command starts, or else by the named files, or else by the tree."""
    has_python = bool(_PYTHON.among(paths))
    present = [one for one in _LANGUAGES if one.among(paths) and (one.has_manifest(paths) or not has_python)]
    present = [*dict.fromkeys([*present, _PYTHON])]
    programs = [posixpath.basename(word) for word in re.split(r"[\s;&|()]+", command)]
    started = [one for one in present if any(re.fullmatch(one.programs, program) for program in programs)]
    pointed_to = [one for one in present if one.among(named)]

    def weight(language: _Language) -> tuple[bool, int]:
        is_a_tested_project = language.has_manifest(paths) and bool(_tests(language, paths))
        return is_a_tested_project, len(language.among(paths))

    return max(started or pointed_to or present, key=weight)


def _tests(language: _Language, paths: Sequence[str]) -> list[str]:
    toolchain = language.toolchain
    return [path for path in language.among(paths) if Purpose.RUNNABLE in toolchain.purposes(path)]
