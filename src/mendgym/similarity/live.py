"""The code that can run: statements without those that are unreachable or do nothing."""

from collections.abc import Iterator

from mendgym.languages.model import Syntax
from mendgym.similarity.braces import without_dead_blocks
from mendgym.similarity.constants import constant_truth
from mendgym.similarity.lexer import STRING
from mendgym.similarity.statements import Row, Statement

INDENT, DEDENT = "⇥", "⇤"
_JUMPS = frozenset({"return", "raise", "break", "continue"})
_GUARDS = frozenset({"if", "elif", "elsif", "elseif", "while", "for"})
_CONDITION_ENDS = frozenset({":", ";", "then", "do"})
_INERT = frozenset({"pass", ".", "None", "True", "False", "(", ")", ",", ";"})
_STRING_PREFIXES = frozenset({"r", "b", "u", "f", "rb", "br", "rf", "fr"})
_SHORT_CIRCUITS = frozenset({("False", "and"), ("0", "and"), ("None", "and"), ("True", "or"), ("1", "or")})
_ACTS = (("=",), (".",), ("(",))
_MAY_BE_INERT = frozenset({"assert", "lambda", *_INERT})
_MOST_LOOKED_BACK = 50
_ALWAYS_ACT = frozenset({"def", "class", "else", "try", "except", "finally", "with", "import", "from", "@"})
_DEFINERS = frozenset({"def", "class", "async", "function", "sub"})


def live_rows(syntax: Syntax, statements: list[Statement], unused: frozenset[str]) -> list[Row]:
    """The rows of live statements, given the names of functions that nothing calls.

    Where indentation has meaning, each step in or out is a row of its own.
    """
    if syntax.blocks == "braces":
        return without_dead_blocks([row for statement in statements for row in statement.rows], unused)
    if syntax.pythonic or syntax.blocks == "keywords":
        statements = _reachable(statements, unused, python=syntax.pythonic)
    if syntax.blocks != "indent":
        return [row for statement in statements for row in statement.rows]
    rows: list[Row] = []
    depths = [statement.depth for statement in statements[:1]]
    for statement in statements:
        if statement.depth == depths[-1]:
            rows += statement.rows
            continue
        line = statement.rows[0].line
        while len(depths) > 1 and statement.depth < depths[-1]:
            depths.pop()
            rows.append(Row(line, (DEDENT,)))
        if statement.depth > depths[-1]:
            depths.append(statement.depth)
            rows.append(Row(line, (INDENT,)))
        depths[-1] = statement.depth
        rows += statement.rows
    return rows + [Row(rows[-1].line + 1, (DEDENT,)) for _ in depths[1:]]


def _reachable(statements: list[Statement], unused: frozenset[str], *, python: bool) -> list[Statement]:
    kept: list[Statement] = []
    dead_from = None  # statements at least this deep cannot run
    taken: set[int] = set()  # depths where an `if` always holds, so that its other branches cannot run
    definitions = 0
    for index, statement in enumerate(statements):
        tokens, depth = statement.tokens, statement.depth
        if dead_from is not None and depth >= dead_from:
            continue
        was_dead, dead_from, head = dead_from == depth + 1, None, tokens[0]
        before = kept[-1].tokens if kept and kept[-1].depth == depth else ()
        definitions += head in ("def", "class")
        if head == "except" and before in (("try", ":"), ("try", ":", "pass")):
            dead_from = depth + 1  # nothing in the `try` can raise
            continue
        if (head in ("else", "elif") and depth in taken) or (head in _DEFINERS and unused.intersection(tokens[1:3])):
            dead_from = depth + 1
            continue
        taken.discard(depth)
        if head in _GUARDS:
            truth = constant_truth(_condition(tokens))
            if truth is False:
                dead_from = depth + 1
                continue
            if truth and head != "for" and head != "while":
                taken.add(depth)
                continue
        elif python and (
            head in _JUMPS
            or (head == "assert" and constant_truth(tokens[1:2]) is False and tokens[2:3] in ((), (",",)))
        ):
            dead_from = _depth_left(statements, index) if taken else depth
        elif (
            python
            and head not in _ALWAYS_ACT
            and _is_inert(tokens[2:] if head in unused and tokens[1:2] == ("=",) else tokens)
        ) or (was_dead and tokens in (("end",), ("fi",), ("done",))):
            continue
        if python and before and before[0] == head and _overwrites(tokens, before):
            kept.pop()
        kept.append(statement)
    return list(_unshadowed(kept)) if python and definitions > 1 else kept


def _depth_left(statements: list[Statement], jump: int) -> int:
    """The depth of the block that a jump ends: its own, or that of an `if` around it that always holds."""
    depth = statements[jump].depth
    for statement in reversed(statements[max(0, jump - _MOST_LOOKED_BACK) : jump]):
        if statement.depth < depth:
            if statement.tokens[0] != "if" or not constant_truth(_condition(statement.tokens)):
                break
            depth = statement.depth
    return depth


def _condition(tokens: tuple[str, ...]) -> tuple[str, ...]:
    start = tokens.index("in") + 1 if tokens[0] == "for" and "in" in tokens else 1
    end = min([tokens.index(mark, start) for mark in _CONDITION_ENDS.intersection(tokens[start:])], default=len(tokens))
    return tokens[start:end]


def _is_inert(tokens: tuple[str, ...]) -> bool:
    """A docstring, `pass`, or an expression whose value is thrown away and that does nothing."""
    if tokens[1:2] in _ACTS and tokens[0] != "_" and tokens[0].isidentifier() and tokens[0] not in _MAY_BE_INERT:
        return False  # nearly every statement
    if tokens[:2] == ("_", "=") or (tokens[0] == "assert" and constant_truth(tokens[1:])):
        tokens = tokens[2:] if tokens[0] == "_" else ()
    is_bare_name = len(tokens) == 1 and tokens[0].isidentifier() and tokens[0] != "yield"
    if is_bare_name or tokens[:1] == ("lambda",) or tokens[:2] in _SHORT_CIRCUITS:
        return True
    prefixed = len(tokens) > 1 and tokens[0].lower() in _STRING_PREFIXES and tokens[1][0] == STRING
    return all(token[0] == STRING or token in _INERT or token.isdigit() for token in tokens[prefixed:])


def _overwrites(tokens: tuple[str, ...], previous: tuple[str, ...]) -> bool:
    """Whether an assignment discards, unread, what the statement before it assigned."""
    if "=" not in tokens:
        return False
    end = tokens.index("=") + 1
    is_read = tokens[end - 2] in (*tokens[end:], *"+-*/|&%^<>]")
    return tokens[:end] == previous[:end] and "(" not in tokens[:end] and not is_read


def _unshadowed(statements: list[Statement]) -> Iterator[Statement]:
    """Drop a definition when the next one beside it, undecorated, takes its name."""
    latest: dict[int, int] = {}
    dead: set[int] = set()
    for index, statement in enumerate(statements):
        if latest and statement.depth < max(latest):
            latest = {depth: at for depth, at in latest.items() if depth <= statement.depth}
        if statement.tokens[0] in ("def", "class"):
            earlier = latest.get(statement.depth, index)
            is_namesake = earlier < index and statements[earlier].tokens[:2] == statement.tokens[:2]
            if is_namesake and all(other.depth > statement.depth for other in statements[earlier + 1 : index]):
                dead.update(range(earlier, index))
            latest[statement.depth] = index
    return (statement for index, statement in enumerate(statements) if index not in dead)
