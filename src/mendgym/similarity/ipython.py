"""A notebook's cell as plain Python, so that it can be compared and checked as source is."""

import ast
import re
from functools import lru_cache

from mendgym.patch.text import Text
from mendgym.similarity.syntax import parse_python

IMPLICIT_IMPORTS = "from IPython import In, Out, display, get_ipython"

_TIMER = re.compile(r"(\s*)%time +(?=\S)")
_RUNS_PYTHON = re.compile(r"%%(?:time|timeit|capture|prun)\b")
_SPECIAL = re.compile(r"(\s*+(?:[\w., ]+= *)?)(%{1,2}[A-Za-z].*|!(?!=).*|\?[\w.?]+|[\w.]+\?{1,2})")


@lru_cache(maxsize=1_024)
def as_python(cell: str) -> str:
    """Magics and shell commands become calls. A last expression is kept in use, since a notebook displays it."""
    lines = Text.split(cell).lines
    if not (tree := parse_python(cell)):
        first = cell.lstrip()
        if first.startswith("%%") and not _RUNS_PYTHON.match(first):
            return "\n".join(_as_call(line) for line in lines if line.strip())
        lines = [*map(_without_magic, lines)]
        tree = parse_python("\n".join(lines))
    last = tree.body[-1] if tree and tree.body else None
    is_displayed = isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call | ast.Constant)
    if last and is_displayed and last.col_offset == 0 and last.lineno <= len(lines):
        lines[last.lineno - 1] = f"Out[0] = {lines[last.lineno - 1]}"
    return "\n".join(lines)


def _without_magic(line: str) -> str:
    if timer := _TIMER.match(line):
        return timer[1] + line[timer.end() :]
    special = _SPECIAL.fullmatch(line)
    return special[1] + _as_call(special[2]) if special else line


def _as_call(text: str) -> str:
    return f"exec({text!r})"
