"""Add examples to a commit message that is too thin to tell what the tests check, such as "Fix edge cases".

A bug report would show a case or two, and so do these. They are the new lines of at most half of the target tests,
rounded up. Among cases that differ only in their values, about half stay hidden too.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mendgym.kinds.repository.fairness.model import Need
from mendgym.kinds.repository.fairness.review import Review
from mendgym.kinds.repository.fairness.section import own_words
from mendgym.kinds.repository.fairness.usage import Line, Usage, is_import
from mendgym.patch.text import depth_of
from mendgym.similarity.lexer import LONG_STRING, STRING

_AMPLE_WORDS = 60
_TINY_FIX_LINES = 4
_MOST_TESTS, _MOST_LINES_OF_A_TEST, _MOST_LINE_CHARS = 3, 24, 240
_LEAST_ALIKE, _MOST_ALIKE = 2, 6
_STEM_CHARS = 4
_SHOWS_CODE = re.compile(r"```|>>> |\w\([\"'\[{\d-][^()]*\)")
_COMMON_STEMS = frozenset({"test", "shou", "with", "when", "from", "that", "case", "work"})


def examples_for(review: Review) -> list[Need]:
    """For target tests that neither the statement nor the documentation that is appended to it describes."""
    told = "\n".join([own_words(review.task.statement), *{need.details for need in review.needs}])
    by_code: dict[tuple[Line, ...], str] = {}  # the cases of one test share their code
    for test, usage in review.usages.items():
        if lines := tuple(filter(_is_worth_showing, usage.lines)):
            by_code.setdefault(lines, test)
    untold = [lines for lines, test in by_code.items() if _is_off_topic(test, told) or _is_unexplained(test, review)]
    if _is_thin(told, review):
        untold += sorted((lines for lines in by_code if lines not in untold), key=_expects_an_error, reverse=True)
    most = min(_MOST_TESTS, (len(by_code) + 1) // 2)
    return [_example(lines, by_code[lines]) for lines in untold[:most]]


def _is_worth_showing(line: Line) -> bool:
    return bool(line.tokens) and not is_import(line) and line.tokens[0] != "package"


def _expects_an_error(lines: Sequence[Line]) -> bool:
    """Which input is refused, and how, is the hardest thing to guess."""
    return any(re.search(r"(?i)raises|throw|panic|\bErr\(|is_err|want_?err", line.text) for line in lines)


def _is_thin(statement: str, review: Review) -> bool:
    """It is short and shows no case, and the fix is too large to be seen at a glance in the code that it names."""
    tests, words = review.tests.whole, set(re.findall(r"\w+", statement))
    if len(statement.split()) >= _AMPLE_WORDS or _SHOWS_CODE.search(statement):
        return False
    changed_lines = [line for change in review.edits.code for line in change.changed_lines if line[1:].strip()]
    return len(changed_lines) > _TINY_FIX_LINES or not any(_is_in_code(word, tests, review) for word in words)


def _is_in_code(word: str, tests: Usage, review: Review) -> bool:
    """Whether both the tests and the fixed files have it."""
    in_source = (re.search(rf"\b{word}\b", change.after.joined) for change in review.edits.code)
    return len(word) > 2 and word in tests.tokens and any(in_source)


def _is_off_topic(test: str, statement: str) -> bool:
    """Whether the test's name shares no word with the statement, as when a commit also fixes something else."""
    stems = _stems(test.rpartition("::")[2]) - _COMMON_STEMS
    return len(stems) > 1 and not stems & _stems(statement)


def _is_unexplained(test: str, review: Review) -> bool:
    """Whether it needs a declaration that nothing explains, as that of a private helper."""
    needs = review.names.needs(review.usages[test])
    return any(need.kind in ("name", "signature") and not need.details for need in needs)


def _stems(text: str) -> set[str]:
    return {word[:_STEM_CHARS].lower() for word in re.findall(r"[A-Z]{3,}(?![a-z])|[A-Za-z][a-z]{2,}", text)}


def _example(lines: Sequence[Line], test: str) -> Need:
    shown = textwrap.dedent("\n".join(text.expandtabs(4) for text in _thinned(lines))).split("\n")
    if len(shown) > _MOST_LINES_OF_A_TEST:
        shown = [*shown[:_MOST_LINES_OF_A_TEST], "..."]
    code = "\n".join(text if len(text) <= _MOST_LINE_CHARS else f"{text[:_MOST_LINE_CHARS]}..." for text in shown)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    name = re.sub(r"^(\w+)[\[/].*", r"\1", " ".join(test.rpartition("::")[2].split()))
    return Need("example", f"from `{name}`, in {lines[0].path}", f"{fence}\n{code}\n{fence}")


def _thinned(lines: Sequence[Line]) -> Iterator[str]:
    """Of the statements or rows that differ only in their values, about half are left out."""
    units = _units(lines)
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for at, unit in enumerate(units):
        alike[_outline_of(unit)].append(at)
    kept = {at for places in alike.values() for at in _spread(places)}
    for at, unit in enumerate(units):
        if at in kept:
            inside = unit[1:-1] if len(unit) > 1 and _is_closer(unit[-1]) else unit[1:]
            yield unit[0].text
            yield from _thinned(inside)
            yield from (line.text for line in unit[1 + len(inside) :])
        elif at - 1 in kept:
            yield re.sub(r"\S.*", "...", unit[0].text)


def _units(lines: Sequence[Line]) -> list[list[Line]]:
    """Each line, with those that are indented under it and the one that closes it."""
    units: list[list[Line]] = []
    for line in lines:
        deeper = depth_of(line.text) - depth_of(units[-1][0].text) if units else -1
        if deeper > 0 or (deeper == 0 and _is_closer(line)):
            units[-1].append(line)
        else:
            units.append([line])
    return units


def _is_closer(line: Line) -> bool:
    return line.tokens[0] in (")", "]", "}")


def _outline_of(unit: Sequence[Line]) -> tuple[str, ...]:
    """Its tokens without their values. One that has no value is like no other, since it may prepare a check."""
    tokens = [token for line in unit for token in line.tokens]
    blanked = tuple(STRING if token[0] == STRING or token[0].isdigit() else token for token in tokens)
    is_case = STRING in blanked and not re.match(r"\s*[\w., ]+ :?= ", unit[0].text)
    is_case = is_case and not tokens[0].startswith(LONG_STRING)
    return blanked if is_case else (str(id(unit)),)


def _spread(places: list[int]) -> list[int]:
    """About half of them, from the first to the last."""
    count = min(max(_LEAST_ALIKE, (len(places) + 1) // 2), _MOST_ALIKE)
    return [places[round(step * (len(places) - 1) / (count - 1))] for step in range(count)]
