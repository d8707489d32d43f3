"""Walk a history and make a task of each commit or merged pull request that is fit for one."""

import hashlib
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from mendgym.candidates import Skip
from mendgym.errors import DataError
from mendgym.filekinds import Kind, kind_of
from mendgym.mining import messages
from mendgym.mining.changes import Bounds, Split, Splitter, leaks_fix
from mendgym.mining.history import Commit, read_history
from mendgym.mining.seen import Seen
from mendgym.task import Runtime, Task
from mendgym.toolchains.additions import added_by
from mendgym.toolchains.model import Project
from mendgym.toolchains.running import as_files
from mendgym.trees.git import Objects, git


@dataclass(frozen=True, kw_only=True)
class Miner:
    clone: str
    repo: str
    revisions: Sequence[str] = ("HEAD",)
    bounds: Bounds = field(default_factory=Bounds)
    runtime: Runtime = field(default_factory=Runtime)
    needs_tests: bool = False

    def mine(self) -> Generator[Task | Skip, None, None]:
        """One result for each commit, newest first."""
        in_mined_request: dict[str, bool] = {}  # only for commits whose children have been seen, and they have not
        with Objects(self.clone) as objects, closing(Seen()) as seen:
            splitter = Splitter(self.clone, objects, self.bounds)
            for commit in read_history(self.clone, self.revisions):
                covered = in_mined_request.pop(commit.id, False)
                for reverted in messages.reverted_commits(commit):
                    seen.add(reverted)
                if covered:
                    result: Task | Skip = Skip("part of a mined pull request")
                elif reason := messages.reason_to_skip(commit):
                    result = Skip(reason)
                elif commit.id in seen:
                    result = Skip("later reverted")
                else:
                    result = self._task(commit, splitter, objects, seen)
                for number, parent in enumerate(commit.parents):
                    # A commit that can also be reached outside the pull request is not part of it.
                    inside = covered or (number > 0 and isinstance(result, Task))
                    in_mined_request[parent] = inside and in_mined_request.get(parent, True)
                yield result

    def _task(self, commit: Commit, splitter: Splitter, objects: Objects, seen: Seen) -> Task | Skip:
        split = splitter.split(commit, needs_tests=self.needs_tests)
        if isinstance(split, Skip):
            return split
        if not (statement := _statement(commit, objects)):
            return Skip("no statement")
        if not seen.add(_fingerprint(split)):
            return Skip("duplicate")
        gold = "".join(change.render() for change in split.fix)
        return Task(
            id=f"{self.repo.replace('/', '__')}-{commit.id[:12]}",
            statement=statement,
            gold=gold,
            files=split.base_files,
            repo=self.repo,
            base_commit=commit.parents[0],
            clone=self.clone,
            test_patch=split.test_patch,
            runtime=self._runtime(commit, split),
            extra={
                "commit": commit.id,
                "pull_number": messages.pull_request(commit),
                "created_at": commit.date,
                "statement_source": "commit",
                "leaks_fix": leaks_fix(statement, gold),
            },
        )

    def _runtime(self, commit: Commit, split: Split) -> Runtime:
        if not self.runtime.build:
            return self.runtime
        base = Project(self.runtime, clone=self.clone, commit=commit.parents[0])
        added = added_by(as_files(split.requirement_lists), base)
        return replace(self.runtime, as_of=commit.date[:10], added_packages=tuple(added.values()))


def _statement(commit: Commit, objects: Objects) -> str:
    """A merge's own message is often just a title, so the last message of its branch is added."""
    words = messages.own_words(commit.message)
    if len(commit.parents) == 1:
        return words
    tip = messages.own_words(objects.read(commit.parents[1]).decode("utf-8", "replace").partition("\n\n")[2])
    return tip if words in tip else f"{words}\n\n{tip}".strip() if tip not in words else words


def _fingerprint(split: Split) -> str:
    """The same for a fix and its backports, whose line numbers, context and changelog differ."""
    sources = (change for change in split.fix if kind_of(change.path) is not Kind.DOC)
    lines = [line for change in sources for line in (change.path, *change.changed_lines)]
    return hashlib.sha256("\n".join(lines).encode("utf-8", "replace")).hexdigest()[:32]


def describe_clone(folder: Path) -> tuple[str, str]:
    """A clone's root, and its "owner/name" by its origin or else by its folder."""
    try:
        is_bare = git(folder, "rev-parse", "--is-bare-repository").strip() == "true"
        flag = "--absolute-git-dir" if is_bare else "--show-toplevel"
        root = git(folder, "rev-parse", flag).removesuffix("\n")
    except DataError as error:
        raise DataError(f"{folder} is not a git clone that can be read ({error}).") from error
    origin = git(root, "config", "--default=", "remote.origin.url").strip()
    named = re.search(r"(?:://[^/]+/|@[^/:]+:)(?:.*/)?([^/]+/[^/]+?)(?:\.git)?/?$", origin)
    return root, named[1] if named else Path(root).name.removesuffix(".git")
