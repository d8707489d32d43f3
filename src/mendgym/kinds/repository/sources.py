"""Which files of a tree are a project's own source, and which are its tests."""

import re
from typing import NamedTuple

from mendgym.filekinds import Kind
from mendgym.languages import language_of
from mendgym.toolchains.model import Project, Toolchain
from mendgym.toolchains.roots import is_inside
from mendgym.trees.imports import is_in_package, kind_in

_NOT_THE_SUITE = re.compile(r"(^|/)(examples?|docs?|benchmarks?|vendor|third_party|node_modules|testdata|fuzz)/")


class OwnFiles(NamedTuple):
    sources: tuple[str, ...]
    tests: tuple[str, ...]
    """All the tests' code, with their helpers and the source files that have tests inside."""
    test_modules: tuple[str, ...]
    """Those of them that can be run."""


def own_files(project: Project, toolchain: Toolchain) -> OwnFiles:
    """Those in the toolchain's languages. Tests outside the project's own folder are another project's."""
    tree, root = project.tree, project.runtime.root
    own = [path for path in tree if toolchain.owns(path) and language_of(path).shapes]
    sources = [path for path in own if is_in_package(path)]
    own = [path for path in own if is_inside(path, root)]
    tests = [path for path in own if kind_in(tree, path) is Kind.TEST and not _NOT_THE_SUITE.search(path)]
    inline = [path for path in sources if (marker := toolchain.inline_tests(path)) and marker.search(tree[path])]
    inline = [path for path in inline if is_inside(path, root)]
    return OwnFiles(tuple(sources), (*tests, *inline), (*toolchain.test_modules(tests), *inline))
