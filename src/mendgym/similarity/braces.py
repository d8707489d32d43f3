"""Find code that cannot run in languages whose blocks have braces."""

from mendgym.similarity.constants import constant_truth
from mendgym.similarity.statements import Row

_JUMPS = frozenset({"return", "throw", "break", "continue"})
_LABELS = frozenset({"case", "default", "function", "#", "public", "private", "protected"})
_MAX_REACH_TOKENS = 400


def without_dead_blocks(rows: list[Row], unused: frozenset[str]) -> list[Row]:
    tokens = [token for row in rows for token in row.tokens]
    closers = _bracket_pairs(tokens)
    alive = [True] * len(tokens)
    at = 0
    while at < len(tokens):
        start, end = _dead_span(tokens, closers, at, unused)
        alive[start:end] = [False] * (end - start)
        at = max(at + 1, end)
    _mark_if_zero(rows, alive)
    flags = iter(alive)
    kept = (Row(row.line, tuple(token for token in row.tokens if next(flags))) for row in rows)
    return [row for row in kept if row.tokens]


def _mark_if_zero(rows: list[Row], alive: list[bool]) -> None:
    """Mark what the C preprocessor skips."""
    at = nested = 0
    for row in rows:
        directive = row.tokens[1] if row.tokens[0] == "#" and len(row.tokens) > 1 else ""
        if nested or (directive == "if" and constant_truth(row.tokens[2:]) is False):
            alive[at : at + len(row.tokens)] = [False] * len(row.tokens)
            if directive.startswith("if"):
                nested += 1
            elif directive == "endif" or (nested == 1 and directive.startswith("el")):
                nested -= 1
        at += len(row.tokens)


def _bracket_pairs(tokens: list[str]) -> dict[int, int]:
    closers, opened = {}, []
    for at, token in enumerate(tokens):
        if token in ("(", "[", "{"):
            opened.append(at)
        elif token in (")", "]", "}") and opened:
            closers[opened.pop()] = at
    return closers | dict.fromkeys(opened, len(tokens) - 1)


def _dead_span(tokens: list[str], closers: dict[int, int], at: int, unused: frozenset[str]) -> tuple[int, int]:
    """What the token here makes unreachable: a false branch, an unused function, or whatever follows a jump."""

    def reach(start: int, stops: frozenset[str]) -> int:
        limit = min(len(tokens), start + _MAX_REACH_TOKENS)
        while start < limit and tokens[start] not in stops:
            start = closers.get(start, start) + 1
        return start

    before = tokens[at - 1] if at else ""
    if tokens[at] in ("if", "while") and before != "#" and (before, tokens[at]) != ("}", "while"):
        body = closers[at + 1] + 1 if tokens[at + 1 : at + 2] == ["("] else reach(at + 1, frozenset("{;}"))
        if constant_truth(tuple(tokens[at + 1 : body])) is False:
            end = closers[body] if tokens[body : body + 1] == ["{"] else reach(body, frozenset(";}"))
            return at, min(end + 1, len(tokens))
    elif tokens[at] in unused:
        body = reach(at, frozenset("{;}"))
        if tokens[body : body + 1] == ["{"]:
            return at, closers[body] + 1
    elif tokens[at] in _JUMPS and before in ("{", "}", ";"):
        end = reach(at, frozenset(";}"))
        if tokens[end : end + 1] == [";"]:
            return end + 1, reach(end + 1, _LABELS | {"}", ":"})
    return at, at
