"""Checking only the lines around a change must give the same answer as compiling the whole file."""

import random
import warnings

import pytest
from support import ROOT

from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.similarity.delta import code_delta

INSERTS = ["return 1", "break", "else:", "x = 1", "if a:", "try:", "def f(): pass", "@x", '"""', ")"]


def compiles(lines):
    with warnings.catch_warnings(action="ignore"):
        try:
            compile("\n".join(lines) + "\n", "m.py", "exec")
        except SyntaxError:
            return False
    return True


@pytest.mark.slow
def test_seeded_mutations():
    rng, answers = random.Random(0), []
    before = Text.of((ROOT / "tests/data/mutated.py.txt").read_text())
    for _ in range(1_500):
        lines, at = list(before.lines), rng.randrange(len(before.lines))
        line = lines[at]
        inserted = line[: len(line) - len(line.lstrip())] + rng.choice(INSERTS)
        lines[at : at + 1] = rng.choice(
            [[], [rng.choice(lines), line], ["    " + line], [line.removeprefix("    ")], [line[:-1]], [inserted, line]]
        )
        error = code_delta(FileChange("m.py", "m.py", before, Text(lines)), frozenset(), check_syntax=True).syntax_error
        answers.append(compiles(lines))
        assert (error is None) == answers[-1], "\n".join(lines[max(0, at - 3) : at + 4])
    assert 300 < sum(answers) < 1_200
