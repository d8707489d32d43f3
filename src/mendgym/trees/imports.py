"""Modules that are named like tests, and are source code all the same, since the package imports them."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from mendgym.filekinds import Kind, kind_of
from mendgym.languages import LANGUAGES, language_of
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import grep

_TESTLIKE = r"((^|[^a-z])(test|spec|repro|e2e|unittest)|tests)"
_TESTLIKE_IMPORT = rf"(import|from|require).*{_TESTLIKE}|^\s+[a-z_]*(test|spec)[a-z_]*,$"
_HELPER = re.compile(r"(^|/)(testing/|_?test(utils?|helpers?|ing)\.py$)")
_PLAINLY_A_TEST = re.compile(r"^(tests?|testing|spec)/|(^|/)(conftest\.py$|__tests__/|tests/(.*/)?test_)", re.I)
_HOLDS_TESTS = re.compile(r"""^(import pytest|class \w+\(.*TestCase|\s*(describe|it|test)\(["'`])""", re.M)
_NEVER_SEARCHED = (":(exclude,icase)tests/", ":(exclude,icase)test/", ":(exclude,icase)*/tests/*")
_NOT_THE_PACKAGE = re.compile(r"^(docs?|examples?|benchmarks?|scripts?|tools)/|^(setup|noxfile|run_?tests)\.py$")


def kind_in(tree: Mapping[str, str], path: str) -> Kind:
    """`kind_of`, except that a module which the package imports is source."""
    return Kind.SOURCE if kind_of(path) is Kind.TEST and is_imported(tree, path) else kind_of(path)


def may_be_source(path: str) -> bool:
    return language_of(path).imports is not None and not _PLAINLY_A_TEST.search(path)


def is_in_package(path: str) -> bool:
    """Whether it is source that the project ships, rather than a test, an example or a developer's script."""
    return kind_of(path) is Kind.SOURCE and not _is_testlike(path) and not _NOT_THE_PACKAGE.search(path)


def is_imported(tree: Mapping[str, str], path: str) -> bool:
    """For a path that looks like a test's or a test helper's. The first checks spare most callers a search."""
    if not may_be_source(path) or path not in tree:
        return False
    is_named_as_test = kind_of(posixpath.basename(path)) is Kind.TEST
    return not (is_named_as_test and _HOLDS_TESTS.search(tree[path])) and path in imported_by_package(tree)


def imported_by_package(tree: Mapping[str, str]) -> frozenset[str]:
    """The test-like modules that source code imports, itself or through others of them."""
    if isinstance(tree, CommitTree):
        return _in_commit(tree.clone, tree.commit)
    return _reached(tree, tree)


def imports_of(path: str, text: str) -> Iterable[str]:
    """Every path that a module's imports could mean."""
    imports = language_of(path).imports
    return imports(path, text) if imports else ()


@lru_cache(maxsize=64)
def _in_commit(clone: str, commit: str) -> frozenset[str]:
    code = [f"*.{suffix}" for language in LANGUAGES if language.imports for suffix in language.suffixes]
    listed = grep(clone, "-l", "-z", "-I", "-i", "-E", _TESTLIKE_IMPORT, commit, "--", *code, *_NEVER_SEARCHED)
    importers = [name.removeprefix(f"{commit}:") for name in listed.split("\0")[:-1]]
    tree = CommitTree(clone, commit, {})
    return _reached(tree, importers, frozenset(tree.blob_ids()) if importers else frozenset())


def _reached(tree: Mapping[str, str], importers: Iterable[str], paths: frozenset[str] | None = None) -> frozenset[str]:
    waiting = [path for path in importers if not _is_testlike(path) and not _NOT_THE_PACKAGE.search(path)]
    found: set[str] = set()
    while waiting:
        importer = waiting.pop()
        for path in imports_of(importer, tree[importer]):
            if path in (tree if paths is None else paths) and path not in found and _is_testlike(path):
                found.add(path)
                waiting.append(path)
    return frozenset(path for path in found if may_be_source(path))


def _is_testlike(path: str) -> bool:
    return kind_of(path) is Kind.TEST or bool(_HELPER.search(path))


def modules_of(tree: Mapping[str, str], script: str) -> list[str]:
    """A script, and the files of the tree that it imports, itself or through others."""
    found = [script]
    for path in found:
        for other in imports_of(path, tree[path]):
            if other in tree and other not in found:
                found.append(other)
    return found
