"""The binary files of a diff from `git diff --binary`. git itself decodes them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from mendgym.encoding import decode, encode
from mendgym.patch.change import FileChange
from mendgym.patch.model import REGULAR
from mendgym.patch.parse import parse_diff
from mendgym.patch.paths import inside_tree
from mendgym.patch.text import Text
from mendgym.trees.git import git

_SECTION = re.compile(r"^(?=diff --git )", re.M)


def binary_changes(diff: str, tree: Mapping[str, str]) -> Iterator[FileChange]:
    """Those that the diff has the content of, or deletes. Raises `DataError` or `PatchError` if one does not apply."""
    for section in _SECTION.split(diff):
        has_content = re.search(r"(?m)^GIT binary patch\r?$", section)
        if not (has_content or re.search(r"(?m)^Binary files .* and /dev/null differ\r?$", section)):
            continue
        edit = parse_diff(section).edits[0]
        source, target = (path and inside_tree(path, tree) for path in (edit.source, edit.target))
        before = tree.get(source, "") if source else ""
        after = _applied(section.replace("\r\n", "\n"), source, target, before) if target else ""
        yield FileChange(source, target, Text.split(before), Text.split(after), new_mode=edit.mode or REGULAR)


def _applied(section: str, source: str | None, target: str, before: str) -> str:
    with TemporaryDirectory() as folder:
        if source:
            Path(folder, source).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, source).write_bytes(encode(before))
        outside_any_clone = {"GIT_CEILING_DIRECTORIES": str(Path(folder).parent)}
        git(folder, "apply", "-", stdin=section.rstrip("\n") + "\n\n", env=outside_any_clone)
        return decode(Path(folder, target).read_bytes())
