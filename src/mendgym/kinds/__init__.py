"""Judge changes by running something: a task's hidden tests, or the training that its script does."""

from mendgym.kinds.model import Check
from mendgym.kinds.repository.check import HiddenTests
from mendgym.kinds.script.check import SameTraining
from mendgym.task import Runtime

OTHER_CHECKS: dict[str, type[Check]] = {"training": SameTraining}  # by runner


def check_type(runtime: Runtime) -> type[Check]:
    return OTHER_CHECKS.get(runtime.runner, HiddenTests)
