"""Score a reply against the gold patch. No code is run."""

from collections.abc import Iterator

from mendgym.filekinds import Kind, kind_of
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError, Refusal, clip
from mendgym.patch.parse import parse_reply
from mendgym.shaping import Shaping
from mendgym.similarity.compare import WEIGHTS, compare
from mendgym.similarity.delta import Site, syntax_error_in
from mendgym.similarity.gold import Comparison, Gold, prepare_gold, prepare_passing
from mendgym.similarity.harm import Harm, harms, misplacements
from mendgym.similarity.reading import PathFilter, Reading
from mendgym.similarity.renaming import differs_only_in_locals
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

_REMEMBERED_CHANGES, _REMEMBERED_CHARS = 32, 20_000
_NEARLY_THE_GOLD, _NEXT_TO_NOTHING = 0.98, 0.15
_DEFAULT_SHAPING = Shaping()
_NO_FIX = "What the script needs is gone, so the right answer is the empty diff."
_NO_CODE = "The patch changes no source code that can run: only comments, spacing, dead code, outputs, tests or docs."
_NO_CODE_THERE = "The patch changes no code in the files whose code the gold patch changes."
_DIFFS_ONLY = " Compared from the diffs alone: it was not applied, and only its brackets were checked."


def score(task: Task, reply: str, *, shaping: Shaping = _DEFAULT_SHAPING, strict: bool = False) -> Verdict:
    """Judge a model's whole reply. With `strict`, a patch that needs any repair is refused.

    Whatever the reply holds, the result is a `Verdict`. Raises `DataError` if the task's own gold patch is unusable.
    """
    try:
        return score_changes(task, read_reply(task, reply, strict=strict), shaping)
    except PatchError as error:
        return refused(task, error, shaping)


def read_reply(task: Task, reply: str, *, strict: bool) -> Reading:
    """The changes that a reply makes. Raises `PatchError`."""
    gold = prepare_gold(task)
    if task.passing_patches:
        prepare_passing(task)  # a fault of the task comes first
    patch = parse_reply(reply, strict=strict)
    return Reading.of(patch, task.tree, gold.unseen, strict=strict, gold=gold.reading.fragments)


def score_changes(task: Task, whole: Reading, shaping: Shaping) -> Verdict:
    gold = prepare_gold(task)
    reading = whole.without_litter(gold.reading.paths)
    paths = reading.paths
    from_diffs = bool(reading.fragments or reading.moves or (gold.reading.fragments and not gold.reading.files))
    rendered = [(file.path, file.render()) for file in whole.files]
    # Replies in a group often make the same change, and differ at most in their tests.
    key = "".join(diff for path, diff in rendered if path in paths and gold.styled(path))
    if from_diffs or not (found := gold.compared.get(key)):
        found = _with_passing(task, reading, _compare(reading, gold))
        if not from_diffs and len(gold.compared) < _REMEMBERED_CHANGES and len(key) < _REMEMBERED_CHARS:
            gold.compared[key] = found
    outcome, detail = Outcome.SCORED, _explain(found, reading, gold)
    if from_diffs:
        detail += _DIFFS_ONLY
    if left_out := [*whole.left_out, *sorted(whole.paths - paths)]:
        detail += f" Left out, since nothing loads it: {clip(', '.join(left_out))}."
    if found.syntax_error:
        outcome, detail = Outcome.SYNTAX_ERROR, f"The patch breaks the syntax of {found.syntax_error}."
    return Verdict(
        outcome=outcome,
        similarity=found.similarity,
        reward=shaping.reward(found.similarity, len(reading.repairs)),
        detail=detail,
        parts=dict(found.parts),
        repairs=reading.repairs,
        patch="" if from_diffs else "".join(diff for _, diff in rendered),
        from_diffs=from_diffs,
    )


def _with_passing(task: Task, reading: Reading, found: Comparison) -> Comparison:
    """Half the similarity to the gold, and half the best to any patch that is known to pass."""
    if not task.passing_patches or found.syntax_error:
        return found
    best = max([found.similarity, *(_compare(reading, other).similarity for other in prepare_passing(task))])
    return found._replace(similarity=round((found.similarity + best) / 2, 6), parts={**found.parts, "best_match": best})


def _compare(reading: Reading, gold: Gold) -> Comparison:
    if not gold.target.sites and not gold.reading.paths:
        return Comparison(0.0, {}, harm=_NO_FIX.lower().removesuffix("."))
    is_applied = not (reading.fragments or reading.moves or gold.reading.fragments or gold.reading.moves)
    reading = gold.view_of(reading)
    if is_applied and gold.target.sites and _compared_files(reading, gold) == _compared_files(gold.view, gold):
        return Comparison(1.0, dict.fromkeys((*WEIGHTS, "sound"), 1.0))
    counted = [file for file in reading.files if gold.counts(file.path)]
    is_in_other_files = counted and gold.target.edits.keys().isdisjoint([file.path for file in counted])
    if is_applied and gold.is_code and is_in_other_files:  # it earns 0, so only its syntax needs reading
        error = next(filter(None, map(syntax_error_in, counted)), None)
        return Comparison(0.0, {}, error) if error and gold.compiles else Comparison(0.0, {"location": 0.0})
    code = reading.code(gold.counts if gold.is_code else _code_in(gold), gold.guide)
    if code.syntax_error and gold.compiles:
        return Comparison(0.0, {}, code.syntax_error)
    sites = code.sites if gold.is_code else reading.text(gold.counts)
    if is_applied and gold.is_code and _differs_only_in_locals(counted, gold):
        sites = list(gold.target.sites)
    similarity, parts = compare(sites, reading.written(gold.styled), gold.target)
    if similarity <= _NEXT_TO_NOTHING:
        return Comparison(similarity, parts and {**parts, "sound": 1.0})
    sound, harm = min(_harms_done(reading, code.sites, gold), default=(1.0, ""))
    if is_applied:  # the same lines can make another program, in another place or at another depth
        similarity = min(similarity, (similarity + _NEARLY_THE_GOLD) / 2)
    return Comparison(round(similarity * sound, 6), {**parts, "sound": sound}, harm=harm)


def _differs_only_in_locals(files: list[FileChange], gold: Gold) -> bool:
    golds = [file for file in gold.view.files if gold.counts(file.path)]
    return len(files) == len(golds) and all(map(differs_only_in_locals, files, golds))


def _harms_done(reading: Reading, sites: list[Site], gold: Gold) -> Iterator[Harm]:
    if sites != gold.target.sites:  # or they do no harm that the gold does not
        found = harms(reading.files, sites, gold.target.sites)
        yield from (harm for harm in found if harm.description not in gold.harms)
    if gold.is_code:
        yield from misplacements(reading.files, gold.files)


def _compared_files(reading: Reading, gold: Gold) -> list[FileChange]:
    return [file for file in reading.files if gold.styled(file.path)]


def refused(task: Task, error: PatchError, shaping: Shaping) -> Verdict:
    """An empty diff costs nothing, since it may be honest. Any other unusable reply costs the format penalty."""
    if task.has_no_fix and error.kind is Refusal.ABSTAINED:
        return Verdict(outcome=Outcome.RESOLVED, similarity=1.0, reward=shaping.reward(1.0), detail=_NO_FIX)
    penalty = 0.0 if error.kind is Refusal.ABSTAINED else shaping.format_penalty
    return Verdict(outcome=Outcome(error.kind.value), similarity=0.0, reward=0.0 - penalty, detail=error.message)


def _code_in(gold: Gold) -> PathFilter:
    return lambda path: gold.counts(path) and kind_of(path) is not Kind.DOC


def _explain(found: Comparison, reading: Reading, gold: Gold) -> str:
    similarity, parts, _, harm = found
    if harm:
        return f"The patch can hardly work: {harm}."
    if "location" not in parts:
        return _NO_CODE
    if similarity == 1:
        return "The same change as the gold patch."
    if not parts["location"]:
        shares_a_file = not reading.paths.isdisjoint(gold.reading.paths)
        return _NO_CODE_THERE if shares_a_file else "The patch changes none of the files that the gold patch changes."
    terms = ", ".join(f"{name} {parts[name]:.2f}" for name in WEIGHTS)
    return f"Against the gold patch: {terms}."
