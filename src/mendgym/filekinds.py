"""What a file is for, judged by its path."""

import re
from enum import Enum
from functools import lru_cache


class Kind(Enum):
    SOURCE = "source"
    TEST = "test"
    DOC = "doc"


_KINDS_OF_TESTS = "unit|integration|functional|acceptance|regression|system|smoke|e2e"
_TEST_FOLDER = re.compile(
    rf"(?i:(^|/)(_*tests?_*|__snapshots__|\.snapshots|__fixtures__|__mocks__|e2e|({_KINDS_OF_TESTS})[_-]?tests?"
    r"|tests?[_-]?(data|files|fixtures|resources|assets))/"
    r"|^(testing|tests?[_-]?(helpers?|utils?|support|cases|suite))/|^spec/(?!.*\.py$))"
    r"|^\w+Tests/|(^|/)([\w.]+\.Tests?|src/[a-z]+Test)/"  # as in Swift, C# and Gradle
    r"|^(?!Sources/).*\wTests/.*\.(swift|mm?|cs|fs)$"
)
_CASES_FOLDER = re.compile(r"/tests?[_-]?(cases|suite)/", re.I)  # code in it may be a product that handles tests
_JVM_PACKAGES = re.compile(r"(^|(?<=/))src/main/(java|kotlin|scala|groovy|resources)/.*")
_TEST_FILE = re.compile(
    r"(^|/)(test_[^/]*|tests?\.\w+|conftest\.py|[^/]*(_tests?|_spec|\.test|\.spec)\.\w+|[^/]*Tests?\.(java|kt|cs|scala|php))$"
    r"|^(repro|reproduce|reproduction)([_-][^/]*)?\.\w+$"
)
_DOC = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|txt)$|(^|/)(README|CHANGES|CHANGELOG|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|LICEN[CS]E|NOTICE)$"
    r"|^(docs?|changelog\.d|changes|newsfragments)/",
    re.I,
)
_NOT_DOC = re.compile(r"(requirements|constraints)[^/]*\.txt$|(^|/)requirements/|CMakeLists\.txt$")
_CODE = re.compile(
    r"\.(py[iwx]?|pxd|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|cs|fs|rb|php|swift|dart|lua|p[lm]|r|jl|exs?"
    r"|erl|hs|ml|clj|zig|c|cc|cpp|cxx|cu|hh?|hpp|mm?|s|f\d*|(ba|z)?sh|ps1|bat)$",
    re.I,
)

_LEFTOVER = re.compile(
    r"(^|/)([^/]+\.(egg|dist)-info|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.eggs|\.tox|\.?venv/lib"
    r"|node_modules|htmlcov|\.nyc_output|target/(debug|release))/|^build/(lib|temp|bdist)\b"
    r"|\.(py[co]|pth|egg-link|orig|rej|bak|swp)$"
)


@lru_cache(maxsize=4096)
def kind_of(path: str) -> Kind:
    if _is_in_test_folder(path) or _TEST_FILE.search(path):
        return Kind.TEST
    return Kind.DOC if _DOC.search(path) and not _NOT_DOC.search(path) else Kind.SOURCE


def _is_in_test_folder(path: str) -> bool:
    outside_packages = _JVM_PACKAGES.sub("", path)
    holds_cases = _CASES_FOLDER.search(outside_packages) and not is_code(path)
    return bool(holds_cases or _TEST_FOLDER.search(outside_packages))


def is_source(path: str) -> bool:
    return kind_of(path) is Kind.SOURCE


def is_code(path: str) -> bool:
    """Whether it is named as a file in a programming language."""
    return bool(_CODE.search(path))


@lru_cache(maxsize=4096)
def is_leftover(path: str) -> bool:
    """Whether installing, building, testing or editing leaves such a file behind."""
    return bool(_LEFTOVER.search(path))
