"""What a file is for, judged by its path."""

import re
from enum import Enum
from functools import lru_cache


class Kind(Enum):
    SOURCE = "source"
    TEST = "test"
    DOC = "doc"


_TEST = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|testdata|e2e|unittests?)/|^testing/|^spec/(?!.*\.py$)"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py|[^/]*(_tests?|_spec|\.test|\.spec)\.\w+|[^/]*Tests?\.(java|kt|cs|scala|php))$"
    r"|^(repro|reproduce|reproduction)([_-][^/]*)?\.\w+$"
)
_DOC = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|txt)$|(^|/)(README|CHANGES|CHANGELOG|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|LICEN[CS]E|NOTICE)$"
    r"|^(docs?|changelog\.d|changes|newsfragments)/",
    re.I,
)
_NOT_DOC = re.compile(r"(requirements|constraints)[^/]*\.txt$|(^|/)requirements/|CMakeLists\.txt$")

_LEFTOVER = re.compile(
    r"(^|/)([^/]+\.(egg|dist)-info|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.eggs|\.tox|\.?venv/lib"
    r"|node_modules|htmlcov|\.nyc_output|target/(debug|release))/|^build/(lib|temp|bdist)\b"
    r"|\.(py[co]|pth|egg-link|orig|rej|bak|swp)$"
)


@lru_cache(maxsize=4096)
def kind_of(path: str) -> Kind:
    if _TEST.search(path):
        return Kind.TEST
    return Kind.DOC if _DOC.search(path) and not _NOT_DOC.search(path) else Kind.SOURCE


def is_source(path: str) -> bool:
    return kind_of(path) is Kind.SOURCE


@lru_cache(maxsize=4096)
def is_leftover(path: str) -> bool:
    """Whether installing, building, testing or editing leaves such a file behind."""
    return bool(_LEFTOVER.search(path))
