"""The rules of a script task."""

from collections.abc import Callable, Iterator

from mendgym.kinds.judge import CheckResult, JudgeSettings
from mendgym.kinds.model import PromptSettings, TaskKind
from mendgym.kinds.script.compact import gold_change, only_blocks, shortest_reply, shown_blocks
from mendgym.kinds.script.judge import ScriptJudge
from mendgym.kinds.script.problem import DriftProblem
from mendgym.kinds.script.prompt import Failure, repair_prompt
from mendgym.kinds.script.staging import SCRIPT
from mendgym.policy.model import Prompt
from mendgym.sandbox.executor import Executor
from mendgym.shaping import Shaping
from mendgym.similarity.gold import prepare_gold
from mendgym.similarity.reading import Reading
from mendgym.task import Task
from mendgym.toolchains.model import Project
from mendgym.verdict import Outcome, Verdict

_DIVERGED_REWARD = -0.05  # training that is silently wrong is worse than no repair
_CRASH_COST = 0.04  # at most, below that: a script must gain nothing by hiding its fault behind a crash
_MOST_FOR_PROGRESS = 0.5  # times the share of a script's faults that are mended
_EXCESS_COST = 0.1  # at most, for changing more lines than the gold
_CRASHES = (Outcome.UNRESOLVED, Outcome.TIMED_OUT, Outcome.SYNTAX_ERROR)


class ScriptKind(TaskKind):
    why_not_exportable = "a drift task needs mendgym's own check"

    def problem(self, task: Task) -> DriftProblem:
        failure = Failure.of(task)
        return DriftProblem(
            id=task.id,
            statement=task.statement,
            project=Project.of(task),
            pinned=tuple(task.files),
            script=SCRIPT,
            evidence=failure.evidence,
            needs_several_turns=failure.needs_several_turns,
            release_notes=failure.release_notes,
        )

    def prompt(self, task: Task, settings: PromptSettings) -> str:
        return repair_prompt(task, hint=settings.hint, compact=settings.compact, evidence=settings.evidence)

    def open_judge(self, executor: Executor, settings: JudgeSettings) -> ScriptJudge:
        return ScriptJudge(executor)

    def reward(self, task: Task, changes: Reading, verdict: Verdict, result: CheckResult, shaping: Shaping) -> float:
        if verdict.outcome is Outcome.DIVERGED:
            return _DIVERGED_REWARD
        if verdict.outcome is Outcome.UNRESOLVED and result.fixed:
            return round(_MOST_FOR_PROGRESS * result.fixed, 6)
        if verdict.outcome in _CRASHES:
            return round(_DIVERGED_REWARD - _CRASH_COST * (1 - verdict.similarity), 6)
        reward = super().reward(task, changes, verdict, result, shaping)
        if verdict.outcome is Outcome.RESOLVED:
            return round(reward - _EXCESS_COST * _excess_share(task, changes), 6)
        return reward

    def needs_several_turns(self, task: Task) -> bool:
        return Failure.of(task).needs_several_turns

    def gold_reply(self, task: Task, settings: PromptSettings) -> str:
        """In the compact view it has no context lines, since the model is shown none."""
        if task.has_no_fix or not settings.compact:
            return super().gold_reply(task, settings)
        return shortest_reply(gold_change(task)) or task.gold

    def demonstration(
        self, task: Task, settings: PromptSettings, prompt: Prompt, next_prompt: Callable[[str], Prompt | None]
    ) -> Iterator[tuple[Prompt, str]]:
        """The compact view shows one fault at a time, so each reply mends only the faults that have been shown."""
        if not (settings.compact and task.gold and Failure.of(task).changes > 1):
            yield from super().demonstration(task, settings, prompt, next_prompt)
            return
        gold, mended = gold_change(task), 0
        while len(blocks := shown_blocks(gold, prompt)) > mended:
            reply, mended = shortest_reply(only_blocks(gold, blocks)), len(blocks)
            if not reply:
                return
            yield prompt, reply
            if mended == len(gold.blocks) or not (following := next_prompt(reply)):
                return
            prompt = following


def _excess_share(task: Task, changes: Reading) -> float:
    """The share of the changed lines that go beyond the gold patch's number."""
    gold = prepare_gold(task).reading
    changed_lines = changes.without_litter(gold.paths).size
    return max(0.0, 1 - gold.size / max(1, changed_lines))
