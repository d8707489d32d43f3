"""Any command that writes JUnit XML. It may run Python, so it gets Python's environment and guard."""

import re
from collections.abc import Iterator, Mapping

from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.toolchains.model import Toolchain
from mendgym.toolchains.python import Python


class JUnit(Python):
    picks_tests = False

    @staticmethod
    def runner_edits(change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        if re.search(r'"(pre|post)?(test|jest|mocha)', "".join(change.added_lines)):
            yield from (f"{p}: the test script is changed" for p in change.paths if f"/{p}".endswith("/package.json"))
        yield from Python.runner_edits(change, gold)


TOOLCHAIN: Toolchain = JUnit()
