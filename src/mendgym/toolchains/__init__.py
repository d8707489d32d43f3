"""What differs by language. Each has a folder here, named in `mendgym.task.RUNNERS`, with a `TOOLCHAIN`."""

from importlib import import_module

from mendgym.task import RUNNERS, Runtime
from mendgym.toolchains.model import Toolchain


def toolchain_for(runtime: Runtime) -> Toolchain:
    toolchain: Toolchain = import_module(f"{__name__}.{RUNNERS[runtime.runner or 'pytest']}").TOOLCHAIN
    return toolchain
