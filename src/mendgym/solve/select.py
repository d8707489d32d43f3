"""Choose among candidate patches: by test evidence, then by how much the others agree."""

from collections.abc import Sequence

from mendgym.filekinds import is_source
from mendgym.patch.change import FileChange
from mendgym.prompts.attempts import Attempt, Expectation
from mendgym.similarity.compare import Target, compare
from mendgym.similarity.reading import Reading


def best_attempt(attempts: Sequence[Attempt]) -> Attempt | None:
    candidates = [attempt for attempt in attempts if attempt.is_candidate]
    if not candidates:
        return None
    top = max(map(_evidence, candidates))
    leaders = [attempt for attempt in candidates if _evidence(attempt) == top]
    originals = (attempt.repeats or attempt for attempt in attempts)
    voters = [attempt for attempt in originals if any(attempt is leader for leader in leaders)]
    scores = agreement([voter.changes for voter in voters])
    return voters[scores.index(max(scores))]


def _evidence(attempt: Attempt) -> tuple[int, ...]:
    """Existing tests outweigh generated ones, which may be wrong. Of scripts that fail, the furthest is best."""
    broken = sum(finding.expected is Expectation.PASS_TO_PASS for finding in attempt.failures)
    generated = sum(finding.generated for finding in attempt.failures)
    unfixed = len(attempt.failures) - broken - generated
    return -broken, -unfixed, -generated, *(step for finding in attempt.failures[:1] for step in finding.reached)


def agreement(patches: Sequence[Sequence[FileChange]]) -> list[float]:
    """For each patch, the sum of its similarity to each of the others, as if that one were the gold."""
    readings = [Reading(patch).without_litter(()) for patch in patches]
    changes = [(reading.code(is_source, check_syntax=False).sites, reading.written(is_source)) for reading in readings]
    targets = [Target.of(*change) if change[0] else None for change in changes]
    return [
        sum(compare(*change, target)[0] for other, target in enumerate(targets) if target and other != own)
        for own, change in enumerate(changes)
    ]
