"""Read the file that an edit means, and work out which that is when its path names none."""

from collections.abc import Mapping

from rapidfuzz import fuzz, process

from mendgym.patch.model import MAX_FILE_CHARS, FileEdit, PatchError, Refusal, clip
from mendgym.patch.paths import inside_tree
from mendgym.patch.rewrite import Rewrite
from mendgym.patch.text import Text, as_unicode

_MAX_FILES_READ = 50


def read_text(files: Mapping[str, str], path: str) -> Text:
    text = files[path]
    if len(text) > MAX_FILE_CHARS:
        raise PatchError(Refusal.TOO_LARGE, f"{path} has {len(text):,} characters; the limit is {MAX_FILE_CHARS:,}.")
    return Text.of(text)


def find_file(edit: FileEdit, files: Mapping[str, str]) -> str:
    """The only file that fits: by a path's end, else by the file's name, else (in a small tree) by content alone."""
    written = edit.path
    name = inside_tree(written.lstrip("/"), {}) if written.strip("/") else ""
    paths = list(files)
    if len(shown_so := [path for path in paths if not path.isascii() and as_unicode(path) == written]) == 1:
        return shown_so[0]  # its name is not UTF-8
    base = name.rpartition("/")[2]
    namesakes = [path for path in paths if path.rpartition("/")[2] == base]
    groups = [[path for path in namesakes if f"/{name}".endswith(f"/{path}") or path.endswith(f"/{name}")]]
    if written.startswith("/"):  # only a checkout's own prefix, such as /testbed, is forgiven
        groups = [[path for path in groups[0] if written.endswith(f"/{path}")]]
    elif edit.target is not None:
        groups += [namesakes, paths]
    # Only quoted lines can show that a guess is right.
    if any(line.strip() for hunk in edit.hunks for line in hunk.old):
        for group in groups:
            if len(group) > _MAX_FILES_READ:
                break
            tried = {path: _failure(files, path, edit) for path in group}
            fitting = [path for path, failure in tried.items() if failure is None or failure.kind is Refusal.AMBIGUOUS]
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                message = f"There is no file '{clip(written)}', and the hunks fit several: {', '.join(fitting[:8])}."
                raise PatchError(Refusal.AMBIGUOUS, message)
            if len(group) == 1 and (group is not paths or not written):
                return group[0]  # applying to it explains the mismatch
    elif not written and len(paths) == 1:
        return paths[0]
    if not written:
        raise PatchError(Refusal.MALFORMED, "The patch does not say which file it changes.")
    inside_tree(written, files)
    similar = [path for path, _, _ in process.extract(name, paths, scorer=fuzz.ratio, limit=3)]
    hint = f" The nearest real paths: {', '.join(similar)}." if similar else ""
    raise PatchError(Refusal.DOES_NOT_APPLY, f"There is no file '{clip(written)}'.{hint}")


def _failure(files: Mapping[str, str], path: str, edit: FileEdit) -> PatchError | None:
    try:
        Rewrite(path, read_text(files, path), edit.hunks, strict=False).add(edit.hunks)
    except PatchError as error:
        return error
    return None
