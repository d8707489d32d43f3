"""What a file is for, judged by its path."""

import re
from enum import Enum
from functools import lru_cache

from mendgym.languages import LANGUAGES, any_of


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
    r"(^|/)(test_[^/]*|tests?\.\w+|[^/]*(_tests?|_spec|\.test|\.spec)\.\w+)$"
    r"|^(repro|reproduce|reproduction)([_-][^/]*)?\.\w+$"
    rf"|{any_of(language.test_files for language in LANGUAGES)}"
    rf"|{any_of(language.sure_test_files for language in LANGUAGES)}"
)
_DOC = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|txt)$|(^|/)(README|CHANGES|CHANGELOG|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|LICEN[CS]E|NOTICE)$"
    r"|^(docs?|changelog\.d|changes|newsfragments)/",
    re.I,
)
_NOT_DOC = re.compile(r"(requirements|constraints)[^/]*\.txt$|(^|/)requirements/|CMakeLists\.txt$")
_CODE_SUFFIXES = any_of(re.escape(suffix) for language in LANGUAGES if language.is_code for suffix in language.suffixes)
_CODE = re.compile(rf"\.({_CODE_SUFFIXES}|f\d+)$", re.I)  # Fortran's suffix may hold the year of its standard
_LEFTOVER = re.compile(rf"\.(orig|rej|bak|swp)$|{any_of(language.leftovers for language in LANGUAGES)}")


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
