"""Python, with pytest or unittest."""

from collections.abc import Iterator

from mendgym.languages.python import PYTHON
from mendgym.sandbox.executor import Executor
from mendgym.task import Runtime
from mendgym.toolchains.model import Project, Toolchain
from mendgym.toolchains.python import environment, guard, locking, runners, settings
from mendgym.toolchains.python.environment import builds


class Python(Toolchain):
    language = PYTHON
    programs = r"python[\d.]*|pytest"
    reproduces = True
    paths = guard.PATHS
    complete = staticmethod(runners.complete)
    read_command = staticmethod(runners.read_command)
    targets = staticmethod(runners.targets)
    never_ran = staticmethod(runners.never_ran)
    in_checkout = staticmethod(environment.in_checkout)
    after_run = staticmethod(environment.keep_bytecode)
    environment = staticmethod(environment.environment)
    runner_edits = staticmethod(guard.runner_edits)
    is_upkeep = staticmethod(settings.is_upkeep)
    tricks = staticmethod(guard.tricks)

    def program(self, runtime: Runtime) -> str:
        return f"mendgym_{runtime.runner}.py"

    def choices(self, project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
        if builds(project, executor.settings):
            return locking.choices(project, executor, checked=checked)
        return iter([project.runtime])


TOOLCHAIN = Python()
