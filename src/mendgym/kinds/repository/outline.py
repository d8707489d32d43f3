"""A test file as a list of parts: its imports, tests, helpers and tables, and the classes or groups that hold them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.patch.text import Text
from mendgym.similarity.lexer import lex

_IMPORT = re.compile(r"(from \S+ +)?import\b|(pub )?use ")
_GROUP = re.compile(
    r"(\w+ )*(class|mod) \w|(describe|context|suite)\b|(var|const) \($|if \(import\.meta\.vitest\)|namespace "
)
_NAMES = (
    re.compile(r"""(?:it|test|specify|describe|context|suite)(?:\.\w+)*\(\s*(["'`])(?P<name>.*?)\1"""),
    re.compile(r"func \((\w+ )?\*?(?P<name>\w+)|impl\b.*?(?P<type>\w+)(<.*>)? \{"),
    re.compile(r"(\w+ )*?(const|let|var) [{\[](?P<names>[^=]*)"),
    re.compile(
        r"(\S+ )*?(def|class|func|fn|function\*?|mod|struct|enum|trait|type|const|let|var|macro_rules!) (?P<name>\w+)"
    ),
    re.compile(r"(@\w+ +)*(\w+ )*(interface|record) (?P<name>\w+)"),
    re.compile(r"([\w<>\[\],.?]+ +)*?(?P<name>\w+) *(:[^=]*)?=[^=]"),
    re.compile(r"(?!(if|for|with|while|assert) )(@\w+ +)*([\w<>\[\],.?]+ +)+(?P<name>\w+)\("),
)
_CONTINUES = ("else", "elif", "except", "finally", "where", "throws", "{", ".", ")", "]", "}")


@dataclass(frozen=True, eq=False)
class Part:
    key: tuple[str, int]
    """What pairs it with its version in another commit: its name or first line, and how many such came before."""
    names: frozenset[str]
    """What it defines, or the title of a test. Empty for a plain statement."""
    is_import: bool
    head: list[str]
    """All its lines, unless it holds other parts."""
    members: list["Part"]
    foot: list[str]

    @property
    def lines(self) -> list[str]:
        return [*self.head, *(line for member in self.members for line in member.lines), *self.foot]


class _Line(NamedTuple):
    text: str
    tokens: tuple[str, ...]
    depth: int
    """Of the brackets that are open at its start."""
    is_continued: bool
    """Whether it starts inside a string or a comment."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


def outline(path: str, text: str) -> list[Part]:
    """The parts' lines are a program that does the same as the text. Each import brings one name."""
    syntax, lines, closer, depth = syntax_of(path), [], "", 0
    for line in Text.split(_with_single_imports(text.replace("\r\n", "\n"))).lines:
        tokens, next_closer, brackets = lex(syntax, line, closer)
        lines.append(_Line(line, tokens, depth, bool(closer)))
        closer, depth = next_closer, depth + brackets
    return _parts(lines)


def import_lines(text: str) -> list[str]:
    """The imports at the top level, each with one name."""
    return [*filter(_IMPORT.match, _with_single_imports(text.replace("\r\n", "\n")).split("\n"))]


def _parts(lines: list[_Line]) -> list[Part]:
    statements = [*_statement_starts(lines)]
    heads = [at for at in statements if not _is_decorator(lines[at])]
    starts = [_with_preamble(lines, head, statements) for head in heads]
    parts, seen = [], Counter[str]()
    for head, (start, end) in zip(heads, pairwise([0, *starts[1:], len(lines)]), strict=False):
        first_line = lines[head].text.strip()
        is_import = bool(_IMPORT.match(first_line))
        names = _imported_names(first_line) if is_import else _defined_names(first_line)
        is_paired_by_line = is_import or not names or first_line.startswith(("func (", "impl"))
        key = first_line if is_paired_by_line else " ".join(sorted(names))
        body = _body(lines, head, end) if _GROUP.match(first_line) else range(end, end)
        members = _parts(lines[body.start : body.stop])
        body = body if members else range(end, end)
        before, after = ([line.text for line in some] for some in (lines[start : body.start], lines[body.stop : end]))
        parts.append(Part((key, seen[key]), frozenset(names), is_import, before, members, after))
        seen[key] += 1
    return parts


def _statement_starts(lines: list[_Line]) -> Iterator[int]:
    """The lines that start a statement, at the level of the first one."""
    code = [(at, line) for at, line in enumerate(lines) if line.tokens and not line.is_continued]
    for at, line in code:
        first = code[0][1]
        if line.depth == first.depth and line.indent <= first.indent and line.tokens[0] not in _CONTINUES:
            yield at


def _is_decorator(line: _Line) -> bool:
    stands_alone = not re.search(r"[{};]$", line.text.rstrip()) or line.text.rstrip().endswith("({")
    return line.text.lstrip().startswith(("@", "#[")) and stands_alone


def _with_preamble(lines: list[_Line], head: int, statements: list[int]) -> int:
    """Where a part starts if the decorators, comments and blank lines before it are counted."""
    start = head
    for earlier in reversed(statements[: statements.index(head)]):
        if not _is_decorator(lines[earlier]):
            break
        start = earlier
    while start and not lines[start - 1].tokens:
        start -= 1
    return start


def _body(lines: list[_Line], head: int, end: int) -> range:
    """The lines between those that open and close a class or a group."""
    code = [at for at in range(head, end) if lines[at].tokens]
    opener = next((at for at in code if lines[at].text.rstrip().endswith(("{", ":", "var (", "const ("))), end - 1)
    is_closed = code[-1] > opener and lines[code[-1]].tokens[0] in ("}", ")") and lines[opener].tokens[-1:] != (":",)
    return range(opener + 1, code[-1] if is_closed else end)


def _defined_names(line: str) -> list[str]:
    found = next(filter(None, (pattern.match(line) for pattern in _NAMES)), None)
    if not found:
        return []
    groups = found.groupdict()
    if several := groups.get("names"):
        return re.findall(r"\w+", several)
    return [groups.get("name") or groups.get("type") or ""]


def _imported_names(line: str) -> list[str]:
    """`import a.b` brings `a` in Python, and `import a "b"` does in Go. Otherwise it is the last word."""
    bindings = re.sub(r"""\s+from\s+["'].*|/v\d+"|\s(#|//).*""", "", line)
    words = re.findall(r"\w+", bindings)
    if bindings.rstrip("; ").endswith("*"):
        return []
    return [words[-1], *words[1:2]] if re.match(r"import (\w+\.[\w.]+$|\w+ \"|\w+,)", bindings) else words[-1:]


def _with_single_imports(text: str) -> str:
    """Write each list of imports as one import a line, in Python, JavaScript, Rust and Go."""

    def each(listed: str, separator: str, before: str, after: str = "") -> str:
        items = (item.strip() for item in re.sub(r"(#|(?<!\S)//).*", "", listed).split(separator))
        return "\n".join(f"{before}{item}{after}" for item in items if item)

    text = re.sub(
        r"(?m)^(from \S+ import )(?:\(([^()]*)\)|([\w ,]+$))", lambda m: each(m[2] or m[3] or "", ",", m[1]), text
    )
    text = re.sub(r"(?m)^(import \{)([^{}]*)(\} from .*)", lambda m: each(m[2], ",", m[1], m[3]), text)
    text = re.sub(r"(?m)^( *use [\w:]+::\{)([^{}]*)(\};)", lambda m: each(m[2], ",", m[1], m[3]), text)
    return re.sub(r"(?m)^import \(([^()]*)\)", lambda m: each(m[1], "\n", "import "), text)
