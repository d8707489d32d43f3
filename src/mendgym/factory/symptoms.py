"""Read out of a failed test what was called, what came out and what was expected."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import FRAME, Definition, Failure, name_of
from mendgym.factory.reproductions import Reproduction, reproduction_of
from mendgym.languages import language_of
from mendgym.languages.functions import shapes_of
from mendgym.prompts.memory import clean
from mendgym.similarity.lexer import BRACKETS

_MOST_LINES, _MOST_CHARS, _VALUE_CHARS, _STEP_CHARS = 14, 240, 100, 60
_MARKED = re.compile(r"(?m)^E(?:   (.*))?$")
_PYTHON_FRAMES = re.compile(r'(?m)^(Traceback \(most.*|  File ".*\n?(    .*\n)*)')
_GO_PREFIX = re.compile(r"(?m)^\s*\w+_test\.go:\d+: ?")
_NOISE = re.compile(
    r"\s*(at \S.*|Use -v to get.*|\.\.\.Full output.*|Full diff:|Test: +\t.*|Diff:|\[signal .*|note: .*"
    r"|\^+|\? [-+^ ]*)?"
)
_ADDRESS = re.compile(r"(?i)( at)? ?0x[0-9a-f]{9,}|(?<=\.\.\.)[ at]*[0-9a-fx]+(?=>)| id='\d+'")
_RAISED = re.compile(r"(?:[\w.]+\.)?(?!Assertion|Comparison|Failed\b|Error: expect\()([A-Z]\w*)(?: \[\w+\])?(?::|$)")
_PANICKED = re.compile(r"(?m)^panic: |panicked at (?!.*\n *assertion)")
_CHECKS = re.compile(r"(self\.assert|t\.|assert\.)")
_CALLED = re.compile(r"((?:\w+(?:\.|::))*(\w+))\(")
_WHO_COMPARES = re.compile(r"(?s)assert (.*)|(?:self\.assertEqual|assert_eq!|assert\.\w*[eE]qual)\((.*)\);?")
# Where a runner says which value is which, and where it only gives the two sides of a comparison.
_GOT_AND_WANTED = (
    re.compile(r"AssertionError: expected (?P<got>.+) to (?:be|(?:deeply |strictly )?equal) (?P<wanted>.+?)( //.*)?\n"),
    re.compile(r".*expected: ?<(?P<wanted>.*)> but was: ?<(?P<got>.*)>\n"),
    re.compile(r"(?s).*\nExpected: (?P<wanted>[^\n]+)\nReceived: (?P<got>[^\n]+)\n"),
)
_SIDES = (
    re.compile(r"(?:AssertionError: )?assert (.+) (?:==|is) (.+)\n"),
    re.compile(r"AssertionError(?: \[ERR_ASSERTION\])?: (?:\w+ differ: |Expected .*\n)?(.+) (?:!==?|==) (.+)\n"),
    re.compile(r"assertion `left == right` failed.*\n +left: (.+)\n +right: (.+)\n"),
)


@dataclass(frozen=True, kw_only=True)
class Symptom:
    called: str
    """The project's function whose call went wrong. Empty if that is not clear."""
    step: str
    """The statement that failed, if it is short and no check."""
    ends_with_a_check: bool
    code: str
    fence: str
    case: str
    """The title of the test or its subtest, if it has one."""
    error: str
    raised: str
    """The exception's name, or "panic". Empty if a check failed."""
    got: str
    wanted: str
    """Both are empty unless it is clear which is which."""
    ends_at_the_fault: bool
    is_steady: bool
    """Whether the error was the same in two runs."""


def symptom_of(failure: Failure, definition: Definition | None, codebase: Codebase) -> Symptom | None:
    """None if there is no code to show, or no error."""
    path = definition.path if definition else ""
    failure = failure._replace(message=_ADDRESS.sub("", failure.message))
    found = reproduction_of(failure, definition, codebase) if definition else None
    if not definition:
        path, found = next(_lines_naming(name_of(failure.id), codebase), ("", None))
    error, again = (error_in(message, codebase) for message in (failure.message, failure.again))
    if not (found and error):
        return None
    shown = _clipped(_without_differences(error, again))
    raised = _RAISED.match(error.partition("\n")[0]) if language_of(path).has_exceptions else None
    got, wanted = _got_and_wanted(f"{shown}\n", found.last_statement)
    kind = raised[1] if raised else "panic" if _has_panicked(failure, definition) else ""
    title, step = failure.id.partition("::")[2], found.last_statement.removesuffix(";")
    is_a_check = bool(shapes_of(path).assertion.match(step))
    return Symptom(
        called=_called_in(found, codebase, has_raised=bool(kind)),
        step=step if len(step) <= _STEP_CHARS and not re.search(r"[\n`]", step) and not is_a_check else "",
        ends_with_a_check=is_a_check,
        code=found.code,
        fence=shapes_of(path).fence,
        case=title if language_of(path).tests_have_titles else re.sub(r"^\w+/|.*", "", title, count=1),
        error=shown,
        raised=kind,
        got=got,
        wanted=wanted,
        ends_at_the_fault=bool(found.last_statement),
        is_steady=error == again,
    )


def _lines_naming(name: str, codebase: Codebase) -> Iterator[tuple[str, Reproduction]]:
    """For a test that a macro makes, the line that asks for it."""
    for path in codebase.test_files if re.fullmatch(r"\w+", name) else ():
        if found := re.search(rf"(?ms)^[ \t]*(\w+!\s*[({{]\s*{name}\b.{{0,600}}?[)}}];?)$", codebase.tree[path]):
            yield path, Reproduction(found[1], "", found[1])


def error_in(message: str, codebase: Codebase) -> str:
    """The message without any frame, since the frames in the project's own code would show where the bug is."""
    if marked := _MARKED.findall(message):
        message = "\n".join(marked)
    message = re.split(r"(?m)^goroutine \d+", _PYTHON_FRAMES.sub("", message))[0].replace(
        " [recovered, repanicked]", ""
    )
    message = "".join(_GO_PREFIX.split(message)[:2])  # a Go test goes on after a failure, but its reproduction does not
    lines = clean(_ADDRESS.sub("", message)).split("\n")
    kept = (line.rstrip() for line in lines if not (_NOISE.fullmatch(line) or _names_a_file(line, codebase)))
    return "\n".join(kept)


def _names_a_file(line: str, codebase: Codebase) -> bool:
    is_frame = any(language_of(where).shapes for where, _ in FRAME.findall(line))
    return is_frame or any("/" in path and path in line for path in codebase.sources)


def _without_differences(error: str, again: str) -> str:
    """Whatever changes from run to run, such as a random value, becomes an ellipsis."""
    if error == again:
        return error
    ours, theirs = (re.findall(r"[\w:.+-]+|\W", text[:4_000]) for text in (error, again))
    parts = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return "".join("".join(ours[start:end]) if tag == "equal" else "…" for tag, start, end, _, _ in parts)


def _clipped(text: str) -> str:
    lines = [line if len(line) <= _MOST_CHARS else f"{line[:_MOST_CHARS]} ..." for line in text.split("\n")]
    return "\n".join(lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "..."])


def _has_panicked(failure: Failure, definition: Definition | None) -> bool:
    """A failed `assert!` with a message of its own panics too, but in the test's own file."""
    found = _PANICKED.search(failure.message)
    where = FRAME.match(failure.message, found.end()) if found else None
    is_in_the_test = where and definition and where[1] == definition.path and definition.holds(int(where[2]) - 1)
    return bool(found) and not is_in_the_test


def _called_in(reproduction: Reproduction, codebase: Codebase, *, has_raised: bool) -> str:
    """The call in the statement that failed. If a check of a value failed, it may be the call that made the value."""
    last, lines = reproduction.last_statement, reproduction.own_code.split("\n")[::-1]
    if last:
        names = "|".join(re.findall(r"\w+", last))
        lines = [
            last,
            *(line for line in lines if not has_raised and re.match(rf"[\w\s,]*\b({names})\b[\w\s,]*:?= ", line)),
        ]
    called = (name for line in lines for whole, name in _CALLED.findall(line) if not _CHECKS.match(whole))
    found = [name for name in dict.fromkeys(called) if name in codebase.names]
    return found[0] if found and (last or len(found) == 1) else ""


def _got_and_wanted(error: str, check: str) -> tuple[str, str]:
    values = next(
        ((found["got"], found["wanted"]) for pattern in _GOT_AND_WANTED if (found := pattern.match(error))), ()
    )
    sides = next((found for pattern in _SIDES if (found := pattern.match(error))), None)
    if sides and (wanted_at := _expected_side(check)) is not None and sides[0].count(" == ") < 2:
        values = sides[2 - wanted_at], sides[1 + wanted_at]
    is_whole = all(len(value) <= _VALUE_CHARS and not re.search(r"\.\.\.|…|`|chars\]", value) for value in values)
    return (values[0], values[1]) if values and is_whole and values[0] != values[1] else ("", "")


def _expected_side(check: str) -> int | None:
    """0 or 1, for the side of an equality that is a plain value or is called expected. None if both are, or neither."""
    found = _WHO_COMPARES.fullmatch(check)
    sides = _split(found[1], r" == | is (?!not)") if found and found[1] else _split(found[2], ",") if found else []
    without_strings = (re.sub(r"""[rbuf]*("(\\.|[^"\\])*"|'(\\.|[^'\\])*')""", "", side) for side in sides[:2])
    names = [re.sub(r"\b(None|True|False|true|false|null|Some|Ok|vec|\d\w*)\b", "", side) for side in without_strings]
    are_expected = [not re.search(r"\w", side) or bool(re.search(r"(?i)expect|want", side)) for side in names]
    return are_expected.index(True) if sorted(are_expected) == [False, True] else None


def _split(code: str, separator: str) -> list[str]:
    """At the separators that lie outside all brackets and strings."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(rf""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|({separator})|.""", code):
        depth += BRACKETS.get(token[0], 0)
        if token[3] and not depth:
            parts.append(code[start : token.start()])
            start = token.end()
    return [*parts, code[start:]]
