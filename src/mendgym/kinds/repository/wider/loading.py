"""Find the test files that take long to set up. A survey runs many files at once, and so cannot tell.

One of Django's files makes over a hundred tables first, which takes longer than all the listed tests of most tasks.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from mendgym.kinds.plan import as_changes, plan_for
from mendgym.kinds.repository.wider.check import attempt
from mendgym.kinds.repository.wider.choice import allowed_s, choose_tests, suite_of
from mendgym.kinds.repository.wider.index import Index, file_of
from mendgym.kinds.repository.wider.survey import folder_for
from mendgym.sandbox.executor import Executor
from mendgym.store.cache import staging
from mendgym.task import Task

_ROUNDS = 3  # each lets other files take the place of those that were found slow
_NOTICEABLE_S = 0.25
_PATIENCE = 4  # times the budget, after which a run has shown that it is too slow


def with_slow_files(index: Index, task: Task, executor: Executor) -> Index:
    """Run the gold's own wider tests, as most passing patches get them. If they take too long, time each file.

    The project's other tasks of that year share those times.
    """
    plan = plan_for(task)
    changes = as_changes(task.tree, plan.gold)

    def seconds(tests: Sequence[str]) -> float:
        suite = replace(suite_of(tests, index, plan.suite), timeout_s=_PATIENCE * allowed_s(index, 1), may_hang=True)
        return attempt(executor, suite, plan.gold).calm_s

    stored = folder_for(plan.suite.project) / "loading"
    timed: dict[str, float] = json.loads(stored.read_bytes()) if stored.exists() else {}
    for _ in range(_ROUNDS):
        chosen = choose_tests(_with_times(index, timed), changes, {*plan.suite.listed}, 1)
        files = {file: [*tests] for file, tests in groupby(sorted(chosen, key=file_of), file_of) if file not in timed}
        if not files or seconds(chosen) <= allowed_s(index, 1):
            break
        timed |= {file: seconds(tests) - sum(index.seconds[test] for test in tests) for file, tests in files.items()}
        with staging() as scratch:
            (scratch / "loading").write_text(json.dumps(timed))
            (scratch / "loading").replace(stored)
    return _with_times(index, timed)


def _with_times(index: Index, timed: Mapping[str, float]) -> Index:
    start_s = max(0.0, min([index.listed_s, *timed.values()]))  # which the runner takes once for all files
    slow = {file: took_s - start_s for file, took_s in timed.items() if took_s - start_s > _NOTICEABLE_S}
    files = {*map(file_of, index.seconds)}
    return replace(index, slow_files={file: took_s for file, took_s in slow.items() if file in files})
