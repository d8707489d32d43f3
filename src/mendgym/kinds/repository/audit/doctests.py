"""Expected output in doctests."""

import re
from collections.abc import Iterator, Sequence

from mendgym.languages.assertions import WRONG_TEXT
from mendgym.sandbox.model import File
from mendgym.toolchains.doctests import may_hold_doctests
from mendgym.toolchains.guest.mendgym_doctests import docstrings
from mendgym.toolchains.model import Suite

# An example's code, up to where its output starts. What a traceback says in its first line is never compared.
_BEFORE_OUTPUT = re.compile(
    r"""(?m)^([ \t]*)>>> (?!.*\+SKIP).*\n(?:\1\.\.\..*\n)*+\1(?!>>>|Traceback|["']{3}|```)(?=\S)"""
)


def falsified_doctests(suite: Suite, targets: Sequence[str]) -> tuple[File, ...]:
    """The suite's doctests, where each one that is a target expects some other output."""
    tree = suite.project.tree
    named = [path for test in targets if may_hold_doctests(path := test.partition("::")[0])]
    texts = {path: tree[path] for path in named if path in tree and path not in suite.trusted}
    texts |= {file.path: file.text or "" for file in (*suite.tests, *suite.doctests) if file.path in named}
    files = {file.path: file for file in suite.doctests}
    for path, text in texts.items():
        falsified = text
        for start, end in sorted(_spans(path, text, targets), reverse=True):
            if found := _BEFORE_OUTPUT.search(text, start, end):
                falsified = falsified[: found.end()] + WRONG_TEXT + falsified[found.end() :]
        if falsified != text:
            files[path] = File(path, falsified)
    return tuple(files.values())


def _spans(path: str, text: str, targets: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Where the file holds a target. pytest names a docstring by its module and its owner."""
    if not path.endswith(".py"):
        yield 0, len(text)
        return
    module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    names = [f".{test.partition('::')[2]}" for test in targets if test.startswith(f"{path}::")]
    for found in docstrings(text):
        if any(name.endswith(f".{module}.{found.owner}".rstrip(".")) for name in names):
            yield found.start, found.end
