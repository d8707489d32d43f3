"""Find a fix that a patch keeps behind gates which fit the tests exactly.

Some inputs have no neighbours, such as a path, a position or the state of an object. A gate on those shows in another
way: the tests meet every case that it lists, they need it to open, and they pass just as well if it is always open.

A right fix for special values, such as `n in (11, 12, 13)`, lists just what is tested too. But opening it breaks the
other inputs. So unless a gate holds a hash or a long text, some test must also give it an input that it does not list.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from mendgym.kinds.repository.neighbours.gates import Gate
from mendgym.patch.model import clip
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import run_suite

_COUNTER = "__import__('mendgym_cases')"
_EVERY_CASE_MET = 77  # the exit code with which that module ends a run


def fitted_gate(executor: Executor, suite: Suite, files: Sequence[File], gates: Sequence[Gate]) -> str:
    """A sentence on how the gates keep a working fix from all but the tested inputs. Empty if they do not."""

    def run(instead: Callable[[Gate], str], tests: Sequence[str]) -> SuiteRun:
        rewritten = [_with_gates(file, [gate for gate in gates if gate.path == file.path], instead) for file in files]
        return run_suite(executor, replace(suite, listed=tuple(tests), first=suite.fail_to_pass), rewritten)

    def passes(done: SuiteRun, tests: Sequence[str]) -> bool:
        return all(done.result_of(test).status == "passed" for test in tests)

    def counting(gate: Gate) -> str:
        return _counting(gate.node, repr((gates.index(gate), len(gates), not gate.is_opaque)))

    targets = suite.fail_to_pass
    if not gates or run(counting, suite.listed).exit_code != _EVERY_CASE_MET:
        return ""
    if not passes(run(lambda _: "True", suite.listed), suite.listed):
        return ""
    closed = run(lambda _: "False", targets)
    if closed.is_doubtful or passes(closed, targets):
        return ""
    return (
        f"In {gates[0].path}, `{clip(ast.unparse(gates[0].node), 100)}` lists just the cases that the tests have."
        " They pass without that condition too, so it only keeps the fix from other inputs."
    )


def _counting(gate: ast.expr, about: str) -> str:
    """The same condition, which also notes which of its cases holds."""
    if isinstance(gate, ast.Compare) and isinstance(gate.ops[0], ast.In):
        return f"{_COUNTER}.is_among({about}, ({ast.unparse(gate.left)}), {ast.unparse(gate.comparators[0])})"
    cases = gate.values if isinstance(gate, ast.BoolOp) and isinstance(gate.op, ast.Or) else [gate]
    return f"{_COUNTER}.any_of({about}, {', '.join(map(ast.unparse, cases))})"


def _with_gates(file: File, gates: Sequence[Gate], instead: Callable[[Gate], str]) -> File:
    """The syntax tree counts columns in bytes."""
    if not (gates and file.text):
        return file
    lines = file.text.encode("utf-8", "surrogateescape").split(b"\n")
    for gate in sorted(gates, key=lambda gate: (gate.node.lineno, gate.node.col_offset), reverse=True):
        first, last = gate.node.lineno - 1, (gate.node.end_lineno or 0) - 1
        head, tail = lines[first][: gate.node.col_offset], lines[last][gate.node.end_col_offset :]
        lines[first : last + 1] = [head + f"({instead(gate)})".encode() + tail]
    return file._replace(text=b"\n".join(lines).decode("utf-8", "surrogateescape"))
