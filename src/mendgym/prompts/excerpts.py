"""Fit text and numbered files into a token budget."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from mendgym.patch.charset import readable
from mendgym.patch.text import Text, as_unicode
from mendgym.prompts.passages import Passage, passages_of
from mendgym.prompts.terms import Query, Terms, terms_of

TokenCounter = Callable[[str], int]

_GAP = "..."
# Beside 1 for the words of a passage. `benchmarks/locating.py` measures them.
_NAME_WORDS, _OWNER_WORDS, _NAMED, _OWNER_NAMED, _MARKED, _NEIGHBOUR = 0.6, 0.2, 0.3, 0.2, 0.5, 0.25


class Span(NamedTuple):
    """Lines of a file, counted from 1, with both ends."""

    path: str
    first: int = 1
    last: int = 10**9


class _Piece(NamedTuple):
    path: str
    passage: Passage
    terms: Terms

    def touches(self, span: Span) -> bool:
        return self.path == span.path and span.first <= self.passage.end and self.passage.start < span.last


def estimate_tokens(text: str) -> int:
    """A tokenizer-free estimate. It errs high for code and English."""
    return math.ceil(len(text.encode("utf-8", "surrogatepass")) / 3)


def fit_text(text: str, budget: int, count: TokenCounter) -> str:
    """Keep the start and the end, where a report has its summary and its traceback."""
    keep, shortened = len(text) // 2, text
    while keep and (size := count(shortened)) > budget:
        keep = min(keep - 1, int(keep * budget / size))
        shortened = f"{text[:keep]}\n{_GAP}\n{text[len(text) - keep :]}"
    return shortened


def fit_files(
    files: Mapping[str, str],
    issue: str,
    budget: int,
    count: TokenCounter,
    *,
    wanted: Sequence[Span] = (),
    marks: Sequence[Span] = (),
    weights: Mapping[str, float] | None = None,
) -> str:
    """Listings with true line numbers. If they do not all fit, the definitions that best match the issue are kept.

    What is `wanted` comes first, in its order. `marks` make their passages likelier, and `weights` their files.
    """
    files = {path: readable(text) for path, text in files.items()}
    pieces = [_Piece(path, *found) for path, text in files.items() for found in _read(text)]
    order = zip(pieces, _relevance(pieces, issue, marks), strict=True)
    ranked = [piece for piece, _ in sorted(order, key=lambda pair: -pair[1] * (weights or {}).get(pair[0].path, 1))]
    shown: dict[str, set[int]] = {}
    for path, passage, _ in (*(piece for span in wanted for piece in ranked if piece.touches(span)), *ranked):
        new = {*passage.headers, *range(passage.start, passage.end)} - shown.get(path, set())
        frame = "" if path in shown else _listing(path, f"{_GAP}\n")
        # Of the likeliest passage, a part is better than nothing.
        for part in [sorted(new)] if shown else _narrowing(files[path], sorted(new), issue):
            if (cost := count(frame + _numbered(files[path], part, ends=False))) <= budget:
                budget -= cost
                shown[path] = shown.get(path, set()) | {*part}
                break
    return "".join(_listing(path, _numbered(files[path], sorted(shown[path]))) for path in files if path in shown)


@lru_cache(maxsize=64)
def _read(text: str) -> list[tuple[Passage, Terms]]:
    lines = Text.of(text).lines
    passages = passages_of(text) or [Passage(0, 0)]
    return [(passage, terms_of("\n".join(lines[passage.start : passage.end]))) for passage in passages]


def _relevance(pieces: Sequence[_Piece], issue: str, marks: Sequence[Span]) -> list[float]:
    query = Query(issue, [piece.terms for piece in pieces])
    signals: list[tuple[float, Sequence[float]]] = [
        (1.0, [query.match(piece.terms) for piece in pieces]),
        (_NAME_WORDS, [query.match_name(piece.passage.name) for piece in pieces]),
        (_OWNER_WORDS, [query.match_name(piece.passage.owner) for piece in pieces]),
        (_NAMED, [piece.passage.name in query.names for piece in pieces]),
        (_OWNER_NAMED, [piece.passage.owner in query.names for piece in pieces]),
        (_MARKED, [any(map(piece.touches, marks)) for piece in pieces]),
    ]
    scaled = [(share / (max(values, default=0) or 1), values) for share, values in signals]
    own = [sum(factor * values[at] for factor, values in scaled) for at in range(len(pieces))]

    def beside(at: int) -> float:
        near = (other for other in (at - 1, at + 1) if 0 <= other < len(own) and pieces[other].path == pieces[at].path)
        return max((own[other] for other in near), default=0.0)

    return [score + _NEIGHBOUR * beside(at) for at, score in enumerate(own)]


def _narrowing(text: str, indexes: list[int], issue: str) -> Iterator[list[int]]:
    """All of these lines, and then ever fewer around the one that best matches the issue."""
    yield indexes
    lines = Text.of(text).lines
    terms = {at: terms_of(lines[at]) for at in indexes}
    query = Query(issue, [*terms.values()])
    best = max(indexes, key=lambda at: query.match(terms[at]), default=0)
    nearest = sorted(indexes, key=lambda at: abs(at - best))
    yield from (sorted(nearest[:size]) for size in range(len(nearest) - 1, 0, -1))


def _numbered(text: str, indexes: Sequence[int], *, ends: bool = True) -> str:
    """With a mark for each gap before a line and, if this `ends` the listing, after the last."""
    lines, out, expected = Text.of(text).lines, [], 0
    for at in indexes:
        line = lines[at].rstrip("\r").removeprefix("" if at else "\ufeff")
        out.append(f"{_GAP}\n" * (at != expected) + f"{at + 1} | {line}\n")
        expected = at + 1
    return "".join(out) + f"{_GAP}\n" * (ends and expected < len(lines))


def _listing(path: str, body: str) -> str:
    return f'<file path="{as_unicode(path)}">\n{body}</file>\n'
