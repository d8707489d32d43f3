"""Fit text and numbered files into a token budget."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from mendgym.patch.text import Text

TokenCounter = Callable[[str], int]

_PASSAGE_LINES = 20
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_GAP = "..."


class _Passage(NamedTuple):
    path: str
    start: int
    text: str


def estimate_tokens(text: str) -> int:
    """A tokenizer-free estimate. It errs high for code and English."""
    return math.ceil(len(text.encode("utf-8", "replace")) / 3)


def fit_text(text: str, budget: int, count: TokenCounter) -> str:
    """Keep the start and the end, where a report has its summary and its traceback."""
    keep, shortened = len(text) // 2, text
    while keep and (size := count(shortened)) > budget:
        keep = min(keep - 1, int(keep * budget / size))
        shortened = f"{text[:keep]}\n{_GAP}\n{text[len(text) - keep :]}"
    return shortened


def fit_files(
    files: Mapping[str, str], query: str, budget: int, count: TokenCounter, marks: Collection[tuple[str, int]] = ()
) -> str:
    """Listings with true line numbers. If they do not all fit, the passages that best match `query` are kept.

    Passages that hold one of the `marks`, each a path and a line number, come first.
    """
    passages = [passage for path, text in files.items() for passage in _passages(path, text)]
    chosen: dict[str, list[_Passage]] = {path: [] for path in files}
    marked = {(path, (line - 1) // _PASSAGE_LINES * _PASSAGE_LINES) for path, line in marks}
    for passage in sorted(_ranked(passages, query), key=lambda passage: passage[:2] not in marked):
        frame = f"{_GAP}\n" if chosen[passage.path] else _listing(passage.path, f"{_GAP}\n" * 2)
        cost = count(passage.text) + count(frame)
        if cost <= budget:
            budget -= cost
            chosen[passage.path].append(passage)
    bodies = {path: _joined(kept, len(Text.of(files[path]).lines)) for path, kept in chosen.items() if kept}
    return "".join(_listing(path, body) for path, body in bodies.items())


def _passages(path: str, text: str) -> list[_Passage]:
    lines = [
        f"{number} | {line.rstrip(chr(13))}\n"
        for number, line in enumerate(Text.of(text.removeprefix("\ufeff")).lines, 1)
    ]
    starts = range(0, len(lines) or 1, _PASSAGE_LINES)
    return [_Passage(path, at, "".join(lines[at : at + _PASSAGE_LINES])) for at in starts]


def _ranked(passages: list[_Passage], query: str) -> list[_Passage]:
    """Best first: rare shared words count most, and a passage lends some of its score to its neighbours."""
    wanted = set(_WORD.findall(query.lower()))
    shared = [wanted.intersection(_WORD.findall(passage.text.lower())) for passage in passages]
    spread = Counter(word for words in shared for word in words)
    own = {
        (p.path, p.start): math.fsum(math.log(1 + len(passages) / spread[w]) for w in words)
        for p, words in zip(passages, shared, strict=True)
    }

    def relevance(passage: _Passage) -> float:
        beside = (own.get((passage.path, passage.start + step), 0.0) for step in (-_PASSAGE_LINES, _PASSAGE_LINES))
        return own[passage.path, passage.start] + max(beside) / 2

    return sorted(passages, key=relevance, reverse=True)


def _joined(passages: list[_Passage], total_lines: int) -> str:
    out, expected = [], 0
    for passage in sorted(passages):
        out.append(passage.text if passage.start == expected else f"{_GAP}\n{passage.text}")
        expected = passage.start + _PASSAGE_LINES
    return "".join(out) + (f"{_GAP}\n" if expected < total_lines else "")


def _listing(path: str, body: str) -> str:
    return f'<file path="{path}">\n{body}</file>\n'
