"""Lines that are the gold's but for an operator, a negation, a constant or the order of their operands."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from mendgym.similarity.conditions import Tokens, condition_of
from mendgym.similarity.lexer import STRING

_NEGATIONS = frozenset({"not", "!"})
_SPELLINGS = {"is": "==", "&&": "and", "||": "or"}
_WORD_OPERATORS = frozenset({"and", "or", "in", "is", "not", "True", "False", "None", "true", "false", "null", "nil"})
_PUNCTUATION = frozenset({*"[]{}.,:;"})
_ORDERED = frozenset({",", "-", "/", "%", "<", ">", "<=", ">=", "in", "**"})
_MOST_PAIRS = 2_000


def count_slips(rows: Sequence[Tokens], gold: Mapping[Tokens, int]) -> int:
    """`gold` holds how often the gold writes each line."""
    surplus = dict.fromkeys(rows, 0)
    for row in rows:
        surplus[row] += 1
    for row, count in gold.items():
        surplus[row] = surplus.get(row, 0) - count
    extra = [row for row, count in surplus.items() if count > 0]
    lacking = [row for row, count in surplus.items() if count < 0]
    if not (extra and lacking):
        return 0
    missing = defaultdict(list)
    for row in lacking:
        missing[_names(row)].append(row)
    pairs = [(row, missing[names]) for row in extra if (names := _names(row)) in missing]
    if sum(len(others) for _, others in pairs) > _MOST_PAIRS:
        return len(pairs)
    return sum(any(_is_slip(row, other) for other in others) for row, others in pairs)


def _names(row: Tokens) -> frozenset[str]:
    return frozenset(filter(str.isidentifier, row)) - _WORD_OPERATORS


def _is_slip(row: Tokens, gold: Tokens) -> bool:
    if (condition := condition_of(row)) and condition == condition_of(gold):
        return False
    ours, theirs = _bare(row), _bare(gold)
    negates = sum(map(_NEGATIONS.__contains__, row)) != sum(map(_NEGATIONS.__contains__, gold))
    if ours == theirs:
        return negates
    if len(ours) != len(theirs):
        return False
    if sorted(ours) == sorted(theirs):
        is_choice = "else" in ours or "?" in ours  # whose branches may swap along with its condition
        return not negates if is_choice else _order_matters(ours, theirs)
    return all(one == other or (_is_detail(one) and _is_detail(other)) for one, other in zip(ours, theirs, strict=True))


def _bare(row: Iterable[str]) -> list[str]:
    """Without negations, and what formatting adds."""
    tokens = [_SPELLINGS.get(token, token) for token in row if token not in ("(", ")", *_NEGATIONS)]
    return tokens[:-1] if tokens[-1:] in ([","], [";"]) else tokens


def _order_matters(ours: list[str], theirs: list[str]) -> bool:
    moved = [at for at, (one, other) in enumerate(zip(ours, theirs, strict=True)) if one != other]
    between = ours[moved[0] : moved[-1] + 1]
    return "import" not in ours and "=" not in between and not _ORDERED.isdisjoint(between)


def _is_detail(token: str) -> bool:
    """An operator or a constant. A string with spaces is a message, whose wording is free."""
    if token[0] == STRING:
        return " " not in token
    return token in _WORD_OPERATORS or not (token.isidentifier() or token in _PUNCTUATION)
