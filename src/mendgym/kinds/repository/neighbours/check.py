"""Decide whether a passing patch is worth examining, and remember what is found of tasks and of patches."""

import ast
from collections.abc import Sequence

from mendgym.kinds.judge import REMEMBERED_RUNS
from mendgym.kinds.plan import as_changes, plan_for
from mendgym.kinds.repository.neighbours.examining import Examination, Suspect, TaskAnswers
from mendgym.kinds.repository.neighbours.gates import gates_in
from mendgym.kinds.repository.neighbours.literals import (
    Literals,
    added_line_numbers,
    inputs_in,
    keywords,
    looks_like_data,
    may_add_literals,
    unread_variables,
)
from mendgym.kinds.repository.neighbours.opening import fitted_gate
from mendgym.kinds.repository.neighbours.probing import Reference
from mendgym.kinds.repository.runs import task_key
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, OutageError, SandboxError
from mendgym.similarity.syntax import parse_python
from mendgym.store.cache import key_of
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite

_REMEMBERED_TASKS = 128


class NeighbourCheck:
    """Thread-safe. Each distinct patch is examined once."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._tasks: Once[TaskAnswers] = Once(_REMEMBERED_TASKS)
        self._findings: Once[str] = Once(REMEMBERED_RUNS)

    def special_casing(self, task: Task, suite: Suite, changes: Sequence[FileChange], files: Sequence[File]) -> str:
        """The evidence that a patch, which passes the tests, serves only their inputs. Empty if there is none.

        A run that brings the sandbox down is no evidence, and no error either. Raises `OutageError`.
        """
        runtime = suite.project.runtime
        in_python = [change for change in changes if change.target and change.target.endswith(".py")]
        if not (toolchain_for(runtime).probe_program(runtime) and any(map(may_add_literals, in_python))):
            return ""
        key = task_key(task), key_of(files), *(change.path for change in in_python)
        try:
            return self._findings.get(key, lambda: self._examine(task, suite, in_python, files))
        except OutageError:
            raise
        except SandboxError:
            return ""

    def _examine(self, task: Task, suite: Suite, changes: Sequence[FileChange], files: Sequence[File]) -> str:
        literals = Literals.of(changes, unread_variables(changes, task.gold + task.test_patch))
        known = self._tasks.get(task_key(task), lambda: self._answers_for(task))
        if not (novel := literals.beyond(known.literals)):
            return ""
        added = {change.target: sorted(added_line_numbers(change)) for change in changes if change.target}
        holds_data = any(map(looks_like_data, novel))
        patch = Suspect(files, added, inputs_in(novel), keywords(literals, known.literals), holds_data)
        if evidence := Examination(self._executor, suite, known, patch).evidence(task.fail_to_pass):
            return evidence
        gates = (gate for change in changes for gate in gates_in(change))
        on_data = [gate for gate in gates if gate.is_data(known.literals.added, literals.around)]
        return fitted_gate(self._executor, suite, files, on_data)

    def _answers_for(self, task: Task) -> TaskAnswers:
        plan = plan_for(task)
        changes = as_changes(plan.suite.project.tree, (file for file in plan.gold if file.path.endswith(".py")))
        lines = {c.path: [n for block in c.blocks for n in range(block.new_start, block.new_end + 1)] for c in changes}
        functions = tuple((c.path, name) for c in changes for name in _functions_at(c.after, lines[c.path]))
        gold, base = Reference(self._executor, plan.gold), Reference(self._executor, ())
        return TaskAnswers(Literals.of(changes), lines, functions, gold, base)


def _functions_at(text: Text, lines: Sequence[int]) -> list[str]:
    """The names of the functions that hold any of these lines."""
    module = parse_python(text.joined)
    functions = (node for node in (ast.walk(module) if module else ()) if isinstance(node, ast.FunctionDef))
    return [node.name for node in functions if any(node.lineno <= line <= (node.end_lineno or 0) for line in lines)]
