"""Copies of a fix that each have one small mistake in the lines that it adds. Strong tests reject most of them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mendgym.kinds.repository.strength.changes import ChangedFile
from mendgym.languages.functions import line_bits
from mendgym.languages.mutations import mutations_in
from mendgym.languages.splices import Splice, spliced
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text
from mendgym.turns import in_turns


def damage_to(files: Sequence[ChangedFile], seed: str) -> Iterator[Splice]:
    """Each splice makes one copy of the gold. They come in a seeded order, in which the lines take turns.

    One that only undoes a file's fix is left out, since the target tests are known to fail without that.
    """
    rng = random.Random(seed)
    by_line: dict[tuple[str, int], list[Splice]] = defaultdict(list)
    for file in files:
        for splice in _mutations(file, rng):
            by_line[file.path, splice.start].append(splice)
    base, gold = {file.path: file.base for file in files}, {file.path: file.gold for file in files}
    for splice in in_turns(rng.sample([*by_line.values()], len(by_line))):
        if spliced(gold, [splice])[splice.path] != base[splice.path]:
            yield splice


def _mutations(file: ChangedFile, rng: random.Random) -> Iterator[Splice]:
    """Losing a function's whole body is left to the stubs."""
    added = 0
    for block in changed_blocks(Text.of(file.base).lines, Text.of(file.gold).lines):
        added |= line_bits(block.new_start, block.new_end)
    for function in file.functions:
        if function.has_new_code:
            found = mutations_in(function.new, file.gold, added, rng)
            yield from (splice for kind, splice in found if kind != "body" and splice.bits & added)
