"""Whether a change breaks a file's syntax. A file that was already unreadable is never the patch's fault."""

import ast
import re
import symtable
import tomllib
import warnings
from collections.abc import Callable
from functools import lru_cache

from tree_sitter import Node

from mendgym.encoding import encode
from mendgym.languages import language_of
from mendgym.languages.model import Grammar, Syntax
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.text import Text, as_unicode

_FILE_NAME = "mendgym-syntax-check"
MAX_CHECKED_CHARS = 500_000  # parsers take hundreds of bytes for each character, in the trainer's own process
_DEEP_KEY = re.compile(
    r"""(?m)^[\[ \t]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){50}|(?:\.[\w-]++){50}[ \t]*+="""
)
_CACHED_CHARS = 20_000
_CHECKED_LATE = ("break", "continue", "await", "async", "  class ", "except:", "__future__")
_STARRED = re.compile(r"\n\s*+\*(?!\*)")
_FUNCTION = re.compile(r"\n([ \t]*+)def .*+(?:\n++\1[ \t)].*+)++")
_MAX_SCOPE_LINES = 300
_STAND_INS = {
    "def": "def _()", "async def": "async def _()", "class": "class _", "for": "while _", "while": "while _",
    "async for": "while _",
}  # fmt: skip
_DEFINITION = re.compile(r"\s*+(?:def |class |async def |@)")
_HEADER = re.compile(r"([ \t]*+)((?:async )?(?:def|for|with)|class|while|if|elif|else|try|except|finally)\b")


def syntax_error(change: FileChange, syntax: Syntax, windows: list[Block], *, balanced: bool) -> str | None:
    """The error that the change brings in, if any. `balanced` says that it closes the brackets and quotes it opens."""
    is_python = syntax is PYTHON.syntax
    if is_python:
        error = _new_python_error(change, windows)
        if error or balanced:
            return error
    elif sum(map(len, change.after.lines)) > MAX_CHECKED_CHARS:
        pass
    elif grammar := language_of(f".{change.target or ''}").grammar:  # as in `syntax_of`, a file may be called `go`
        if not (broken := _first_error(grammar.parse(change.after.joined))):
            return None
        # A grammar knows no macro and no dialect, so it has a say only if it could read the file before.
        if _was_readable(change.before, grammar) and (change.source or not grammar.has_macros):
            cause = f"{broken.type} is missing" if broken.is_missing else "invalid syntax"
            return f"line {broken.start_point[0] + 1}: {cause}"
    elif syntax.load:
        was_broken = change.source and _data_error(syntax.load, change.before.joined)
        return None if was_broken else _data_error(syntax.load, change.after.joined)
    if balanced or (is_python and parse_python(change.after.joined)):
        return None
    has_brackets = is_python or syntax.blocks == "braces"
    return "a bracket, comment or string is left unmatched" if has_brackets else None


@lru_cache(maxsize=64)
def _was_readable(text: Text, grammar: Grammar) -> bool:
    return not grammar.parse(text.joined).has_error


def _first_error(node: Node) -> Node | None:
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return node


def as_module(function: str) -> str:
    """A function's lines, made to stand alone at whatever depth they have."""
    return "if 1:\n" + function if function[:1].isspace() else function


def symbols_of(source: str) -> symtable.SymbolTable | None:
    """None if the source is not valid Python."""
    found: list[symtable.SymbolTable] = []
    _python_error(source, lambda *arguments: found.append(symtable.symtable(*arguments)))
    return next(iter(found), None)


def parse_python(source: str) -> ast.Module | None:
    """None if the source is not valid Python."""
    if len(source) > MAX_CHECKED_CHARS or _python_error(source):
        return None
    return ast.parse(encode(source).decode("utf-8-sig", "replace"), _FILE_NAME)


def _new_python_error(change: FileChange, windows: list[Block]) -> str | None:
    old, new = change.before.lines, change.after.lines
    # Compiling whole files would take most of the scoring time, so only a window that fails leads to it.
    failing = [window for window in windows if not _compiles_alone(new, window.new_start, window.new_end)]
    if not failing or not (error := _python_error(change.after.joined)):
        return None
    worked = any(_compiles_alone(old, window.old_start, window.old_end) for window in failing)
    return error if worked or not _python_error(change.before.joined) else None


def _compiles_alone(lines: list[str], start: int, end: int) -> bool:
    first = next((line for line in lines[start:end] if line.strip()[:1] not in ("", "#")), "")
    depth = len(first) - len(first.lstrip())
    source = "\n".join(lines[start:end])
    following = lines[end] if end < len(lines) else ""
    margin = following[: len(following) - len(following.lstrip())]
    if following and len(margin) >= depth:
        # The next statement must still be able to stand at its depth, and to take a decorator if there is one.
        source += f"\n{margin}{'def _(): pass' if _DEFINITION.match(following) else 'pass'}"
    scope = _scope(lines, start, depth) if depth and start else ""
    return _is_valid(scope, source) if len(source) < _CACHED_CHARS else not _python_error(scope + source)


@lru_cache(maxsize=256)
def _is_valid(scope: str, source: str) -> bool:
    """Building the symbol table finds nearly every error, in half the time of compiling."""
    needs_compiling = any(map(source.__contains__, _CHECKED_LATE)) or _STARRED.search(source)
    if needs_compiling or not _returns_only_in_functions(scope + source):
        return not _python_error(scope + source)
    return not _python_error(scope + source, symtable.symtable)


def _returns_only_in_functions(source: str) -> bool:
    if "return" not in source and "yield" not in source:
        return True
    # A line of a string may look like a header.
    outside = _FUNCTION.sub("", "\n" + source) if source.count("def ") == 1 or '"""' not in source else source
    return "return" not in outside and "yield" not in outside


def _scope(lines: list[str], start: int, depth: int) -> str:
    """Stand-ins for the headers around a line, at their depths, that allow the same jumps."""
    headers = ""
    for index in range(start - 1, max(-1, start - _MAX_SCOPE_LINES), -1):
        if lines[index][:depth].strip() and (header := _HEADER.match(lines[index])):
            margin, keyword = header.groups()
            depth = len(margin)
            headers = f"{margin}{_STAND_INS.get(keyword, 'if _')}:\n{headers}"
            if not depth or keyword.endswith(("def", "class")):
                break
    return "class _:\n" + headers if depth else headers


class _WithoutFinally(ast.NodeTransformer):
    """The compiler copies such a block for each way out of its `try`, which is exponential if they are nested."""

    def visit_Try(self, node: ast.Try | ast.TryStar) -> list[ast.stmt]:
        self.generic_visit(node)
        last, node.finalbody = node.finalbody, []
        return [*([node] if node.handlers else node.body), *last]

    visit_TryStar = visit_Try  # noqa: N815


def _python_error(source: str, check: Callable[[str, str, str], object] = compile) -> str | None:
    if len(source) > MAX_CHECKED_CHARS:
        return None
    if not warnings.filters or getattr(warnings.filters[0][3], "pattern", "") != _FILE_NAME:
        warnings.filterwarnings("ignore", module=_FILE_NAME)  # catch_warnings is not thread-safe
    try:
        code = as_unicode(source.removeprefix("\ufeff")) + "\n"
        if check is compile and "finally" in code:
            compile(_WithoutFinally().visit(ast.parse(code, _FILE_NAME)), _FILE_NAME, "exec")
        else:
            check(code, _FILE_NAME, "exec")
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError):
        return "the code is nested too deeply, or holds a null byte"
    return None


def _data_error(read: Callable[[str], object], text: str) -> str | None:
    if read is tomllib.loads and _DEEP_KEY.search(text):  # reading it would take quadratic memory
        return "a key is nested too deeply"
    try:
        read(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        return str(error)
    return None
