"""Find the folder of the project that some tests belong to, in a repository that may hold several."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mendgym.filekinds import Kind, kind_of


def folders_above(path: str) -> Iterator[str]:
    """The nearest first. The last is the repository's own, which is ""."""
    while path:
        path = posixpath.dirname(path)
        yield path


def is_among_tests(folder: str) -> bool:
    """A project that lies there is usually a test's fixture."""
    return bool(folder) and kind_of(f"{folder}/file") is Kind.TEST


def nearest(path: str, is_root: Callable[[str], bool]) -> str | None:
    """The nearest such folder above the path. One among the tests counts only if there is no other."""
    found = [*filter(is_root, folders_above(path))]
    return next((folder for folder in found if not is_among_tests(folder)), next(iter(found), None))


def most_common(roots: Iterable[str | None]) -> str | None:
    counted = Counter(root for root in roots if root is not None)
    return max(sorted(counted), key=counted.__getitem__, default=None)


def is_inside(path: str, folder: str) -> bool:
    return path.startswith(posixpath.join(folder, ""))
