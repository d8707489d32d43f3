"""List everything in view that could be a copy of some project, or could tell of its fix. It changes nothing.

The arguments are the folder in which an image holds the repository, or "", and the folders to search.
The report is JSON:

- `packages`: a language, a name and a path, for each installed, vendored or packed package.
- `checkouts`: for each folder that git tracks, the files that show what its project is called, and what to cover.
- `records`: caches that cannot be searched by name, and patches and tests that lie loose.

The paths of folders end in a slash.
"""

import glob
import json
import os
import re
import sys
import zipfile
from typing import Dict, Iterator, List, Tuple

_NOT_SEARCHED = re.compile(r"/(proc|sys|dev|mendgym|tmp/home|tmp/mendgym-[^/]*)/|.*/(\.git|__pycache__)/")
_PYTHON_FOLDER = r".*/(?:(?:site|dist)-packages|_vendor|_?vendored|extern|third_party)"
_ARCHIVES = (".whl", ".egg", ".zip", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".conda", ".crate", ".jar")
_SOUGHT = (*_ARCHIVES, ".patch", ".diff")
# Each has the package's name as its group. The first that matches a path counts.
_PACKAGES = [
    ("node", r".*/(?:node_modules|nodejs)/((?:@[^/]+/)?[^/@.][^/]*)/"),
    ("go", r".*/pkg/mod/cache/download/(.+)/@v/[^/]+\.zip"),
    ("go", r".*/pkg/mod/(?!cache/)([^@]+)@[^/]+/"),
    ("go", r".*/(?:cmd/vendor|gocode/src|go/src)/([^/]+\.[a-z]+/[^/]+(?:/[^/]+)?)/"),
    ("rust", r".*/registry/(?:(?:src|cache)/[^/]+/)?([\w-]+?)-\d+\.[^/]*(?:/|\.crate)"),
    ("python", _PYTHON_FOLDER + r"/(\w+)(?:/|\.pyi?|(?:\.[\w-]+)?\.so|-[^/]*\.egg/?)"),
    ("archive", r".*/([^/]+?)(?:[-_]v?\d[^/]*|-main|-master)?(?:" + "|".join(map(re.escape, _ARCHIVES)) + ")"),
]
_RECORDS = re.compile(
    r".*/\.cache/(go-build|pip|uv|yarn|pnpm|node|ccache|sccache)/|.*/(_cacache|\.pnpm-store|pnpm/store|\.ccache)/"
    r"|.*/\.yarn/berry/cache/|.*/pkg/mod/cache/vcs/|/r2e_tests/|(/[^/]+){1,3}\.(patch|diff)"
)
_MANIFESTS = ("package.json", "go.mod", "Cargo.toml", "*/*/package.json", "*/Cargo.toml", "*/*/Cargo.toml")
_MODULES = ("*.py", "*/__init__.py", "src/*.py", "src/*/__init__.py", "lib/*/__init__.py", "python/*/__init__.py")
_PATTERNS = [(language, re.compile(pattern)) for language, pattern in _PACKAGES]


def paths_under(folders: List[str]) -> Iterator[str]:
    """Every folder, and the files that could be a package or a patch. A link's target is found in its own place."""
    waiting = [os.path.join(folder, "") for folder in folders]
    while waiting:
        folder = waiting.pop()
        yield folder
        if _NOT_SEARCHED.fullmatch(folder) or _RECORDS.fullmatch(folder):
            continue
        holds_modules = re.fullmatch(_PYTHON_FOLDER + "/", folder)
        for entry in _entries(folder):
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path + "/")
            elif (holds_modules or entry.name.endswith(_SOUGHT)) and entry.is_file(follow_symlinks=False):
                yield entry.path


def _entries(folder: str) -> List["os.DirEntry[str]"]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def packages_at(path: str) -> Iterator[Tuple[str, str, str]]:
    for language, pattern in _PATTERNS:
        found = pattern.fullmatch(path)
        if found:
            yield language, found.group(1), path
            break
    if path.endswith(".py"):
        folder, name = os.path.split(path[: -len(".py")])
        for bytecode in glob.glob(f"{glob.escape(folder)}/__pycache__/{glob.escape(name)}.*.pyc"):
            yield "python", name, bytecode
    elif path.endswith((".whl", ".egg")) and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = re.findall(r"(?m)(?:^|/_vendor/)(\w+)(?:/__init__)?\.py$", "\n".join(archive.namelist()))
        yield from (("python", name, path) for name in set(names))


def naming_files(folder: str) -> Dict[str, str]:
    """The manifests with their text, and the top-level modules without it."""
    files = {}
    for pattern in (*_MANIFESTS, *_MODULES):
        for path in glob.glob(glob.escape(folder) + pattern):
            if "/node_modules/" not in path[len(folder) - 1 :] and os.path.isfile(path) and os.access(path, os.R_OK):
                with open(path, encoding="utf-8", errors="replace") as file:
                    files[path[len(folder) :]] = file.read() if pattern in _MANIFESTS else ""
    return files


def parts_to_cover(checkout: str) -> List[str]:
    """All of it, except for this interpreter's environment."""
    environment = os.path.join(sys.prefix, "")
    if not environment.startswith(checkout):
        return [checkout]
    parts = (entry.path + "/" * entry.is_dir() for entry in _entries(checkout) if not entry.is_symlink())
    return [part for part in parts if not environment.startswith(part)]


def main() -> None:
    workdir = os.path.join(sys.argv[1], "") if sys.argv[1] else ""
    packages: List[Tuple[str, str, str]] = []
    checkouts, records = [workdir] if workdir else [], []
    for path in paths_under(sys.argv[2:]):
        if path.endswith("/.git/"):
            checkouts.append(path[: -len(".git/")])
        elif _RECORDS.fullmatch(path):
            records.append(path)
        else:
            packages += packages_at(path)
    described = {folder: [naming_files(folder), parts_to_cover(folder)] for folder in checkouts}
    with open(3, "w") as report:
        json.dump({"packages": packages, "checkouts": described, "records": records}, report)


if __name__ == "__main__":
    main()
