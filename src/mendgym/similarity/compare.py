"""How close one change is to another. docs/grade/similarity.md explains each term."""

import keyword
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz.distance import Indel, LCSseq

from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import words
from mendgym.similarity.renaming import renamed_towards
from mendgym.similarity.slips import count_slips
from mendgym.similarity.surroundings import Surroundings

# Each is the share of the score that is lost when its term is 0. benchmarks/weights.py chooses these four.
RANKING_WEIGHTS = {"edit": 0.5, "complete": 1.0, "novelty": 0.75, "location": 0.5}
# These are set by hand, so that near misses, patches that edit everywhere and careless wording earn less.
FIXED_WEIGHTS = {"logic": 1.0, "focus": 1.0, "style": 0.05}
WEIGHTS = RANKING_WEIGHTS | FIXED_WEIGHTS
HALF_CREDIT_TOKENS = 60
_HALF_CREDIT_LINES = 10
_PUNCTUATION_WEIGHT = 0.25
# Anyone could guess these, so they count as punctuation.
_EVERYWHERE = frozenset(
    {*keyword.kwlist, "self", "this", "isinstance", "len", "0", "1", "null", "nil", "true", "false"}
)
_RECALL_WEIGHT = 4  # F2: missing part of the fix is worse than adding to it
_FREE_FACTOR, _FREE_TOKENS, _FREE_SITES = 4, 100, 5  # how much larger than the gold a patch may be at no cost
_SLIP_FACTOR = 0.75
_MAX_SEQUENCE = 20_000


@dataclass(frozen=True, slots=True)
class FileTokens:
    """The tokens of a change to one file."""

    added: set[str]
    removed: set[str]
    sequence: list[str]
    """Those of the new lines, in order."""

    @classmethod
    def of(cls, sites: Sequence[Site]) -> "FileTokens":
        added = set().union(*[site.added for site in sites])
        removed = set().union(*[site.removed for site in sites])
        return cls(added, removed, words([row for site in sites for row in site.rows])[:_MAX_SEQUENCE])


@dataclass(frozen=True, slots=True)
class Target:
    """The gold change, prepared once for all the replies to a task."""

    sites: Sequence[Site]
    edits: Mapping[str, FileTokens]
    news: Mapping[str, set[str]]  # by path, the added words that the old code nearby lacks, or else all added tokens
    rows: Counter[tuple[str, ...]]
    text: str
    around: Surroundings
    weight: float
    length: int  # of the new lines, in tokens

    @classmethod
    def of(cls, sites: Sequence[Site], text: str, around: Surroundings | None = None) -> "Target":
        around, edits = around or Surroundings(), _edits(sites)
        news = {path: around.lacked(filter(_is_word, edit.added)) for path, edit in edits.items()}
        if not any(news.values()):
            news = {path: edit.added for path, edit in edits.items()}
        weight = sum(_weight(edit.added, edit.removed) for edit in edits.values())
        length = sum(len(edit.sequence) for edit in edits.values())
        return cls(sites, edits, news, Counter(_rows(sites)), text, around, weight, length)


def compare(sites: Sequence[Site], text: str, gold: Target) -> tuple[float, dict[str, float]]:
    """The similarity of a change to the gold, and its terms. `text` is the added lines as they were written."""
    sites = renamed_towards(sites, gold.rows, gold.around)
    if not sites:
        return 0.0, {}
    fresh = [site for site in (_without_repeats(site, gold) for site in sites) if site.added or site.removed]
    style = Indel.normalized_similarity(text[:_MAX_SEQUENCE], gold.text[:_MAX_SEQUENCE])
    terms = {
        **_content_terms(sites, fresh, gold),
        "location": _location(fresh, len(sites), gold),
        "logic": _SLIP_FACTOR ** min(2, count_slips(_rows(sites), gold.rows)),
        "focus": _focus(sites, gold),
        "style": style,
    }
    parts = {name: round(value, 6) for name, value in terms.items()}
    is_in_a_right_file = terms["location"] > 0
    return (round(weighted_product(terms, WEIGHTS), 6) if is_in_a_right_file else 0.0), parts


def weighted_product(terms: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return math.prod([1 - weight * (1 - terms[name]) for name, weight in weights.items()])


def _content_terms(sites: Sequence[Site], fresh: Sequence[Site], gold: Target) -> dict[str, float]:
    """`fresh` is `sites` without the lines that copy one nearby. Such lines cost precision, and earn nothing."""
    written = _edits(sites)
    earning = written if fresh == sites else _edits(fresh)
    given = sum(_weight(edit.added, edit.removed) for edit in written.values())
    shared, in_order, news_found = 0.0, 0, 0
    for path, wanted in gold.edits.items():
        if ours := earning.get(path):
            shared += _weight(ours.added & wanted.added, ours.removed & wanted.removed)
            in_order += LCSseq.similarity(ours.sequence, wanted.sequence)
            news_found += len(ours.added & gold.news[path])
    edit = (1 + _RECALL_WEIGHT) * shared / (_RECALL_WEIGHT * gold.weight + given)
    complete = HALF_CREDIT_TOKENS / (HALF_CREDIT_TOKENS + gold.length - in_order)
    news = sum(map(len, gold.news.values()))
    return {"edit": edit, "complete": complete, "novelty": news_found / news if news else edit}


def _location(fresh: Sequence[Site], site_count: int, gold: Target) -> float:
    found = _closeness(gold.sites, fresh) / len(gold.sites)
    on_target = _closeness(fresh, gold.sites) / site_count
    return 2 * found * on_target / (found + on_target) if found else 0.0


def _focus(sites: Sequence[Site], gold: Target) -> float:
    free_tokens = _FREE_FACTOR * _size(gold.sites) + _FREE_TOKENS
    free_sites = _FREE_FACTOR * len(gold.sites) + _FREE_SITES
    return min(1.0, free_tokens / _size(sites), free_sites / len(sites))


def _edits(sites: Iterable[Site]) -> dict[str, FileTokens]:
    by_path = defaultdict(list)
    for site in sites:
        by_path[site.path].append(site)
    return {path: FileTokens.of(in_file) for path, in_file in by_path.items()}


def _rows(sites: Iterable[Site]) -> list[tuple[str, ...]]:
    return [row for site in sites for row in site.rows if row]


def _without_repeats(site: Site, gold: Target) -> Site:
    """Drop new lines that only copy a line nearby, unless the gold writes them too."""
    repeats = [row for row in site.rows if row in site.copies and row not in gold.rows] if site.copies else []
    if not repeats:
        return site
    copied = Counter(words(repeats))
    rows = [row for row in site.rows if row not in site.copies or row in gold.rows]
    return site._replace(added=list((Counter(site.added) - copied).elements()), rows=rows)


def _size(sites: Iterable[Site]) -> int:
    return sum([len(site.added) + len(site.removed) for site in sites])


@lru_cache(maxsize=4_096)
def _is_word(token: str) -> bool:
    return (token[-1:].isalnum() or token.endswith("_")) and token not in _EVERYWHERE


def _weight(added: set[str], removed: set[str]) -> float:
    """A removed token weighs half of an added one."""
    word_count = sum(map(_is_word, added)) + sum(map(_is_word, removed)) / 2
    return word_count + _PUNCTUATION_WEIGHT * (len(added) + len(removed) / 2 - word_count)


def _closeness(sites: Iterable[Site], others: Iterable[Site]) -> float:
    """The sum, over `sites`, of how near each is to the nearest of `others` in its file."""
    spans = defaultdict(list)
    for other in others:
        spans[other.path].append((other.start, other.end))
    for in_file in spans.values():
        in_file.sort()
    total = 0.0
    for site in sites:
        if in_file := spans.get(site.path, []):
            at = bisect_left(in_file, (site.start, site.start))
            gap = min([max(0, start - site.end, site.start - end) for start, end in in_file[max(0, at - 1) : at + 1]])
            total += 1 / (1 + gap / _HALF_CREDIT_LINES)
    return total
