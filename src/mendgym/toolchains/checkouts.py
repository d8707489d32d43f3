"""Work out which toolchain a user's checkout needs."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mendgym.languages.javascript import JAVASCRIPT
from mendgym.languages.python import PYTHON
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for, toolchains
from mendgym.toolchains.model import Project, Toolchain

_OF_OTHERS = re.compile(r"(^|/)(vendor|third_party|testdata|fixtures|static|dist|docs?)/|\.min\.js$")
# These lose a tie, since a project in another language often has scripts in them.
_PREFERENCE = {JAVASCRIPT: -1, PYTHON: -2}


def as_in_checkout(project: Project, folder: Path, command: str, named: Sequence[str]) -> Project:
    """The project with its language's runner and environment. `named` are the files that the user pointed to."""
    return toolchain_of(project.tree, command, named).in_checkout(project, folder)


def toolchain_of(tree: Iterable[str], command: str = "", named: Sequence[str] = ()) -> Toolchain:
    """By the programs that the test command starts, or else by the named files, or else by the tree."""
    paths = [path for path in tree if not _OF_OTHERS.search(path)]
    python = toolchain_for(Runtime(runner="pytest"))
    has_python = any(map(python.owns, paths))

    def is_present(toolchain: Toolchain) -> bool:
        return any(map(toolchain.owns, paths)) and (_has_manifest(toolchain, paths) or not has_python)

    def weight(toolchain: Toolchain) -> tuple[bool, int, int]:
        is_a_tested_project = _has_manifest(toolchain, paths) and bool(toolchain.test_modules(paths))
        return is_a_tested_project, sum(map(toolchain.owns, paths)), _PREFERENCE.get(toolchain.language, 0)

    present = [one for one in toolchains() if one is python or is_present(one)]
    programs = [posixpath.basename(word) for word in re.split(r"[\s;&|()]+", command)]
    started = [one for one in present if any(re.fullmatch(one.programs, program) for program in programs)]
    pointed_to = [one for one in present if any(map(one.owns, named))]
    return max(started or pointed_to or present, key=weight)


def _has_manifest(toolchain: Toolchain, paths: Sequence[str]) -> bool:
    """In any folder."""
    return any(fnmatchcase(posixpath.basename(path), name) for path in paths for name in toolchain.language.manifests)
