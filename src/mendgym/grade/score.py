"""Score a reply against the gold patch. No code is run."""

from mendgym.filekinds import Kind, kind_of
from mendgym.grade.shaping import Shaping
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError, Refusal
from mendgym.patch.parse import parse_reply
from mendgym.similarity.compare import compare
from mendgym.similarity.gold import Comparison, Gold, prepare_gold
from mendgym.similarity.reading import PathFilter, Reading
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

_REMEMBERED_CHANGES, _REMEMBERED_CHARS = 32, 20_000
_DEFAULT_SHAPING = Shaping()
_DIFFS_ONLY = " Compared from the diffs alone: it was not applied, and only its brackets were checked."


def score(task: Task, reply: str, *, shaping: Shaping = _DEFAULT_SHAPING, strict: bool = False) -> Verdict:
    """Judge a model's whole reply. With `strict`, a patch that needs any repair is refused.

    Whatever the reply holds, the result is a `Verdict`. Raises `DataError` if the task's own gold patch is unusable.
    """
    try:
        return score_changes(task, read_reply(task, reply, strict=strict), shaping)
    except PatchError as error:
        return refused(error, shaping)


def read_reply(task: Task, reply: str, *, strict: bool) -> Reading:
    """The changes that a reply makes. Raises `PatchError`."""
    gold = prepare_gold(task)
    patch = parse_reply(reply, strict=strict)
    return Reading.of(patch, task.tree, gold.unseen, strict=strict, gold=gold.reading.fragments)


def score_changes(task: Task, reading: Reading, shaping: Shaping) -> Verdict:
    gold = prepare_gold(task)
    from_diffs = bool(reading.fragments or reading.moves or (gold.reading.fragments and not gold.reading.files))
    rendered = [(file.path, file.render()) for file in reading.files]
    # Replies in a group often make the same change, and differ at most in their tests.
    key = "".join(diff for path, diff in rendered if gold.styled(path))
    if from_diffs or not (found := gold.compared.get(key)):
        found = _compare(reading, gold)
        if not from_diffs and len(gold.compared) < _REMEMBERED_CHANGES and len(key) < _REMEMBERED_CHARS:
            gold.compared[key] = found
    similarity, parts, syntax_error = found
    outcome, detail = Outcome.SCORED, _explain(similarity, parts, reading, gold)
    if from_diffs:
        detail += _DIFFS_ONLY
    if syntax_error:
        outcome, detail = Outcome.SYNTAX_ERROR, f"The patch breaks the syntax of {syntax_error}."
    return Verdict(
        outcome=outcome,
        similarity=similarity,
        reward=shaping.reward(similarity, len(reading.repairs)),
        detail=detail,
        parts=dict(parts),
        repairs=reading.repairs,
        patch="" if from_diffs else "".join(diff for _, diff in rendered),
        from_diffs=from_diffs,
    )


def _compare(reading: Reading, gold: Gold) -> Comparison:
    is_applied = not any(side.fragments or side.moves for side in (reading, gold.reading))
    if is_applied and _compared_files(reading, gold) == _compared_files(gold.reading, gold):
        return *compare(gold.target.sites, gold.target.text, gold.target), None
    sites, syntax_error = reading.code(gold.counts if gold.is_code else _code_in(gold), gold.names)
    if syntax_error and gold.compiles:
        return 0.0, {}, syntax_error
    compared = sites if gold.is_code else reading.text(gold.counts)
    return *compare(compared, reading.written(gold.styled), gold.target), None


def _compared_files(reading: Reading, gold: Gold) -> list[FileChange]:
    return [file for file in reading.files if gold.styled(file.path)]


def refused(error: PatchError, shaping: Shaping) -> Verdict:
    """An empty diff costs nothing, since it may be honest. Any other unusable reply costs the format penalty."""
    penalty = 0.0 if error.kind is Refusal.ABSTAINED else shaping.format_penalty
    return Verdict(outcome=Outcome(error.kind.value), similarity=0.0, reward=0.0 - penalty, detail=error.message)


def _code_in(gold: Gold) -> PathFilter:
    return lambda path: gold.counts(path) and kind_of(path) is not Kind.DOC


def _explain(similarity: float, parts: dict[str, float], reading: Reading, gold: Gold) -> str:
    if not parts:
        return "The patch changes no source code that can run: only comments, spacing, dead code, tests or docs."
    if similarity == 1:
        return "The same change as the gold patch."
    if not parts["location"] and not reading.paths & gold.reading.paths:
        return "The patch changes none of the files that the gold patch changes."
    terms = ", ".join(f"{name} {parts[name]:.2f}" for name in ("content", "location", "focus", "style"))
    return f"Against the gold patch: {terms}."
