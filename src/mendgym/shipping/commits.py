"""Move commits into a bare repository that has only what grading reads.

That is their files, with those of submodules and of Git LFS, and the commits and tags before them, without their files.
Nothing that came later is taken.
"""

import hashlib
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from mendgym.errors import DataError
from mendgym.store.cache import link_or_copy, locked
from mendgym.task import BUG_COMMITS
from mendgym.trees.git import git, has_commit
from mendgym.trees.lfs import present_files
from mendgym.trees.submodules import submodules_of

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

_MODULES = "modules/all"  # one repository for all submodules, where `submodules_of` looks
_TAG = re.compile(rf"({OBJECT_ID.pattern}) refs/tags/\S+")
_MOST_COMPARED = 3


def write_commits(clone: str, commits: Collection[str], folder: Path, known: Sequence[str] = ()) -> None:
    """Fill a folder for `add_commits`. What the receiver has of the `known` commits is left out."""
    known = [commit for commit in known[-_MOST_COMPARED:] if has_commit(clone, commit)]
    _write_objects(clone, commits, folder / "own", known)
    by_clone = defaultdict(set)
    for module in (module for commit in commits for module in submodules_of(clone, commit)):
        by_clone[module.clone].add(module.commit)
    for holder, pinned in by_clone.items():
        _write_objects(holder, pinned, folder / "modules", ())


def add_commits(folder: Path, store: Path, commits: Collection[str]) -> None:
    """Raises `DataError` unless `write_commits` could have made the folder, for it may come from a stranger."""
    if not all(map(OBJECT_ID.fullmatch, commits)) or any(path.is_symlink() for path in folder.rglob("*")):
        raise DataError("the commits were not packed by mendgym.")
    kind = "sha1" if all(len(commit) == 40 for commit in commits) else "sha256"
    store.mkdir(parents=True, exist_ok=True)
    with locked(store / "lock"):
        _add_objects(folder / "own", store, kind)
        if (folder / "modules").is_dir():
            _add_objects(folder / "modules", store / _MODULES, kind)
            with suppress(FileExistsError):
                (store / _MODULES / "modules").symlink_to("..")  # for a submodule's own submodules
        with (store / "whole").open("a") as file:
            file.writelines(f"{commit}\n" for commit in commits)


def whole_commits(store: Path) -> list[str]:
    """Those whose files it has, the latest to arrive last."""
    return (store / "whole").read_text().split() if (store / "whole").is_file() else []


def _write_objects(clone: str, commits: Collection[str], folder: Path, known: Sequence[str]) -> None:
    (folder / "lfs").mkdir(parents=True, exist_ok=True)
    real = [commit for commit in commits if has_commit(clone, commit)]  # the solver's view of a folder is only a tree
    objects = _listed(clone, commits, "--objects", "--no-walk")
    objects |= _listed(clone, [*real, *(f"^{commit}" for commit in known)])
    depth = f"--max-count={1 + max(BUG_COMMITS.values())}"
    for commit in real:  # some sets' last commits tell which files their bug is in
        objects |= _listed(clone, [commit], "--objects", "--filter=blob:none", "--missing=allow-any", depth)
    merged = [f"--merged={commit}" for commit in real]
    tags = git(clone, "for-each-ref", "--format=%(objectname) %(refname)", *merged, "refs/tags") if real else ""
    objects |= {line.split()[0] for line in tags.splitlines()}
    objects -= _listed(clone, known, "--objects", "--no-walk")
    git(clone, "pack-objects", "-q", "--window=0", str(folder.absolute() / "pack"), stdin="\n".join([*objects, ""]))
    shallow = Path(git(clone, "rev-parse", "--path-format=absolute", "--git-path", "shallow").removesuffix("\n"))
    about = {"tags": tags.splitlines(), "shallow": shallow.read_text().split() if shallow.is_file() else []}
    (folder / "about.json").write_text(json.dumps(about))
    for contents in {path for commit in commits for path in present_files(clone, commit).values()}:
        shutil.copyfile(contents, folder / "lfs" / contents.name)


def _listed(clone: str, revisions: Collection[str], *options: str) -> set[str]:
    if not revisions:
        return set()
    names = ["--no-object-names"] if "--objects" in options else []
    return {*git(clone, "rev-list", *options, *names, "--stdin", stdin="\n".join([*revisions, ""])).split()}


def _add_objects(folder: Path, store: Path, kind: str) -> None:
    if not (store / "HEAD").exists():
        store.mkdir(parents=True, exist_ok=True)
        git(store, "init", "--quiet", "--bare", "--template=", f"--object-format={kind}")
    for pack in folder.glob("pack-*.pack"):
        pack.with_suffix(".idx").unlink(missing_ok=True)
        name = git(store, "index-pack", str(pack.absolute())).strip()  # which works out each object's id for itself
        for suffix in (".pack", ".idx"):
            shutil.move(pack.with_suffix(suffix), store / f"objects/pack/pack-{name}{suffix}")
    for contents in (path for path in (folder / "lfs").iterdir() if OBJECT_ID.fullmatch(path.name)):
        place = store / "lfs/objects" / contents.name[:2] / contents.name[2:4] / contents.name
        if not place.exists():
            with contents.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != contents.name:
                    raise DataError(f"the Git LFS file {contents.name} does not have the contents that its name says.")
            place.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(contents, place)
    about = json.loads((folder / "about.json").read_bytes())
    if ends := [*filter(OBJECT_ID.fullmatch, about["shallow"])]:
        earlier = (store / "shallow").read_text().split() if (store / "shallow").is_file() else []
        (store / "shallow").write_text("".join(f"{end}\n" for end in sorted({*earlier, *ends})))
    for tag in filter(_TAG.fullmatch, about["tags"]):
        target, name = tag.split()
        if not (ref := store / name).exists() and ".." not in name:
            with suppress(OSError):  # another tag has the name of its folder
                ref.parent.mkdir(parents=True, exist_ok=True)
                ref.write_text(f"{target}\n")
