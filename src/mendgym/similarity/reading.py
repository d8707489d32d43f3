"""A patch as the reward sees it: applied where we have the files, and read from its hunks where we do not."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from mendgym.filekinds import is_leftover
from mendgym.patch.apply import apply_patch
from mendgym.patch.change import FileChange
from mendgym.patch.model import FileEdit, Patch, PatchError, Refusal, Repair
from mendgym.similarity.delta import CodeDelta, Headers, Site, code_delta, file_sites, fragments_delta, text_sites
from mendgym.similarity.fragments import Fragment, read_fragments
from mendgym.similarity.litter import litter_in

PathFilter = Callable[[str], bool]

_DEFINED = re.compile(r"(?:def|class|function|func|fn|fun) ++(\w++)")
_DEFINED_WITHOUT_KEYWORD = re.compile(r"\b(\w++)\([^()]*+\)\s*+\{")
_OPENS_BLOCK = re.compile(r"\)\s*+\{")
# A variable that holds a string or a lambda. "\n" is searched for far faster than "^".
_INERT_VARIABLE = re.compile(r"""\n[ \t]*+(\w++) = (?:r?["']|lambda\b)""")
_LOCAL_FUNCTION = re.compile(r"^[ \t]++def (\w++)\((?!\s*+(?:self|cls)\b)", re.M)
_WORD = re.compile(r"\w+")
_BARE_NAME = re.compile(r"^[ \t]*+\w++$", re.M)
# Python itself calls these.
_BUILT_IN = (int, dict, list, type, property)
_PROTOCOL_NAMES = {name.strip("_") for kind in _BUILT_IN for name in dir(kind) if name.startswith("__")}
_PROTOCOL_NAMES |= {
    "enter", "exit", "next", "getattr", "setstate", "copy", "deepcopy", "bytes", "del", "missing", "fspath",
}  # fmt: skip
_PROTOCOL_METHOD = re.compile(rf"__(?:[air]?(?:{'|'.join(_PROTOCOL_NAMES)})|array\w*|post_init|await|matmul)__")
_MAX_DEFINITIONS = 200
_PLACE = attrgetter("path", "start")


class Guide(NamedTuple):
    """What the gold shows about how to read another change."""

    names: frozenset[str]
    """A new function counts only if it has one of these, or something refers to it."""
    headers: Headers


@dataclass(frozen=True, slots=True)
class Reading:
    files: Sequence[FileChange]
    fragments: Sequence[Fragment] = ()
    moves: Sequence[FileChange] = ()
    repairs: tuple[Repair, ...] = ()
    left_out: tuple[str, ...] = ()
    """Binary files and links, which running code leaves behind and a model cannot write."""

    @classmethod
    def of(
        cls, patch: Patch, tree: Mapping[str, str], unseen: PathFilter, *, strict: bool, gold: Sequence[Fragment] = ()
    ) -> "Reading":
        """`unseen` picks the paths that exist but are not in `tree`. Raises `PatchError`."""
        seen: list[FileEdit] = []
        blind: list[FileEdit] = []
        for edit in [edit for edit in patch.edits if edit.is_text] or patch.edits:
            (blind if edit.source is not None and unseen(edit.source) else seen).append(edit)
        fragments, moves = read_fragments(blind, gold)
        try:
            files, repairs = apply_patch(tree, Patch(tuple(seen), patch.repairs), strict=strict)
        except PatchError as error:
            if error.kind is not Refusal.NO_CHANGE or not (fragments or moves):
                raise
            files, repairs = (), patch.repairs
        return cls(files, fragments, moves, repairs, tuple(edit.path for edit in patch.edits if not edit.is_text))

    @property
    def paths(self) -> set[str]:
        return {item.path for items in (self.files, self.fragments, self.moves) for item in items}

    @property
    def size(self) -> int:
        """The lines that go and come."""
        return sum(len(file.changed_lines) for file in self.files)

    def without_litter(self, wanted: Container[str]) -> "Reading":
        """`wanted` holds the paths that the gold changes."""
        if all(file.source and not is_leftover(file.path) for file in self.files):
            return self
        more_text = "\n".join(line for fragment in self.fragments for line in fragment.new)
        litter = litter_in(self.files, wanted, more_text)
        return replace(self, files=[file for file in self.files if file.path not in litter]) if litter else self

    def code(self, counts: PathFilter, guide: Guide | None = None, *, check_syntax: bool = True) -> CodeDelta:
        """The changes to live code, and the first syntax error."""
        unused = self._unused_names(counts, guide.names) if guide else frozenset()
        read = partial(code_delta, unused=unused, check_syntax=check_syntax, headers=guide.headers if guide else None)
        deltas = [read(file) for file in self.files if counts(file.path)]
        for path in filter(counts, dict.fromkeys([fragment.path for fragment in self.fragments])):
            deltas.append(fragments_delta(path, [f for f in self.fragments if f.path == path], unused))
        sites = [site for delta in deltas for site in delta.sites]
        sites += [site for move in self.moves if counts(move.path) for site in file_sites(move)]
        error = next((delta.syntax_error for delta in deltas if delta.syntax_error), None)
        return CodeDelta(_ordered(sites), error, dict(pair for delta in deltas for pair in delta.headers.items()))

    def text(self, counts: PathFilter) -> list[Site]:
        """The changes when comments, docs and spacing count as much as code."""
        sites = [site for passage in self._passages(counts) for site in text_sites(passage)]
        sites += [site for file in (*self.files, *self.moves) if counts(file.path) for site in file_sites(file)]
        return _ordered(sites)

    def written(self, counts: PathFilter) -> str:
        """The lines that came in, as they were written."""
        passages = sorted(self._passages(counts), key=_PLACE)
        return "\n".join([line for p in passages for _, _, start, end in p.blocks for line in p.new[start:end]])

    def _passages(self, counts: PathFilter) -> Iterator[Fragment]:
        for file in self.files:
            if counts(file.path):
                yield Fragment(file.path, 0, file.before.lines, file.after.lines, file.blocks)
        for fragment in self.fragments:
            if counts(fragment.path):
                yield fragment

    def _unused_names(self, counts: PathFilter, wanted: frozenset[str]) -> frozenset[str]:
        written = self.written(counts)
        with_keyword = _DEFINED.findall(written) + _INERT_VARIABLE.findall("\n" + written)
        without_keyword = _DEFINED_WITHOUT_KEYWORD.findall(written) if _OPENS_BLOCK.search(written) else []
        if wanted.issuperset(with_keyword + without_keyword):
            return frozenset()
        defined = Counter(with_keyword) | Counter(without_keyword)
        names = [name for name in defined.keys() - wanted if not _PROTOCOL_METHOD.fullmatch(name)]
        if not names or len(names) > _MAX_DEFINITIONS:
            return frozenset()
        uses = Counter(_WORD.findall(_BARE_NAME.sub("", written)))
        lonely = [name for name in names if uses[name] <= defined[name]]
        before = [file.before.joined for file in self.files if lonely] + ["\n".join(f.old) for f in self.fragments]
        # The old text cannot refer to a new local function, whatever else has the same name there.
        nested = _LOCAL_FUNCTION.finditer(written)
        local = {match[1] for match in nested if not any(f"\n{match[0]}" in text for text in before)}
        return frozenset(name for name in lonely if name in local or not any(mentions(text, name) for text in before))


def mentions(text: str, name: str) -> bool:
    """Whether the name stands in the text as a whole word."""
    at = text.find(name)
    while at >= 0 and _WORD.search(text[max(0, at - 1) : at] + text[at + len(name) : at + len(name) + 1]):
        at = text.find(name, at + 1)
    return at >= 0


def _ordered(sites: list[Site]) -> list[Site]:
    return sorted(sites, key=_PLACE)
