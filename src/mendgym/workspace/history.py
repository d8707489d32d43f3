"""The git folder of a workspace: one commit, with the base tree and no object besides."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mendgym.errors import DataError
from mendgym.patch.model import EXECUTABLE, REGULAR
from mendgym.store.cache import cache_folder, entry, hand_over_all, key_of
from mendgym.store.snapshots import absent_data, tree_id
from mendgym.toolchains.model import Project
from mendgym.trees.git import git
from mendgym.trees.lfs import present_files

_SETTINGS = """[core]
\tcheckStat = minimal
\ttrustCtime = false
\tlogAllRefUpdates = false
[gc]
\tauto = 0
[user]
\tname = mendgym
\temail = mendgym@localhost
"""
_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_ENV |= {f"GIT_{role}_DATE": "2000-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")}
_NOT_THE_PROJECTS = "/.mendgym/\n__pycache__/\nnode_modules/\n*.egg-info/\n*.dist-info/\nCargo.lock\n"


@dataclass(frozen=True)
class History:
    layer: Path
    """It holds `.git`."""
    tree: Path
    """Where the commit's files are, if it comes from a clone."""

    @classmethod
    def of(cls, project: Project) -> "History":
        snapshot = project.commit_snapshot
        tree = cache_folder("snapshots") / snapshot if snapshot else cache_folder("empty")
        name = f"history-{_name(snapshot, project)}"
        return cls(entry("layers", name, lambda folder: cls(folder, tree)._fill(project)), tree)

    @lru_cache(maxsize=16)  # noqa: B019
    def entries(self) -> dict[str, tuple[str, str]]:
        """Each path's mode and id."""
        records = (record.partition("\t") for record in self._git("ls-tree", "-r", "-z", "HEAD").split("\0")[:-1])
        return {path: (about[:6], about.rpartition(" ")[2]) for about, _, path in records}

    def ignored(self, paths: list[str]) -> set[str]:
        """By the base tree's own rules."""
        with suppress(DataError):  # git fails if there is none
            asked = "".join(f"./{path}\0" for path in paths)
            found = self._git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked) if paths else ""
            return {path.removeprefix("./") for path in found.split("\0")[:-1]}
        return set()

    def _fill(self, project: Project) -> None:
        folder = self.layer / ".git"
        kind = git(project.clone, "rev-parse", "--show-object-format").strip() if project.clone else "sha1"
        git(self.layer, "init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={kind}", env=_ENV)
        (folder / "config").write_text((folder / "config").read_text() + _SETTINGS)
        (folder / "info").mkdir(exist_ok=True)
        (folder / "info/exclude").write_text(_NOT_THE_PROJECTS)
        (folder / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
        borrowed = folder / "objects/info/alternates"
        if project.clone:
            objects = git(project.clone, "rev-parse", "--git-path", "objects").strip()
            borrowed.write_bytes(os.fsencode(Path(project.clone, objects).absolute()))
            self._git("read-tree", tree := tree_id(project.clone, project.commit))
            absent = "".join(f"{path}\0" for path in absent_data(project.clone, tree))
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=absent)
            in_lfs = "".join(f"{path}\0" for path in present_files(project.clone, project.commit))
            self._git("update-index", "-z", "--stdin", stdin=in_lfs)  # their contents, in place of their pointers
        for path, text, executable in project.files:
            blob = self._git("hash-object", "-w", "--stdin", stdin=text or "").strip()
            self._git("update-index", "--add", "--cacheinfo", EXECUTABLE if executable else REGULAR, blob, path)
        self._git("update-ref", "HEAD", self._git("commit-tree", "-m", "Base", self._git("write-tree").strip()).strip())
        # Objects that come from the clone keep their packing, and match the snapshot's times. A bug's would not.
        packed_anew = ["--no-reuse-object"] if project.hides_files else []
        # `git repack` would also copy in all that a partial clone has fetched, which is its whole history.
        packing = "pack-objects", "-q", "--revs", "--delta-base-offset", "--window=0", "--compression=1", *packed_anew
        self._git(*packing, str(folder / "objects/pack/pack"), stdin="HEAD\n")
        borrowed.unlink(missing_ok=True)
        self._git("prune-packed", "-q")
        if not project.hides_files:
            self._git("update-index", "-q", "--ignore-missing", "--refresh")  # so that `git status` need read no file
        hand_over_all(self.layer)

    def _git(self, *arguments: str, stdin: str = "") -> str:
        places = {"GIT_DIR": str(self.layer / ".git"), "GIT_WORK_TREE": str(self.tree)}
        return git(self.tree, *arguments, stdin=stdin, env=_ENV | places)


@lru_cache(maxsize=256)
def _name(snapshot: str, project: Project) -> str:
    return key_of(snapshot, project.files, project.hides_files)
