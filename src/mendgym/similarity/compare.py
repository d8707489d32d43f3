"""How close one change is to another. docs/reward.md explains each term and gives the measurements behind it."""

import keyword
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, filterfalse, pairwise, repeat
from operator import itemgetter

from rapidfuzz.distance import Indel, LCSseq

from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import row_words, words
from mendgym.similarity.renaming import renamed_towards
from mendgym.similarity.slips import count_slips
from mendgym.similarity.surroundings import Surroundings

_PUNCTUATION_WEIGHT = 0.25
# Anyone could guess these, so they count as punctuation.
_EVERYWHERE = frozenset(
    {*keyword.kwlist, "self", "this", "isinstance", "len", "0", "1", "null", "nil", "true", "false"}
)
_RECALL_WEIGHT = 4  # F2: missing part of the fix is worse than adding to it
_HALF_CREDIT_LINES = 10
_FREE_FACTOR, _FREE_TOKENS, _FREE_SITES = 4, 100, 5  # how much larger than the gold a patch may be at no cost
_STYLE_WEIGHT = 0.05
_SLIP_FACTOR = 0.75
_ENOUGH_NEWS = 1 / 4
_MAX_SEQUENCE = 20_000

Token = tuple[str, str]  # a path and a token in it
Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Target:
    """The gold change, prepared once for all the replies to a task."""

    sites: Sequence[Site]
    added: frozenset[Token]
    news: frozenset[Token]  # the added words that the old code nearby lacks
    new_pairs: dict[Pair, float]  # the weight of each two neighbouring tokens that the old code nearby lacks
    removed: frozenset[Token]
    rows: Counter[tuple[str, ...]]
    sequence: list[Token]
    text: str
    around: Surroundings
    weight: float

    @classmethod
    def of(cls, sites: Sequence[Site], text: str, around: Surroundings | None = None) -> "Target":
        around, sequence = around or Surroundings(), _sequence(sites)
        added = _added(sites)
        news = frozenset(token for token in added if _is_word(token[1]) and not around.has_word(token[1]))
        pairs = set(_pairs(sites))
        weights = {pair: _pair_weight(*pair) for pair in [*filterfalse(around.has, pairs)] or pairs}
        removed = _removed(sites)
        weight = _weight(added) + _weight(removed) / 2
        return cls(sites, added, news, weights, removed, _rows(sites), sequence, text, around, weight)


def compare(sites: Sequence[Site], text: str, gold: Target) -> tuple[float, dict[str, float]]:
    """The similarity of a change to the gold, and its terms. `text` is the added lines as they were written."""
    if not sites:
        return 0.0, {}
    sites = renamed_towards(sites, gold.rows, gold.around)
    fresh = [site for site in (_without_repeats(site, gold) for site in sites) if site.added or site.removed]
    written = _added(sites)
    added = gold.added & (written if fresh == sites else _added(fresh))
    removed = _removed(sites)
    shared, given = _weight(added) + _weight(removed & gold.removed) / 2, _weight(written) + _weight(removed) / 2
    edit = _f2(shared, given, wanted=gold.weight)
    sequence = _sequence(fresh)
    result = LCSseq.similarity(sequence, gold.sequence) / len(gold.sequence) if gold.sequence else edit
    # Deleting the right lines, or retyping those nearby, is no fix: credit needs some of what is new in the gold.
    new_pairs = _share(_pairs(fresh), gold.new_pairs) if gold.new_pairs else edit
    new_words = len(added & gold.news) / len(gold.news) if gold.news else new_pairs
    novelty = min(1.0, (new_words + new_pairs) / 2 / _ENOUGH_NEWS)
    content = (edit + result) / 2 * min(1.0, 0.05 + novelty)
    found, on_target = _closeness(gold.sites, fresh) / len(gold.sites), _closeness(fresh, gold.sites) / len(sites)
    location = 2 * found * on_target / (found + on_target) if found else 0.0
    free_tokens = _FREE_FACTOR * _size(gold.sites) + _FREE_TOKENS
    free_sites = _FREE_FACTOR * len(gold.sites) + _FREE_SITES
    focus = min(1.0, free_tokens / _size(sites), free_sites / len(sites))
    logic = _SLIP_FACTOR ** min(2, count_slips(_rows(sites), gold.rows))
    style = Indel.normalized_similarity(text[:_MAX_SEQUENCE], gold.text[:_MAX_SEQUENCE])
    likeness = 0.2 * content + 0.7 * content * location + 0.1 * novelty * location
    similarity = likeness * focus * logic * (1 - _STYLE_WEIGHT * (1 - style))
    parts = {"content": content, "edit": edit, "result": result, "location": location, "focus": focus, "style": style}
    parts |= {"novelty": novelty, "logic": logic}
    return round(similarity, 6), {name: round(value, 6) for name, value in parts.items()}


def _rows(sites: Iterable[Site]) -> Counter[tuple[str, ...]]:
    return Counter([row for site in sites for row in site.rows if row])


def _pairs(sites: Iterable[Site]) -> Iterator[Pair]:
    rows = [row for site in sites for row in site.rows]
    return chain.from_iterable(map(pairwise, map(row_words, rows)))


def _pair_weight(first: str, second: str) -> float:
    return 1 if _is_word(first) or _is_word(second) else _PUNCTUATION_WEIGHT


def _share(found: Iterable[Pair], weights: dict[Pair, float]) -> float:
    return math.fsum(map(weights.__getitem__, weights.keys() & found)) / math.fsum(weights.values())


def _without_repeats(site: Site, gold: Target) -> Site:
    """Drop new lines that only copy a line nearby, unless the gold writes them too."""
    repeats = [row for row in site.rows if row in site.copies and row not in gold.rows]
    if not repeats:
        return site
    copied = Counter(words(repeats))
    rows = [row for row in site.rows if row not in site.copies or row in gold.rows]
    return site._replace(added=list((Counter(site.added) - copied).elements()), rows=rows)


def _added(sites: Iterable[Site]) -> frozenset[Token]:
    return frozenset().union(*(zip(repeat(site.path), site.added) for site in sites))


def _removed(sites: Iterable[Site]) -> frozenset[Token]:
    return frozenset().union(*(zip(repeat(site.path), site.removed) for site in sites))


def _sequence(sites: Iterable[Site]) -> list[Token]:
    tokens = (zip(repeat(site.path), words(site.rows)) for site in sites)
    return [*chain.from_iterable(tokens)][:_MAX_SEQUENCE]


def _size(sites: Iterable[Site]) -> int:
    return sum(len(site.added) + len(site.removed) for site in sites)


@lru_cache(maxsize=4_096)
def _is_word(token: str) -> bool:
    return (token[-1:].isalnum() or token.endswith("_")) and token not in _EVERYWHERE


def _weight(tokens: Collection[Token]) -> float:
    word_count = sum(map(_is_word, map(itemgetter(1), tokens)))
    return word_count + _PUNCTUATION_WEIGHT * (len(tokens) - word_count)


def _f2(shared: float, given: float, wanted: float) -> float:
    return (1 + _RECALL_WEIGHT) * shared / (_RECALL_WEIGHT * wanted + given)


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
            gap = min(max(0, start - site.end, site.start - end) for start, end in in_file[max(0, at - 1) : at + 1])
            total += 1 / (1 + gap / _HALF_CREDIT_LINES)
    return total
