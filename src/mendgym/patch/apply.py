"""Apply a whole patch to a set of files, all or nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from mendgym.patch.change import FileChange
from mendgym.patch.model import (
    EXECUTABLE,
    MAX_UNWRITTEN_LINES,
    REGULAR,
    FileEdit,
    Hunk,
    Patch,
    PatchError,
    Refusal,
    Repair,
    clip,
)
from mendgym.patch.parse import parse_reply
from mendgym.patch.paths import FileTree, inside_tree, parents
from mendgym.patch.resolve import find_file, read_text
from mendgym.patch.rewrite import Rewrite, revised
from mendgym.patch.swap import swapped
from mendgym.patch.text import EMPTY, Text

_MAX_ROUNDS = 20


@dataclass(frozen=True)
class Applied:
    """The result of a reply that applied."""

    _files: tuple[FileChange, ...] = field(repr=False)
    repairs: tuple[Repair, ...]
    """Each leniency that was needed."""

    @cached_property
    def changes(self) -> dict[str, str | None]:
        """Each changed path's new text, or None if it is gone. A rename is one of each."""
        changes: dict[str, str | None] = {f.source: None for f in self._files if f.source and f.source != f.target}
        altered = (file for file in self._files if (file.source, file.before) != (file.target, file.after))
        changes |= {file.target: file.after.joined for file in altered if file.target}
        return changes

    @cached_property
    def executable(self) -> dict[str, bool]:
        """Whether each path that was written, or had its mode changed, is executable afterwards."""
        return {f.target: f.new_mode == EXECUTABLE for f in self._files if f.target}

    @cached_property
    def diff(self) -> str:
        """The canonical diff: plain `git apply` turns it into the same files."""
        return "".join(file.render() for file in self._files)


def apply_reply(files: Mapping[str, str], reply: str, *, strict: bool = False) -> Applied:
    """Find the patch in a model's reply and apply it to `files`, which is left as it is.

    Raises `PatchError` if any part cannot be applied or, with `strict`, would need a repair.
    """
    return Applied(*apply_patch(files, parse_reply(reply, strict=strict), strict=strict))


def apply_patch(
    files: Mapping[str, str], patch: Patch, *, strict: bool = False
) -> tuple[tuple[FileChange, ...], tuple[Repair, ...]]:
    """The changed files in path order, and the repairs."""
    work = _Worktree(files, patch, strict=strict)
    for edit in patch.edits:
        work.apply(edit)
    changes = work.finish()
    repairs = tuple(dict.fromkeys([*patch.repairs, *work.repairs]))
    if strict and repairs:
        raise PatchError(
            Refusal.DOES_NOT_APPLY, f"Strict mode allows no repair, and this patch needs one ({repairs[0]})."
        )
    if not changes:
        raise PatchError(Refusal.NO_CHANGE, "The patch leaves every file as it was.")
    return changes, repairs


def require_text(edit: FileEdit) -> None:
    if edit.link:
        raise PatchError(
            Refusal.UNSAFE_PATH, f"{clip(edit.path)} is a symbolic link or a submodule; a patch may only edit files."
        )
    if edit.binary:
        raise PatchError(Refusal.MALFORMED, f"The patch to {clip(edit.path)} is binary; only text can be edited.")


@dataclass(slots=True)
class _Open:
    """A file being edited: its state so far, and the hunks located in that state but not yet written."""

    change: FileChange
    rewrite: Rewrite | None = None
    rounds: int = 0


class _Worktree:
    def __init__(self, files: Mapping[str, str], patch: Patch, *, strict: bool) -> None:
        self._files = files
        self._strict, self._unwritten = strict, 0
        self._leaving = {edit.source for edit in patch.edits if edit.target != edit.source and not edit.copy}
        self._open: dict[str, _Open] = {}  # by current path
        self._gone: dict[str, FileChange] = {}  # deleted files, by their first path
        self._vacated: set[str] = set()
        self._seen: dict[str, set[FileEdit]] = {}
        self._created_in: dict[str, int] = {}  # by path, the fenced block
        self.repairs: list[Repair] = []

    def apply(self, edit: FileEdit) -> None:
        require_text(edit)
        seen = self._seen.setdefault(edit.path, set())
        if edit in seen:
            self.repairs.append(Repair("duplicate", edit.path, "a file's changes are given twice"))
            return
        is_new = edit.source is None or (edit.swap and not edit.swap[0] and self._is_new_name(edit.path))
        path = self._create(edit) if is_new else self._take(edit)
        file = self._open[path]
        if edit.swap:
            self._swap(file, path, *edit.swap)
        if edit.copy:
            self._flush(file)
            self._count_unwritten(file.change.after)
            file = _Open(FileChange(None, path, EMPTY, file.change.after, new_mode=file.change.new_mode))
        self._edit(file, path, edit.hunks, edit.fence)
        if revised(path) in (file.rewrite.repairs if file.rewrite else ()):
            seen.clear()  # the reply may yet go back to its first version
        seen.add(edit)
        if edit.mode:
            file.change = replace(file.change, new_mode=edit.mode)
        if edit.target is None:
            self._count_unwritten(EMPTY if edit.hunks else file.change.after)
            self._delete(file, path, listed=bool(edit.hunks))
        elif edit.source is not None and edit.target != edit.source:
            target = self._free_path(edit.target)
            if not edit.copy:
                del self._open[path]
                self._vacated.add(path)
            file.change = replace(file.change, target=target)
            self._open[target] = file

    def _count_unwritten(self, text: Text) -> None:
        self._unwritten += max(len(text.lines), len(text.joined) // 100)
        if self._unwritten > MAX_UNWRITTEN_LINES:
            limit = f"the limit is {MAX_UNWRITTEN_LINES:,} lines"
            raise PatchError(Refusal.TOO_LARGE, f"The patch copies or deletes too much by naming files; {limit}.")

    def finish(self) -> tuple[FileChange, ...]:
        for file in self._open.values():
            self._flush(file)
        changes = [file.change for file in self._open.values()] + list(self._gone.values())
        kept = (c for c in changes if (c.source, c.old_mode, c.before) != (c.target, c.new_mode, c.after))
        return tuple(sorted(kept, key=lambda change: (change.path, change.source is None)))

    def _exists(self, path: str) -> bool:
        return path in self._open or (path not in self._vacated and path in self._files)

    def _is_new_name(self, path: str) -> bool:
        return not self._exists(inside_tree(path, self._files))

    def _swap(self, file: _Open, path: str, old: str, new: str) -> None:
        self._flush(file)
        after, repairs = swapped(path, file.change.after, old, new)
        file.change = replace(file.change, after=after)
        self.repairs += repairs

    def _take(self, edit: FileEdit) -> str:
        """Open the existing file that an edit names, or the only one that it can mean."""
        is_relative = edit.path and not edit.path.startswith("/")
        path = inside_tree(edit.path, self._files) if is_relative else edit.path
        if not (is_relative and self._exists(path)):
            if path not in self._vacated:
                starts_from_nothing = edit.hunks and all(hunk.start == 0 and not hunk.old for hunk in edit.hunks)
                if edit.path and edit.source == edit.target and starts_from_nothing:
                    self.repairs.append(Repair("path", path, "a new file's old side is not /dev/null"))
                    return self._create(edit)
                path = inside_tree(find_file(edit, self._files), self._files)
            if not self._exists(path):
                raise PatchError(Refusal.DOES_NOT_APPLY, f"{path} is edited after the patch has moved or deleted it.")
            self.repairs.append(Repair("path", path, f"the reply calls it '{clip(edit.path)}'"))
        if path not in self._open:
            mode = EXECUTABLE if isinstance(self._files, FileTree) and self._files.is_executable(path) else REGULAR
            text = read_text(self._files, path)
            self._open[path] = _Open(FileChange(path, path, text, text, mode, mode))
        return path

    def _create(self, edit: FileEdit) -> str:
        path = inside_tree(edit.path, self._files)
        if self._exists(path) and path not in self._open and not self._files[path]:
            return self._take(replace(edit, source=path))
        if 0 < self._created_in.get(path, 0) < edit.fence and path in self._open:
            del self._open[path]
            self.repairs.append(revised(path))
        self._created_in[path] = edit.fence
        self._free_path(path)
        replaced = self._gone.pop(path, None)
        self._open[path] = _Open(replace(replaced, target=path) if replaced else FileChange(None, path, EMPTY, EMPTY))
        return path

    def _free_path(self, name: str) -> str:
        path = inside_tree(name, self._files)
        if self._exists(path):
            raise PatchError(
                Refusal.DOES_NOT_APPLY, f"{path} already exists. To change it, quote the lines to replace."
            )
        if blocker := next((p for p in parents(path) if self._exists(p) and p not in self._leaving), None):
            raise PatchError(Refusal.DOES_NOT_APPLY, f"{path} cannot be created, because {blocker} is a file.")
        prefix = path + "/"
        if isinstance(self._files, FileTree):
            is_folder = self._files.is_folder(path)
        else:
            is_folder = any(other.startswith(prefix) for other in self._files)
        if is_folder or any(other.startswith(prefix) for other in self._open):
            raise PatchError(Refusal.DOES_NOT_APPLY, f"{path} cannot be created, because it is a folder.")
        return path

    def _edit(self, file: _Open, path: str, hunks: tuple[Hunk, ...], fence: int) -> None:
        if not hunks:
            return
        if file.rewrite:
            try:
                file.rewrite.add(hunks, fence)
                return
            except PatchError as error:
                # A later section may quote what an earlier one wrote, as in a series of commits.
                if error.kind is not Refusal.DOES_NOT_APPLY or file.rounds >= _MAX_ROUNDS:
                    raise
                self._flush(file)
        file.rounds += 1
        file.rewrite = Rewrite(path, file.change.after, hunks, strict=self._strict)
        file.rewrite.add(hunks, fence)

    def _flush(self, file: _Open) -> None:
        if file.rewrite:
            file.change = replace(file.change, after=file.rewrite.result())
            self.repairs += file.rewrite.repairs
            file.rewrite = None

    def _delete(self, file: _Open, path: str, *, listed: bool) -> None:
        self._flush(file)
        if listed and file.change.after.joined.strip("\ufeff \t\r\n"):
            raise PatchError(Refusal.DOES_NOT_APPLY, f"The patch deletes {path} but lists only some of its lines.")
        del self._open[path]
        self._vacated.add(path)
        if file.change.source:
            self._gone[file.change.source] = replace(file.change, target=None, after=EMPTY)
