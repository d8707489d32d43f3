"""Split one line of code into tokens, without its comments.

Working by lines lets the text before and after a change share nearly all of the work, through the cache.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain

from mendgym.languages.model import Syntax

STRING = '"'  # starts every token that is a piece of a string, whatever quote the code used
LONG_STRING = STRING * 2  # a string of several lines can hold code, whose own strings must not match real ones
_PLAIN = re.compile(r"\w++|[=!<>]=|\*\*|&&|\|\||->|[^\s\"]")
_STRING_WORD = re.compile(r" ?\w+|\s+|.")
# Every comment and string opener holds one of these. With a character class among them, searching would be slower.
_MAY_BE_SPECIAL = re.compile(r"""=begin|"|'|`|#|/|;|-""")
BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_CACHED_LINE_CHARS = 500


# A line's tokens, what will end the comment or string that it leaves open, and its brackets opened minus closed.
Lexed = tuple[tuple[str, ...], str, int]


def lex(syntax: Syntax, line: str, closer: str) -> Lexed:
    """Lex a line that starts inside whatever `closer` ends."""
    return (_lex_cached if len(line) < _CACHED_LINE_CHARS else _lex)(syntax, line, closer)


def lexer_for(lines: Iterable[str]) -> Callable[[Syntax, str, str], Lexed]:
    """`lex`, without the cost of measuring each of these lines."""
    return _lex_cached if max(map(len, lines), default=0) < _CACHED_LINE_CHARS else lex


def words(rows: Iterable[tuple[str, ...]]) -> list[str]:
    return [*chain.from_iterable(map(row_words, rows))]


@lru_cache(maxsize=1_024)
def row_words(row: tuple[str, ...]) -> Sequence[str]:
    """Break strings up, so that a partly right message or pattern earns part. Their words never equal code."""
    if STRING not in "".join(row):
        return row
    out: list[str] = []
    for token in row:
        if len(token) > 2 and token[0] == STRING:
            mark = LONG_STRING if token[1] == STRING else STRING
            out += [mark + word for word in _STRING_WORD.findall(token, len(mark))]
        else:
            out.append(token)
    return out


def _lex(syntax: Syntax, line: str, closer: str) -> Lexed:
    tokens: list[str] = []
    at = 0
    if not closer:
        line = line.lstrip()  # a pattern would be tried at each space
    specials = _special_pattern(syntax) if _MAY_BE_SPECIAL.search(line) else None
    if not (specials or closer):  # most lines
        tokens = _PLAIN.findall(line)
        return tuple(tokens), "", sum(filter(None, map(BRACKETS.get, tokens)))
    while True:
        if closer:
            end = _closer_pattern(closer, closer in syntax.long_quotes).match(line, at)
            if closer in syntax.long_quotes:
                tokens.append(LONG_STRING + line[at : end.end() - len(closer) if end else None].rstrip("\r"))
            if not end:
                break
            at, closer = end.end(), ""
        special = specials and specials.search(line, at)
        tokens += _PLAIN.findall(line, at, special.start() if special else len(line))
        if not special or special.lastgroup == "comment":
            break
        at = special.end()
        if special.lastgroup == "string":
            tokens.append(STRING + special[0][1:-1])
        else:
            closer = dict(syntax.block_comments).get(special[0], special[0])
    return tuple(tokens), closer, sum(filter(None, map(BRACKETS.get, tokens)))


_lex_cached = lru_cache(maxsize=4_096)(_lex)


@cache
def _closer_pattern(closer: str, is_string: bool) -> re.Pattern[str]:
    end = re.escape(closer)
    return re.compile(
        rf"(?:[^\\{end[:2] if end[0] == chr(92) else end[0]}]++|\\.|(?!{end}).)*+{end}" if is_string else f".*?{end}"
    )


@cache
def _special_pattern(syntax: Syntax) -> re.Pattern[str]:
    """Whatever starts a comment or a string, longest opener first."""
    openers = [re.escape(opener) for opener in (*dict(syntax.block_comments), *syntax.long_quotes)]
    strings = [rf"{quote}(?:[^{quote}\\]++|\\.)*+(?:{quote}|\\$)" for quote in syntax.quotes]
    groups = {"open": openers, "comment": syntax.line_comments, "string": [*strings, syntax.literal]}
    parts = [f"(?P<{name}>{'|'.join(filter(None, group))})" for name, group in groups.items() if any(group)]
    return re.compile("|".join(parts) or "(?!)")
