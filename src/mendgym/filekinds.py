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


@lru_cache(maxsize=4096)
def kind_of(path: str) -> Kind:
    if _TEST.search(path):
        return Kind.TEST
    return Kind.DOC if _DOC.search(path) and not _NOT_DOC.search(path) else Kind.SOURCE


def is_source(path: str) -> bool:
    return kind_of(path) is Kind.SOURCE
