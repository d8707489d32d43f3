"""Replace one passage of a file, as an edit tool does. The passage need not be whole lines."""

from mendgym.patch.charset import NonUtf8File, has_raw_bytes, recoded
from mendgym.patch.model import PatchError, Refusal, Repair, Splice, clip
from mendgym.patch.text import Text


def swapped(path: str, text: Text, old: str, new: str) -> tuple[Text, list[Repair]]:
    """The text with `new` in place of `old`, and the repairs. An empty `old` stands for the whole text."""
    if not has_raw_bytes(text.joined) or has_raw_bytes(old + new):
        old, new, repairs = _as_in_file(path, text.joined, old, new)
        return Text.split(text.joined.replace(old, new) if old else new), repairs
    return _swapped_in_non_utf8(path, text, old, new)


def _swapped_in_non_utf8(path: str, text: Text, old: str, new: str) -> tuple[Text, list[Repair]]:
    removed = [("-", line) for line in Text.split(old or text.joined).lines]
    added = [("+", line) for line in Text.split(new).lines]
    file = NonUtf8File(path, text, [*removed, *added])
    encoding = file.encoding_of([old or new])
    shown = file.read_as(encoding).joined
    old, new, repairs = _as_in_file(path, shown, old, new)
    if not (old + new).isascii():
        repairs.append(recoded(path))
    above, _, below = shown.partition(old or shown)
    result = Text.split(above + new + below)
    lines_above, lines_below = above.count("\n"), len(Text.split(below).lines[1:])
    end, touched = len(text.lines) - lines_below, result.lines[lines_above : len(result.lines) - lines_below]
    splice = file.in_own_bytes(Splice(lines_above, end, tuple(touched)), encoding)
    return Text([*text.lines[:lines_above], *splice.lines, *text.lines[end:]], result.terminated), repairs


def _as_in_file(path: str, text: str, old: str, new: str) -> tuple[str, str, list[Repair]]:
    """Both passages with the file's line endings. Raises `PatchError` unless `old` stands there exactly once."""
    repairs = []
    if old and old not in text and "\r\n" in text:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        repairs.append(Repair("line_endings", path, "the file has CRLF line endings"))
    if old and (count := text.count(old)) != 1:
        kind = Refusal.AMBIGUOUS if count else Refusal.DOES_NOT_APPLY
        raise PatchError(kind, f"'{clip(old)}' stands {count} times in {path}, and must stand there once.")
    return old, new, repairs
