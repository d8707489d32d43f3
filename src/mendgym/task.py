"""A repair task: what is wrong, the files, and the patch that really fixed it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mendgym.trees.commit import CommitTree


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    statement: str = field(default="", repr=False)
    gold: str = field(repr=False)
    """The real fix, as a unified diff."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The base files that a prompt shows, by path."""
    repo: str = ""
    base_commit: str = ""
    clone: str = ""
    """A local clone that holds `base_commit`. It supplies every file that `files` does not."""
    test_patch: str = field(default="", repr=False)
    fail_to_pass: tuple[str, ...] = field(default=(), repr=False)
    pass_to_pass: tuple[str, ...] = field(default=(), repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The row's other columns, kept as they were."""

    def __hash__(self) -> int:
        return hash((self.id, self.gold))

    @property
    def tree(self) -> Mapping[str, str]:
        """Every base file that is known."""
        return CommitTree(self.clone, self.base_commit, self.files) if self.clone else self.files
