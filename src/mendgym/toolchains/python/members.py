"""The Python projects of a repository that has several: which one holds some tests, and which others it needs."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from packaging.utils import canonicalize_name

from mendgym.filekinds import Kind, is_code, kind_of
from mendgym.toolchains.python.declared import BUILD_FILES
from mendgym.toolchains.python.requirements import project_name, required_in
from mendgym.toolchains.roots import is_among_tests, is_inside, most_common, nearest

_BUILDS = re.compile(r"(?m)^\[(project|build-system|tool\.poetry|metadata)\]|\bsetup\(")
_LEADING_NAME = re.compile(r"[A-Za-z\d][\w.-]*")
_AS_A_COMMAND = r"""["']? *= *["']?[\w.]+:\w"""
_PATH = re.compile(r"(?:-e |--editable )?(?:file:)?(\.{1,2}/[\w./-]+|[\w.-]+/[\w./-]+)")


def root_of(tree: Mapping[str, str], test_paths: Sequence[str]) -> str:
    found = most_common(nearest(path, partial(_is_project, tree)) for path in test_paths)
    return "" if not found or is_among_tests(found) else found


def siblings_of(tree: Mapping[str, str], root: str, added: Sequence[str] = ()) -> tuple[str, ...]:
    """The folders of the repository's other projects that the one in `root` requires, itself or through them.

    It also requires what is `added`, and any optional one that its tests import.
    """
    folders = {posixpath.dirname(path) for path in tree if posixpath.basename(path) in BUILD_FILES}
    names = {folder: name_in(tree, folder) for folder in sorted(folders) if _is_project(tree, folder)}
    if not names.keys() - {root}:
        return ()
    by_name = {names[folder]: folder for folder in sorted(names, key=len, reverse=True) if not is_among_tests(folder)}
    wanted = (
        folder
        for name, folder in by_name.items()
        if name in added or (_is_used_by_tests(name, tree, root) and _has_code(tree, folder))
    )
    needed = [*dict.fromkeys([root, *wanted])]
    for folder in needed:  # which grows meanwhile
        for holder, line in _requirements(tree, folder):
            if path := _PATH.match(line):  # from the repository's root, or from the file's own folder
                places = [posixpath.normpath(posixpath.join(start, path[1])) for start in (holder, folder, "")]
            else:
                places = [by_name.get(canonicalize_name(name), "/") for name in _LEADING_NAME.findall(line)[:1]]
            needed += [place for place in places if place in names and place not in needed][:1]
    return tuple(folder or "." for folder in needed[1:])


def _is_used_by_tests(name: str, tree: Mapping[str, str], root: str) -> bool:
    """And named in a build file of the project, other than as one of its commands."""
    spelled = "[-_.]".join(map(re.escape, name.split("-")))
    declared = "\n".join(tree.get(posixpath.join(root, file), "") for file in BUILD_FILES)
    if not (name and re.search(rf"(?i)(?<![\w.-]){spelled}(?![\w.-]|{_AS_A_COMMAND})", declared)):
        return False
    tests = (path for path in tree if is_inside(path, root) and path.endswith(".py") and kind_of(path) is Kind.TEST)
    return any(re.search(rf"""(?i)(from |import\w*[ ("']+){spelled}\b""", tree[path]) for path in tests)


def _has_code(tree: Mapping[str, str], folder: str) -> bool:
    """Some projects only hold on to a name."""
    return any(is_inside(path, folder) and is_code(path) and posixpath.basename(path) != "setup.py" for path in tree)


def name_in(tree: Mapping[str, str], folder: str) -> str:
    paths = (posixpath.join(folder, name) for name in BUILD_FILES)
    return next(filter(None, (project_name(path, tree.get(path, "")) for path in paths)), "")


def _is_project(tree: Mapping[str, str], folder: str) -> bool:
    """A package's own folders may each have a setup.py too, as NumPy's once did."""
    if folder and f"{folder}/__init__.py" in tree:
        return False
    texts = (tree.get(posixpath.join(folder, name), "") for name in BUILD_FILES)
    return any(map(_BUILDS.search, texts)) or bool(name_in(tree, folder))


def _requirements(tree: Mapping[str, str], folder: str) -> Iterator[tuple[str, str]]:
    """Each line, with the folder of its file."""
    near = folder, posixpath.join(folder, "requirements"), posixpath.join(folder, "tests")
    for path in tree:
        if posixpath.dirname(path) in near and path.endswith((".toml", ".cfg", "setup.py", ".txt", ".in")):
            yield from ((posixpath.dirname(path), line.strip()) for line in required_in(path, tree[path]))
