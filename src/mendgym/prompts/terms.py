"""Match the words of an issue with those of some texts, by BM25."""

import math
import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

IDENTIFIER = re.compile(r"[A-Za-z_]\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DEFINITION = re.compile(r"(?:def|class|func|function|fn|struct|interface) ([A-Za-z_]\w+)")
_MAX_FILE_CHARS = 500_000
_SATURATION, _LENGTH_WEIGHT, _TITLE_WEIGHT = 1.5, 0.75, 3


class Terms(NamedTuple):
    counts: Counter[str]
    length: int
    defined: frozenset[str]


class Query:
    """An issue's words, each weighted by how rare it is among the texts."""

    def __init__(self, issue: str, texts: Collection[Terms]) -> None:
        query, title = terms_of(issue).counts, terms_of(issue.strip().partition("\n")[0]).counts
        spread = Counter(term for terms in texts for term in terms.counts.keys() & query.keys())
        rarity = {term: math.log(1 + (len(texts) - count + 0.5) / (count + 0.5)) for term, count in spread.items()}
        self.weight = {t: rarity[t] * (1 + math.log(query[t]) + _TITLE_WEIGHT * (t in title)) for t in spread}
        self.names = set(IDENTIFIER.findall(issue))
        self._mean_length = sum(terms.length for terms in texts) / max(1, len(texts)) or 1

    def match(self, terms: Terms) -> float:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * terms.length / self._mean_length)
        shared = terms.counts.keys() & self.weight.keys()
        return math.fsum(self.weight[term] * terms.counts[term] / (terms.counts[term] + damping) for term in shared)

    def match_name(self, name: str) -> float:
        return math.fsum(self.weight.get(term, 0.0) for term in terms_of(name).counts)


def terms_of(text: str) -> Terms:
    counts: Counter[str] = Counter()
    for identifier, count in Counter(IDENTIFIER.findall(text, 0, _MAX_FILE_CHARS)).items():
        for term in _split(identifier):
            counts[term] += count
    return Terms(counts, counts.total(), frozenset(_DEFINITION.findall(text, 0, _MAX_FILE_CHARS)))


@lru_cache(maxsize=200_000)
def _split(identifier: str) -> tuple[str, ...]:
    """An identifier whole, and in its words."""
    return tuple({stem(word) for word in (identifier, *_PART.findall(identifier)) if len(word) > 1})


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word.lower())
