"""What stops a patch from working, however much of the fix it holds."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import lex
from mendgym.similarity.misplaced import GoldFile, misplacement
from mendgym.similarity.names import newly_undefined
from mendgym.similarity.unbound import newly_unbound

_CANNOT_RUN, _LOSES_CODE, _MISPLACES_THE_FIX = 0.05, 0.35, 0.35
_ENDS_THE_MODULE = re.compile(
    r"(?:raise|throw)\b|assert (?:False|0)\b|(?:sys\.|os\._|process\.)?(?:exit|quit)\(|\d+ */ *0\b"
)
_DEFINERS = frozenset({"def", "class", "function", "func", "fn"})


class Harm(NamedTuple):
    factor: float
    description: str


def harms(changes: Iterable[FileChange], sites: Sequence[Site], gold: Sequence[Site] = ()) -> Iterator[Harm]:
    """`sites` are the changes' own. A definition that the `gold` rewrites is the patch's to delete."""
    by_path = defaultdict(list)
    for site in sites:
        by_path[site.path].append(site)
    defined = {name for site in sites for name in _definitions(site.rows)}
    for change in (change for change in changes if change.path in by_path):
        own, syntax = by_path[change.path], syntax_of(change.path)
        if syntax is PYTHON.syntax and change.target:
            for name in sorted(newly_undefined(change, own)):
                yield Harm(_CANNOT_RUN, f"{change.path} uses {name}, which is not defined")
            for name in newly_unbound(change):
                yield Harm(_CANNOT_RUN, f"{change.path} reads {name} where it has no value")
        if syntax.runs_on_import:
            for line in filter(_ENDS_THE_MODULE.match, change.added_lines):
                if any(lex(syntax, line, "")[0] in site.rows for site in own):
                    yield Harm(_CANNOT_RUN, f"{change.path} cannot be imported")
        for site in own:
            for name in _definitions(site.old_rows):
                if name not in defined and _is_missed(name, site, change, gold):
                    yield Harm(_LOSES_CODE, f"{change.path} loses {name}")


def misplacements(changes: Iterable[FileChange], golds: Mapping[str, GoldFile]) -> Iterator[Harm]:
    """The ways in which the changes hold the gold's lines without doing what they do."""
    for change in changes:
        if change.path in golds and (fault := misplacement(change, golds[change.path])):
            yield Harm(_MISPLACES_THE_FIX, f"in {change.path}, {fault}")


def _definitions(rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for row in filterfalse(_DEFINERS.isdisjoint, rows):
        at = next(at for at, token in enumerate(row) if token in _DEFINERS)
        if all(map(str.isidentifier, row[:at])):
            after_receiver = row.index(")") if row[at : at + 2] == ("func", "(") and ")" in row else at
            yield from filter(str.isidentifier, row[after_receiver + 1 : after_receiver + 2])


def _is_missed(name: str, site: Site, change: FileChange, gold: Sequence[Site]) -> bool:
    """It may go if it went with all its uses in the file, or lay where the gold works. Other files may use the rest."""
    word = re.compile(rf"{re.escape(name)}\b(?<!\w{re.escape(name)})")  # with the name first, it is searched far faster
    if not (left := word.search(change.after.joined)) and len(word.findall(change.before.joined)) > 1:
        return False
    is_golds_place = any(g.path == site.path and g.start <= site.end and site.start <= g.end for g in gold)
    return bool(left) or not is_golds_place or len([*_definitions(site.old_rows)]) > 1
