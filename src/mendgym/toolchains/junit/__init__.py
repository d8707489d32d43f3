"""Any command that writes JUnit XML. It may run Python, so it gets Python's environment and guard."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.toolchains.model import Suite
from mendgym.toolchains.python import Python


class JUnit(Python):
    picks_tests = reproduces = False

    @staticmethod
    def environment(suite: Suite, changes: Sequence[File], executor: Executor) -> Environment:
        return replace(Python.environment(suite, changes, executor), reserves_memory=True)

    @staticmethod
    def runner_edits(change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        if re.search(r'"(pre|post)?(test|jest|mocha)', "".join(change.added_lines)):
            yield from (f"{p}: the test script is changed" for p in change.paths if f"/{p}".endswith("/package.json"))
        yield from Python.runner_edits(change, gold)


TOOLCHAIN = JUnit()
