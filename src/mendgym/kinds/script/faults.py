"""Split the gold repair of a script into its separate faults, and mend some of them in another repair's stead."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mendgym.patch.linediff import Block, changed_blocks

_TOKEN = re.compile(r"\w+|\S")


class _Tokens:
    def __init__(self, text: str) -> None:
        found = list(_TOKEN.finditer(text))
        self.text, self.words = text, [token[0] for token in found]
        self._starts = [*(token.start() for token in found), len(text)]
        self._ends = [0, *(token.end() for token in found)]

    def span(self, start: int, end: int, *, with_gaps: bool = False) -> slice:
        """Where a run of tokens lies in the text, with or without the white space around it."""
        if with_gaps or start == end:
            return slice(self._ends[start], self._starts[end])
        return slice(self._starts[start], self._ends[end])

    def line_breaks(self, start: int, end: int) -> int:
        return self.text[self.span(start, end)].strip().count("\n")


class Fault(NamedTuple):
    """One replacement that the gold makes, wherever it makes it: a renamed function's import and its calls are one."""

    sites: tuple[Block, ...]
    new_words: frozenset[str]


class Repair:
    """A broken script, the gold's version of it, and the version that is being judged."""

    def __init__(self, broken: str, gold: str, repaired: str) -> None:
        self._broken, self._gold, self._repaired = _Tokens(broken), _Tokens(gold), _Tokens(repaired)
        self._edits = changed_blocks(self._broken.words, self._repaired.words)
        self._sites = changed_blocks(self._broken.words, self._gold.words)
        alike = defaultdict(list)
        for site in self._sites:
            old, new = (
                self._broken.words[site.old_start : site.old_end],
                self._gold.words[site.new_start : site.new_end],
            )
            alike[tuple(old), tuple(new)].append(site)
        self.faults = [
            Fault(tuple(sites), frozenset(filter(str.isidentifier, new)) - set(old))
            for (old, new), sites in alike.items()
        ]

    def attempts(self, fault: Fault) -> bool:
        """Whether the repair edits one of the fault's places, or brings in one of the names that mend it."""
        return self._names(fault) or any(_overlap(edit, site) for edit in self._edits for site in fault.sites)

    def only_deletes(self, fault: Fault) -> bool:
        """Whether the repair just removes what fails there, although the gold has something to put in its place."""
        guesses = [edit for edit in self._edits if any(_overlap(edit, site) for site in fault.sites)]
        adds_nothing = bool(guesses) and all(edit.new_start == edit.new_end for edit in guesses)
        return adds_nothing and bool(fault.new_words) and not self._names(fault)

    def _names(self, fault: Fault) -> bool:
        return any(self._repaired.words.count(word) > self._broken.words.count(word) for word in fault.new_words)

    def completed(self, faults: Iterable[Fault]) -> str | None:
        """The repaired script, with the gold's text in the places of these faults.

        None if that would undo more than a wrong guess there, such as the deletion of several lines.
        """
        text, done_from = self._repaired.text, len(self._broken.words)
        for site in sorted((site for fault in faults for site in fault.sites), reverse=True):
            guesses = [edit for edit in self._edits if _overlap(edit, site)]
            start = min(block.old_start for block in (site, *guesses))
            end = max(block.old_end for block in (site, *guesses))
            ours, golds = _carried(start, end, guesses, self._edits), _carried(start, end, [site], self._sites)
            lines = max(self._broken.line_breaks(start, end), self._repaired.line_breaks(*ours))
            due_lines = max(self._broken.line_breaks(*site[:2]), self._gold.line_breaks(*site[2:]))
            covers_another = any(_overlap(guess, other) for guess in guesses for other in self._sites if other != site)
            if lines > due_lines or covers_another or end > done_from:
                return None
            with_gaps = ours[0] == ours[1] or golds[0] == golds[1]
            place = self._repaired.span(*ours, with_gaps=with_gaps)
            mended = self._gold.text[self._gold.span(*golds, with_gaps=with_gaps)]
            text, done_from = text[: place.start] + mended + text[place.stop :], start
        return text


def gold_without(broken: str, gold: str, fault: Fault) -> str:
    """The script with every fault mended but this one."""
    untouched = Repair(broken, gold, broken)
    return untouched.completed(other for other in untouched.faults if other != fault) or broken


def _overlap(one: Block, other: Block) -> bool:
    """Whether two edits of a text act on the same tokens, or insert at the same place."""
    if one[:2] == other[:2]:
        return True
    return one.old_start < other.old_end and other.old_start < one.old_end


def _carried(start: int, end: int, inside: list[Block], edits: list[Block]) -> tuple[int, int]:
    """Where a run of the old tokens, which holds the edits `inside`, lies once all `edits` are made."""
    shift = sum(_growth(edit) for edit in edits if edit not in inside and edit.old_end <= start)
    return start + shift, end + shift + sum(map(_growth, inside))


def _growth(edit: Block) -> int:
    return (edit.new_end - edit.new_start) - (edit.old_end - edit.old_start)
