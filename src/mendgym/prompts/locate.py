"""Rank the files that may hold the fault: BM25, plus the paths, tracebacks and definitions that an issue names."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from mendgym.encoding import decode
from mendgym.filekinds import Kind, is_source, kind_of
from mendgym.languages import syntax_of
from mendgym.languages.others import TEXT
from mendgym.prompts.terms import Query, Terms, stem, terms_of
from mendgym.toolchains.model import Purpose, Toolchain
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import Objects
from mendgym.trees.imports import imported_by_package

_FRAME = re.compile(r"""([\w./\\-]+\.\w+)(?:", line |:)(\d+)""")
_PATH_LIKE = re.compile(r"\w+(?:[./\\]\w+)+")
_NOT_CODE = re.compile(
    r"(^|/)(locale|vendor|extern|third_party|node_modules|examples|galleries|tutorials|\.\w+)/|\.min\.|\.(svg|json|ipynb|xml)$"
)
_PATH_BONUS, _NAME_BONUS, _DEFINITION_BONUS = 0.4, 0.2, 0.3
_CACHED_FILES = 20_000


_by_blob: dict[str, Terms] = {}  # neighbouring commits share nearly all of their files


def rank_sources(tree: Mapping[str, str], issue: str) -> list[str]:
    imported = imported_by_package(tree)

    def is_code(path: str) -> bool:
        return (is_source(path) or path in imported) and syntax_of(path) is not TEXT and not _NOT_CODE.search(path)

    return _rank(_index(tree, is_code), issue)


def rank_tests(tree: Mapping[str, str], issue: str, sources: Iterable[str], toolchain: Toolchain) -> list[str]:
    """The test modules that best match the issue and the names of the suspect files."""
    index = _index(tree, lambda path: kind_of(path) is Kind.TEST and Purpose.RUNNABLE in toolchain.purposes(path))
    return _rank(index, " ".join(re.sub(r"\W|\bpy$", " ", path) for path in sources) + " " + issue)


def files_defining(tree: Mapping[str, str], names: Collection[str]) -> list[str]:
    """Those that define them all. Source files come first."""
    index = _index(
        tree,
        lambda path: syntax_of(path) is not TEXT and not _NOT_CODE.search(path) and kind_of(path) is not Kind.DOC,
    )
    defining = (path for path, terms in index.items() if terms.defined.issuperset(names))
    return sorted(defining, key=lambda path: (not is_source(path), path))


def traceback_lines(tree_paths: Iterable[str], text: str) -> list[tuple[str, int]]:
    """The lines of these files that the text's tracebacks point to."""
    frames = [("/" + path.replace("\\", "/"), int(line[:9])) for path, line in _FRAME.findall(text)]
    endings = {path: "/" + path.removeprefix("src/").removeprefix("lib/") for path in tree_paths}
    return [(path, line) for path, ending in endings.items() for where, line in frames if where.endswith(ending)]


def _rank(index: Mapping[str, Terms], issue: str) -> list[str]:
    query = Query(issue, index.values())
    definers = Counter(name for terms in index.values() for name in terms.defined & query.names)
    mentions = {"/" + re.sub(r"[.\\]", "/", text) + "/" for text in _PATH_LIKE.findall(issue)}

    def by_definition(terms: Terms) -> float:
        return math.fsum(query.weight.get(stem(name), 0.0) / definers[name] for name in terms.defined & query.names)

    signals = (
        (1.0, {path: query.match(terms) for path, terms in index.items()}),
        (_NAME_BONUS, {path: query.match_name(" ".join(_module_parts(path)[-2:])) for path in index}),
        (_DEFINITION_BONUS, {path: by_definition(terms) for path, terms in index.items()}),
        (_PATH_BONUS, {path: float(_is_mentioned(path, mentions)) for path in index}),
    )
    scaled = [(share / (max(values.values(), default=0) or 1), values) for share, values in signals]
    return sorted(index, key=lambda path: (-sum(factor * values[path] for factor, values in scaled), path))


def _module_parts(path: str) -> list[str]:
    return path.rpartition(".")[0].removesuffix("/__init__").split("/")


def _is_mentioned(path: str, mentions: set[str]) -> bool:
    """By its last two parts, as a path or as a module, or by its bare file name."""
    tail = "/".join(_module_parts(path)[-2:]) + ("/__init__" if "/__init__." in path else "")
    bare = f"/{path.rpartition('/')[2].replace('.', '/')}/"
    return bare in mentions or any(f"/{tail}/" in mention for mention in mentions)


def _index(tree: Mapping[str, str], wanted: Callable[[str], bool]) -> dict[str, Terms]:
    index = {}
    if isinstance(tree, CommitTree):
        if len(_by_blob) > _CACHED_FILES:
            _by_blob.clear()
        with Objects(tree.clone) as objects:
            for path, blob in tree.blob_ids().items():
                if wanted(path):
                    index[path] = _by_blob.get(blob) or _by_blob.setdefault(blob, terms_of(decode(objects.read(blob))))
        tree = tree.overlay
    return index | {path: terms_of(tree[path]) for path in tree if wanted(path)}
