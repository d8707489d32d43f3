"""Cut the few lines around a change that can be lexed and compiled alone, so that a large file costs little."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, chain, repeat

from mendgym.languages.model import Syntax
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.text import Text, depth_of
from mendgym.similarity.lexer import STRING, lex

_CLAUSE = re.compile(r"[ \t]*+(?:else *:|elif |except\b|finally\b|case )")
_STATEMENT = re.compile(r"""[ \t]*+(?!(?:else|elif|except|finally|case|and|or|not|in|is)\b|[rbf]{1,2}["'])[\w@]""")
_CONTINUES = frozenset({*",([{\\+-/%|&=<>", "==", "!=", "and", "or", "not", "in", "if", "else"})
_COMPOUND = re.compile(r"[ \t]*+(?:def|class|async|for|while|with|if) ")
_MAY_BE_EXPRESSION = re.compile(r"[ \t]*+(?:if|for)\b")
_JUMP = re.compile(r"[ \t]*+(?:return|raise|break|continue)\b")
_UNSAFE_IN_PROSE = re.compile(r'"""|[\\\0\r]')
_DOCSTRING_LINE = re.compile(r'"""[^"\\]*+(""")?')
_MARGIN_LINES = 25
_MAX_BLOCKS = 200
_FAR = 1_000


def windows(change: FileChange, syntax: Syntax) -> list[Block]:
    """Spans that cover every changed block, and start and end outside comments and strings of the old text."""
    old, new = change.before.lines, change.after.lines
    if len(change.blocks) > _MAX_BLOCKS:
        return [Block(0, len(old), 0, len(new))]
    spans = _Spans.of(change.before, syntax)
    found: list[tuple[int, int]] = []
    for block in change.blocks:
        if not syntax.pythonic:
            start = spans.before(max(0, block.old_start - _MARGIN_LINES))
            end = spans.after(min(len(old), block.old_end + _MARGIN_LINES))
        elif _is_prose(old, new, block, spans):
            continue
        else:
            start, end = _statements(old, new, block, spans)
        while found and start <= found[-1][1]:
            start, end = min(start, found[-1][0]), max(end, found.pop()[1])
        found.append((start, end))
    shifts = [0, *(block.new_end - block.old_end for block in change.blocks)]
    starts, ends = [block.old_start for block in change.blocks], [block.old_end for block in change.blocks]
    return [Block(i, j, i + shifts[bisect_left(starts, i)], j + shifts[bisect_right(ends, j)]) for i, j in found]


def _is_prose(old: list[str], new: list[str], block: Block, spans: "_Spans") -> bool:
    """Whether a block lies among comments or inside a docstring, where it cannot affect the code."""
    lines = [*old[block.old_start : block.old_end], *new[block.new_start : block.new_end]]
    is_in_string = spans.holds(block.old_start)
    if not (is_in_string or all(line.lstrip(" \t")[:1] in ("", "#") for line in lines)):
        return False
    if _UNSAFE_IN_PROSE.search("\n".join(lines)) or (block.old_start and old[block.old_start - 1].endswith("\\")):
        return False
    if not is_in_string:
        return True
    opening = spans.before(block.old_start)
    if not old[opening].lstrip().startswith('"""') or old[spans.after(block.old_start) - 1].strip() != '"""':
        return False
    return opening == 0 or old[opening - 1].endswith("):") or old[opening - 1].startswith("class ")


class _Spans:
    """The lines of a text that start inside a comment or string."""

    def __init__(self, text: Text, syntax: Syntax) -> None:
        lines, joined = text.lines, text.joined
        self._edges: list[int] = []  # the line that opens a span, the line that closes it, and so on
        self._count = len(lines)
        marks = chain(syntax.long_quotes, *syntax.block_comments)
        closer = ""
        for index in sorted({index for mark in marks for index in _lines_holding(joined, mark)}):
            line = lines[index].strip()
            if line in syntax.long_quotes and closer in ("", line):
                now = "" if closer else line
            elif syntax.pythonic and not closer and (docstring := _DOCSTRING_LINE.fullmatch(line)):
                now = "" if docstring[1] else '"""'
            else:
                now = lex(syntax, lines[index], closer)[1]
            if bool(now) != bool(closer):
                self._edges.append(index)
            closer = now

    @staticmethod
    @lru_cache(maxsize=64)
    def of(text: Text, syntax: Syntax) -> "_Spans":
        return _Spans(text, syntax)

    def holds(self, index: int) -> bool:
        return bisect_left(self._edges, index) % 2 == 1

    def before(self, index: int) -> int:
        edge = bisect_left(self._edges, index)
        return self._edges[edge - 1] if edge % 2 else index

    def after(self, index: int) -> int:
        edge = bisect_left(self._edges, index)
        if edge % 2 == 0:
            return index
        return self._edges[edge] + 1 if edge < len(self._edges) else self._count


def _lines_holding(text: str, mark: str) -> Iterator[int]:
    if mark[0] not in text:  # one character is searched for far faster than several
        return iter(())
    return accumulate(map(str.count, text.split(mark)[:-1], repeat("\n")))


def _statements(old: list[str], new: list[str], block: Block, spans: _Spans) -> tuple[int, int]:
    """The whole Python statements that a change touches, and the neighbours that decide whether they can run."""
    added = [line for line in new[block.new_start : block.new_end] if line.lstrip()[:1] not in ("", "#")]
    removed = [line for _, line in _code(old, range(block.old_start, block.old_end), spans)]
    if spans.holds(block.old_start):  # the depth of a string's own lines means nothing
        added = [old[spans.before(block.old_start)]]
    level = floor = min(map(depth_of, (*added, *removed)), default=_FAR)
    start = 0
    for index in range(block.old_start - 1, -1, -1):
        line = old[index]
        if line[: floor + 1].strip()[:1] not in ("", "#") and not spans.holds(index):  # deeper lines cost one slice
            floor = depth_of(line)
            if _starts_statement(old, index, spans):
                start = index
                break
    else:
        floor = 0
    if level == _FAR or (old and old[start].lstrip().startswith("try")):
        level = floor
    elif (
        level == floor and _COMPOUND.match(old[start] if old else "") and _stands_alone(old, block, added, level, spans)
    ):
        start = block.old_start  # the statement before may be a whole class, and has no bearing
    outermost = [line for line in added if depth_of(line) == level]
    jumps = any(map(_JUMP.match, outermost))
    previous = ""
    for index, line in _code(old, range(block.old_end, len(old)), spans):
        depth = len(line) - len(line.lstrip())
        if depth < floor and _CLAUSE.match(line):
            return start, index
        may_end = depth < level
        if depth == level and not jumps:
            redefines = not previous and _name(line) in map(_name, outermost)
            may_end = not redefines
        if may_end and not previous.lstrip().startswith("@") and _starts_statement(old, index, spans):
            return start, index
        previous = line
    return start, len(old)


def _stands_alone(old: list[str], block: Block, added: list[str], level: int, spans: _Spans) -> bool:
    """Whether the old text and the new both start a statement where the change starts."""
    index, line = next(_code(old, range(block.old_start, len(old)), spans), (0, ""))
    starts_in_old = not line or (depth_of(line) <= level and _starts_statement(old, index, spans))
    if spans.holds(block.old_start) or not starts_in_old:
        return False
    return bool(added and depth_of(added[0]) == level and _STATEMENT.match(added[0]))


def _name(line: str) -> str:
    """What a statement defines or assigns, roughly."""
    return line.partition("(")[0].partition("=")[0].strip()


def _starts_statement(lines: list[str], index: int, spans: _Spans) -> bool:
    """A guess from this line and the one before. After a wrong one, the whole file gets compiled."""
    if not _STATEMENT.match(lines[index]):
        return False
    if not lines[index].endswith(":") and _MAY_BE_EXPRESSION.match(lines[index]):
        tokens, _, brackets = lex(PYTHON.syntax, lines[index], "")
        if brackets <= 0 and tokens[-1] not in (":", "\\"):
            return False
    for above in range(index - 1, -1, -1):
        if spans.holds(above):
            return not lines[above].rstrip().endswith(",")
        if lines[above].lstrip()[:1] not in ("", "#"):
            if lines[above].endswith((")", "):")) and "#" not in lines[above]:  # most lines, at less cost
                return True
            ending = lex(PYTHON.syntax, lines[above], "")[0]
            return not (_CONTINUES.intersection(ending[-1:]) or (ending[-1:] == (":",) and ending[0][0] == STRING))
    return True


def _code(lines: list[str], indexes: range, spans: _Spans) -> Iterator[tuple[int, str]]:
    for index in indexes:
        line = lines[index]
        if line.lstrip()[:1] not in ("", "#") and not spans.holds(index):
            yield index, line
