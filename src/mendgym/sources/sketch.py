"""Find tasks that are the same: by id, by commit, or by a change that is nearly identical."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mendgym.filekinds import is_source
from mendgym.task import Task

NEARLY_IDENTICAL = 0.8  # of the runs of tokens that either changes
_RUN_TOKENS, _KEPT_HASHES, _INDEXED_HASHES, _TELLING_RUNS, _MOST_COMPARED = 3, 64, 4, 8, 200


def changed_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each removed or added line, with its sign, after its file's path. Any text is taken for a diff."""
    path, lines = "", diff.split("\n")
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if (line.startswith("--- ") and after.startswith("+++ ")) or (line.startswith("+++ ") and before[:4] == "--- "):
            name = re.sub(r"^[ab]/", "", line[4:].partition("\t")[0].strip('"\r'))
            path = path if name == "/dev/null" else name
        elif line[:1] in ("+", "-") and path:
            yield path, line


class Sketch(NamedTuple):
    """Enough of a task to recognise it, so that those of a large set fit in memory."""

    id: str
    commits: frozenset[str]
    hashes: tuple[int, ...]
    """The lowest of those of the change's runs of tokens. Context, places, spacing and docs play no part."""

    @classmethod
    def of(cls, task: Task) -> "Sketch":
        lines = list(changed_lines(task.gold))
        lines = [(path, line) for path, line in lines if is_source(path)] or lines
        runs = set()
        for _, line in lines:
            tokens = re.findall(r"\w+|\S", line[1:].replace("'", '"'))
            starts = range(max(1, len(tokens) - _RUN_TOKENS + 1)) if tokens else ()
            runs |= {" ".join([line[0], *tokens[at : at + _RUN_TOKENS]]) for at in starts}
        # A tiny change says little, unless it is also to the same file.
        where = sorted({path.rpartition("/")[2] for path, _ in lines}) if len(runs) < _TELLING_RUNS else ""
        hashes = sorted({zlib.crc32(ascii((run, where)).encode()) for run in runs})
        by_role = {"base": task.base_commit, "fix": task.extra.get("commit")}
        commits = {f"{role} {commit}" for role, commit in by_role.items() if commit and isinstance(commit, str)}
        return cls(task.id, frozenset(commits), tuple(hashes[:_KEPT_HASHES]))

    def is_nearly(self, other: "Sketch") -> bool:
        either, both = sorted({*self.hashes, *other.hashes})[:_KEPT_HASHES], {*self.hashes} & {*other.hashes}
        return bool(either) and len(both.intersection(either)) >= NEARLY_IDENTICAL * len(either)


class Known:
    """The tasks seen so far."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._by_commit: dict[str, str] = {}
        self._by_hash: dict[int, list[Sketch]] = defaultdict(list)

    def add(self, sketch: Sketch) -> None:
        self._ids.add(sketch.id)
        self._by_commit |= dict.fromkeys(sketch.commits, sketch.id)
        for value in sketch.hashes[:_INDEXED_HASHES]:
            self._by_hash[value].append(sketch)

    def twins(self, sketch: Sketch) -> dict[str, str]:
        """By "id", "commit" and "change", the id of a known task that is the same in that."""
        buckets = sorted((self._by_hash.get(value, []) for value in sketch.hashes[:_INDEXED_HASHES]), key=len)
        near = (other.id for bucket in buckets for other in bucket[-_MOST_COMPARED:] if sketch.is_nearly(other))
        found = {
            "id": sketch.id if sketch.id in self._ids else "",
            "commit": next((self._by_commit[commit] for commit in sketch.commits if commit in self._by_commit), ""),
            "change": next(near, ""),
        }
        return {way: twin for way, twin in found.items() if twin}

    def duplicate_of(self, sketch: Sketch) -> str:
        """Different tasks may well start from one commit."""
        twins = self.twins(sketch)
        return twins.get("id") or twins.get("change", "")
