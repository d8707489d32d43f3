"""Rank the files that may hold the fault: BM25, plus the paths, tracebacks and definitions that an issue names."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.filekinds import Kind, is_source, kind_of
from mendgym.similarity.languages import TEXT, language_of
from mendgym.toolchains.model import Purpose, Toolchain
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import Objects
from mendgym.trees.imports import imported_by_package

_IDENTIFIER = re.compile(r"[A-Za-z_]\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DEFINITION = re.compile(r"(?:def|class|func|function|fn|struct|interface) ([A-Za-z_]\w+)")
_FRAME = re.compile(r"""([\w./\\-]+\.\w+)(?:", line |:)(\d+)""")
_PATH_LIKE = re.compile(r"\w+(?:[./\\]\w+)+")
_NOT_CODE = re.compile(
    r"(^|/)(locale|vendor|extern|third_party|node_modules|examples|galleries|tutorials|\.\w+)/|\.min\.|\.(svg|json|ipynb|xml)$"
)
_MAX_FILE_CHARS = 500_000
_SATURATION, _LENGTH_WEIGHT, _TITLE_WEIGHT = 1.5, 0.75, 3
_PATH_BONUS, _NAME_BONUS, _DEFINITION_BONUS = 0.4, 0.2, 0.3
_CACHED_FILES = 20_000


class _Terms(NamedTuple):
    counts: Counter[str]
    length: int
    defined: frozenset[str]


_by_blob: dict[str, _Terms] = {}  # neighbouring commits share nearly all of their files


def rank_sources(tree: Mapping[str, str], issue: str) -> list[str]:
    imported = imported_by_package(tree)

    def is_code(path: str) -> bool:
        return (is_source(path) or path in imported) and language_of(path) is not TEXT and not _NOT_CODE.search(path)

    return _rank(_index(tree, is_code), issue)


def rank_tests(tree: Mapping[str, str], issue: str, sources: Iterable[str], toolchain: Toolchain) -> list[str]:
    """The test modules that best match the issue and the names of the suspect files."""
    index = _index(tree, lambda path: kind_of(path) is Kind.TEST and Purpose.RUNNABLE in toolchain.purposes(path))
    return _rank(index, " ".join(re.sub(r"\W|\bpy$", " ", path) for path in sources) + " " + issue)


def traceback_lines(tree_paths: Iterable[str], text: str) -> list[tuple[str, int]]:
    """The lines of these files that the text's tracebacks point to."""
    frames = [("/" + path.replace("\\", "/"), int(line[:9])) for path, line in _FRAME.findall(text)]
    endings = {path: "/" + path.removeprefix("src/").removeprefix("lib/") for path in tree_paths}
    return [(path, line) for path, ending in endings.items() for where, line in frames if where.endswith(ending)]


def _rank(index: Mapping[str, _Terms], issue: str) -> list[str]:
    query = _terms(issue).counts
    title = _terms(issue.strip().partition("\n")[0]).counts
    spread = Counter(term for terms in index.values() for term in terms.counts.keys() & query.keys())
    rarity = {term: math.log(1 + (len(index) - count + 0.5) / (count + 0.5)) for term, count in spread.items()}
    emphasis = dict.fromkeys(title, _TITLE_WEIGHT)
    weight = {term: rarity[term] * (1 + math.log(query[term]) + emphasis.get(term, 0)) for term in spread}
    mean_length = sum(terms.length for terms in index.values()) / max(1, len(index)) or 1
    named = set(_IDENTIFIER.findall(issue))
    definers = Counter(name for terms in index.values() for name in terms.defined & named)
    mentions = {"/" + re.sub(r"[.\\]", "/", text) + "/" for text in _PATH_LIKE.findall(issue)}

    def lexical(terms: _Terms) -> float:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * terms.length / mean_length)
        shared = terms.counts.keys() & weight.keys()
        return math.fsum(weight[term] * terms.counts[term] / (terms.counts[term] + damping) for term in shared)

    def by_name(path: str) -> float:
        return math.fsum(weight.get(term, 0.0) for term in _terms(" ".join(_module_parts(path)[-2:])).counts)

    def by_definition(terms: _Terms) -> float:
        return math.fsum(weight.get(_stem(name), 0.0) / definers[name] for name in terms.defined & named)

    signals = (
        (1.0, {path: lexical(terms) for path, terms in index.items()}),
        (_NAME_BONUS, {path: by_name(path) for path in index}),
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


def _index(tree: Mapping[str, str], wanted: Callable[[str], bool]) -> dict[str, _Terms]:
    index = {}
    if isinstance(tree, CommitTree):
        if len(_by_blob) > _CACHED_FILES:
            _by_blob.clear()
        with Objects(tree.clone) as objects:
            for path, blob in tree.blob_ids().items():
                if wanted(path):
                    index[path] = _by_blob.get(blob) or _by_blob.setdefault(blob, _terms(decode(objects.read(blob))))
        tree = tree.overlay
    return index | {path: _terms(tree[path]) for path in tree if wanted(path)}


def _terms(text: str) -> _Terms:
    counts: Counter[str] = Counter()
    for identifier, count in Counter(_IDENTIFIER.findall(text, 0, _MAX_FILE_CHARS)).items():
        for term in _split(identifier):
            counts[term] += count
    return _Terms(counts, counts.total(), frozenset(_DEFINITION.findall(text, 0, _MAX_FILE_CHARS)))


@lru_cache(maxsize=200_000)
def _split(identifier: str) -> tuple[str, ...]:
    """An identifier whole, and in its words."""
    return tuple({_stem(word) for word in (identifier, *_PART.findall(identifier)) if len(word) > 1})


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word.lower())
