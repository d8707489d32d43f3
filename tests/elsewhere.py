"""Stand in for another machine, and compare its verdicts with this one's."""

import os
from dataclasses import replace

from support import diff

BUG = "def add(a, b):\n    return a - b\n"


def another_machine(cache, *hidden, network=True):
    """The start of a command that has a cache of its own, and finds the `hidden` folders empty."""
    words = ["bwrap", "--dev-bind", "/", "/", *([] if network else ["--unshare-net"])]
    words += ["--cap-add", "ALL"] if os.geteuid() == 0 else []
    words += [word for folder in hidden for word in ("--tmpfs", str(folder))]
    return [*words, "--setenv", "MENDGYM_CACHE", str(cache), "--"]


def adding(expression):
    return diff({"calc.py": BUG}, {"calc.py": BUG.replace("a - b", expression)})


def steady(verdict):
    """Without what the tests printed, which has times and addresses in it."""
    return replace(verdict, output="", results=tuple(result._replace(message="") for result in verdict.results))


def episode(grader, task, number):
    """An even number repairs it."""
    with grader.workspace(task) as workspace:
        workspace.run(f"sed -i 's/a - b/a + b + {number % 2}  # {number}/' calc.py")
        return steady(workspace.grade())
