"""What an agent did to a workspace, read from its files and not from git."""

from collections.abc import Iterable, Mapping, Sequence

from mendgym.filekinds import is_leftover
from mendgym.patch.change import FileChange
from mendgym.patch.model import EXECUTABLE, REGULAR, PatchError, Refusal
from mendgym.patch.paths import parents
from mendgym.patch.text import EMPTY, Text
from mendgym.sandbox.shell import Shell, Touched
from mendgym.similarity.litter import litter_in
from mendgym.similarity.reading import Reading
from mendgym.toolchains.by_products import without_by_products
from mendgym.workspace.history import History
from mendgym.workspace.output import CROWD, in_bulk, in_environments, named_by

MOST_FILES, MOST_BYTES = 1_000, 20_000_000
_SMALL_FILE_BYTES = 200_000
_SHA1_CHARS = 40


def read_changes(shell: Shell, history: History, tree: Mapping[str, str]) -> Reading:
    """Raises `PatchError` if there are too many."""
    entries = history.entries()
    touched = shell.touched("sha256" if any(len(blob) > _SHA1_CHARS for _, blob in entries.values()) else "sha1")
    base = {path: entry for path, entry in entries.items() if entry[0] in (REGULAR, EXECUTABLE)}
    links = entries.keys() - base.keys()
    created = [path for path in touched.files if path not in entries]
    leftovers = {*filter(is_leftover, created), *in_environments(created, base)}
    now = {
        path: (EXECUTABLE if file.executable else REGULAR, file.blob)
        for path, file in touched.files.items()
        if file.blob and links.isdisjoint((path, *parents(path))) and path not in leftovers
    }

    def read(paths: Iterable[str]) -> list[FileChange]:
        paths = sorted(paths)
        if len(paths) > MOST_FILES or sum(touched.files[p].size for p in paths if p in now) > MOST_BYTES:
            raise PatchError(Refusal.TOO_LARGE, f"Over {MOST_FILES:,} files, or {MOST_BYTES:,} bytes, were changed.")
        texts = shell.read(path for path in paths if path in now)
        return [
            _change(path, base.get(path), now.get(path), tree, texts) for path in paths if path in base or path in texts
        ]

    new = [path for path in now if path not in base]
    # Output of builds and programs, unless the other changes turn out to use it.
    doubtful = history.ignored(new) | {path for path in new if touched.files[path].size > _SMALL_FILE_BYTES}
    bulk = in_bulk(doubtful, base, CROWD) | in_bulk(set(new) - doubtful, base, MOST_FILES // 2)
    doubtful -= bulk
    changed = {path for path in now if now[path] != base.get(path)} - doubtful - bulk
    changes = read(changed | {path for path in base if _is_gone(path, touched)})
    latest = changes
    while used := _used_of(doubtful, changes) | named_by(latest, bulk):
        doubtful, bulk, latest = doubtful - used, bulk - used, read(used)
        changes = [*changes, *latest]
    binary = {change.path for change in changes if "\0" in change.before.joined or "\0" in change.after.joined}
    texts = sorted((change for change in changes if change.path not in binary), key=lambda change: change.path)
    return Reading(without_by_products(texts), left_out=tuple(sorted(binary)))


def _used_of(doubtful: set[str], changes: Sequence[FileChange]) -> set[str]:
    unread = [FileChange(None, path, EMPTY, EMPTY) for path in doubtful]
    return doubtful - litter_in([*changes, *unread], ()) if doubtful else set()


def _is_gone(path: str, touched: Touched) -> bool:
    if path in touched.files:
        return not touched.files[path].blob
    folder = ""
    for name in path.split("/"):
        step = f"{folder}/{name}" if folder else name
        if folder in touched.folders and name + "/" * (step != path) not in touched.folders[folder]:
            return True
        folder = step
    return False


def _change(
    path: str,
    was: tuple[str, str] | None,
    now: tuple[str, str] | None,
    tree: Mapping[str, str],
    texts: Mapping[str, str],
) -> FileChange:
    before, after = Text.of(tree[path]) if was else EMPTY, Text.split(texts.get(path, ""))
    modes = (side[0] if side else REGULAR for side in (was, now))
    return FileChange(path if was else None, path if path in texts else None, before, after, *modes)
