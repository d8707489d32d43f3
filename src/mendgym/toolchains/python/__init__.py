"""Python, with pytest or unittest."""

from mendgym.toolchains.model import Toolchain
from mendgym.toolchains.python import environment, guard, runners


class Python:
    picks_tests = True
    complete = staticmethod(runners.complete)
    read_command = staticmethod(runners.read_command)
    targets = staticmethod(runners.targets)
    never_ran = staticmethod(runners.never_ran)
    in_checkout = staticmethod(environment.in_checkout)
    environment = staticmethod(environment.environment)
    purposes = staticmethod(guard.purposes)
    runner_edits = staticmethod(guard.runner_edits)
    tricks = staticmethod(guard.tricks)


TOOLCHAIN: Toolchain = Python()
