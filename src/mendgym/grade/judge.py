"""One way to get a verdict, shared by the command line, the trainer and every integration."""

from dataclasses import dataclass, field

from mendgym.errors import DataError, MendgymError
from mendgym.grade.baselines import score_baseline
from mendgym.grade.gold import prepare_gold
from mendgym.grade.grader import Grader
from mendgym.grade.score import refused, score
from mendgym.grade.shaping import Shaping
from mendgym.patch.model import PatchError, Refusal
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict, unscored


@dataclass(frozen=True)
class Judge:
    """By similarity, or with a `grader` by the tests too. Picklable and thread-safe."""

    shaping: Shaping = field(default_factory=Shaping)
    strict: bool = False
    baseline: str | None = None
    grader: Grader | None = None

    @classmethod
    def of(cls, grader: Grader) -> "Judge":
        return cls(grader.shaping, grader.strict, grader=grader)

    def __call__(self, task: Task, reply: str, *, cut_off: bool = False) -> Verdict:
        """Never raises: a fault of the task or of ours gives a verdict whose reward is None."""
        try:
            return self._verdict(task, reply, cut_off)
        except DataError as error:
            return unscored(Outcome.BAD_INPUT, error)
        except MendgymError as error:
            return unscored(Outcome.ERROR, error)
        except Exception as error:  # a bug of ours must not cost the rest of the batch
            return unscored(Outcome.ERROR, f"a bug in mendgym: {error!r}")

    def _verdict(self, task: Task, reply: str, cut_off: bool) -> Verdict:
        if self.baseline:
            return score_baseline(self.baseline, task, reply)
        if cut_off:
            prepare_gold(task)  # a fault of the task comes first
            return refused(PatchError(Refusal.TRUNCATED, "The reply hit the token limit."), self.shaping)
        if self.grader:
            return self.grader.grade(task, reply)
        return score(task, reply, shaping=self.shaping, strict=self.strict)
