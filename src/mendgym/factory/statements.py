"""Write a bug's statement as a user would report it. It is made from failed tests alone, and never from the bug."""

import random
import re
from collections.abc import Iterator, Sequence

from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Failure, definition_of
from mendgym.factory.symptoms import Symptom, symptom_of
from mendgym.mining.changes import leaks_fix

_MOST_CONSIDERED, _SHORT_CHARS = 6, 600


def symptoms_among(failures: Sequence[Failure], gold: str, codebase: Codebase) -> list[Symptom]:
    """A few that differ in their tests and their errors, the clearest first. None of them quotes a line of the fix."""
    rng = random.Random(f"{codebase.seed} {gold}")
    found: dict[object, Symptom] = {}
    for failure in rng.sample(failures, len(failures)):
        definition = definition_of(failure, codebase)
        test = (definition.path, definition.node.start_byte) if definition else failure.id
        if test in found or len(found) == _MOST_CONSIDERED:
            continue
        if (symptom := symptom_of(failure, definition, codebase)) and not leaks_fix(_report(symptom), gold):
            found[test] = symptom
    by_error = {symptom.error: symptom for symptom in sorted(found.values(), key=_vagueness)[::-1]}
    return sorted(by_error.values(), key=_vagueness)


def statement_of(symptoms: Sequence[Symptom], *, has_more: bool, shows_tests: bool) -> str:
    """`has_more` says that further tests fail."""
    first, *others = symptoms
    parts = [_title(first) + (", and more" if others else ""), _report(first)]
    parts += [f"Also, {_title(symptom, is_opening=False)}.\n\n{_report(symptom)}" for symptom in others]
    if has_more and shows_tests:
        parts.append("This used to work. The project's tests show further cases.")
    else:
        parts.append("This used to work. Similar cases go wrong too." if has_more else "This used to work.")
    return "\n\n".join(parts) + "\n"


def _vagueness(symptom: Symptom) -> tuple[bool, bool, bool, bool, int]:
    size = len(symptom.code) + len(symptom.error)
    has_opaque_input = bool(re.search(r"(?m)^\w+ = .*<\w.*>", symptom.code))
    return (
        not symptom.is_steady,
        has_opaque_input,
        not symptom.ends_at_the_fault,
        not symptom.called,
        size // _SHORT_CHARS,
    )


def _title(symptom: Symptom, *, is_opening: bool = True) -> str:
    subject = "This code" if is_opening else "this code"
    if named := symptom.called or (symptom.raised and symptom.step):
        subject = f"`{named}`"
    if symptom.raised:
        return f"{subject} panics" if symptom.raised == "panic" else f"{subject} fails with `{symptom.raised}`"
    if re.search(r"DID NOT RAISE|not raised|Missing expected exception|did not (throw|panic)", symptom.error):
        return f"{subject} reports no error where it should"
    return f"{subject} gives a wrong result"


def _report(symptom: Symptom) -> str:
    return "\n\n".join(_paragraphs(symptom))


def _paragraphs(symptom: Symptom) -> Iterator[str]:
    yield f'To reproduce, in the case "{symptom.case}":' if symptom.case else "To reproduce:"
    yield _fenced(symptom.code, symptom.fence)
    check = "the last check" if symptom.ends_at_the_fault else "the checks"
    if symptom.raised and symptom.ends_with_a_check:
        yield "I expected the last check to pass, but the code stops with:"
    elif symptom.raised:
        yield "I expected this to run to its end, but it stops with:"
    elif symptom.got:
        yield f"I expected `{symptom.wanted}`, but got `{symptom.got}`:"
    else:
        yield f"I expected {check} to pass, but got:"
    yield _fenced(symptom.error)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
