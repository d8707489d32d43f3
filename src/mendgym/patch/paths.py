"""Paths in patches: git's quoting, and what keeps an edit inside the tree."""

import re
from abc import abstractmethod
from collections.abc import Mapping

from mendgym.patch.model import PatchError, Refusal, clip

_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", '"': '"', "\\": "\\"}
_ESCAPE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")
_NEEDS_QUOTES = re.compile(r'[^ -~]|["\\]| $')
# Case-insensitive and Windows file systems take all of these for ".git"; macOS ignores the invisible characters.
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.I)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_UNNAMEABLE = re.compile("[\0\n\ud800-\udc7f\udd00-\udfff]")
_PLAIN = re.compile(r"\w[\w.-]*+(?:/\w[\w.-]*+)*+", re.A)  # nearly every path, and none that needs a check
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 1_000


class FileTree(Mapping[str, str]):
    """Files that live in a folder or a commit, where there are also links, folders and modes to respect."""

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @abstractmethod
    def link_on(self, path: str) -> str | None:
        """The symbolic link or submodule that `path` is, or passes through."""

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def is_executable(self, path: str) -> bool: ...


def unquote(path: str) -> str:
    if len(path) < 2 or path[0] != '"' or path[-1] != '"':
        return path

    def decode(escape: re.Match[str]) -> str:
        if escape[1]:
            return bytes(int(octal, 8) for octal in escape[1].split("\\")[1:]).decode("utf-8", "surrogateescape")
        return _ESCAPES.get(escape[2], escape[2])

    return _ESCAPE.sub(decode, path[1:-1])


def quote(path: str) -> str:
    if not _NEEDS_QUOTES.search(path):
        return path
    data = path.encode("utf-8", "surrogateescape")
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in data)
    return '"' + "".join(escaped) + '"'


def inside_tree(path: str, files: Mapping[str, str]) -> str:
    """Return `path` in its plain form, or refuse it if it could reach anything but a file of the tree."""
    plain = path if len(path) <= _MAX_NAME_BYTES and _PLAIN.fullmatch(path) else _plain_form(path, files)
    if isinstance(files, FileTree) and (link := files.link_on(plain)):
        raise PatchError(Refusal.UNSAFE_PATH, f"{link} is a symbolic link or a submodule; a patch may only edit files.")
    return plain


def _plain_form(path: str, files: Mapping[str, str]) -> str:
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
    if path.startswith(("/", "\\", "~/")) or re.match(r"[A-Za-z]:[/\\]", path) or ".." in parts:
        raise PatchError(
            Refusal.UNSAFE_PATH, f"{clip(path)} is outside the repository. Give paths relative to its root."
        )
    if any(_GIT_FOLDER.fullmatch(_INVISIBLE.sub("", part)) for part in parts):
        raise PatchError(Refusal.UNSAFE_PATH, f"{clip(path)} is inside .git, which a patch may not touch.")
    if not parts or _UNNAMEABLE.search(path) or _too_long(parts):
        raise PatchError(Refusal.MALFORMED, f"{clip(path)!r} is not a usable file name.")
    return path if "\\" in path and path in files else "/".join(parts)


def parents(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def _too_long(parts: list[str]) -> bool:
    sizes = [len(part.encode("utf-8", "surrogateescape")) for part in parts]
    return max(sizes) > _MAX_NAME_BYTES or sum(sizes) + len(sizes) > _MAX_PATH_BYTES
