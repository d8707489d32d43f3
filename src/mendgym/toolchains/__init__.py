"""How each language is built and tested. Each has a folder here, named by its `Language`, with a `TOOLCHAIN`."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from mendgym.forking import no_fork
from mendgym.task import RUNNERS, Runtime
from mendgym.toolchains.model import Project, Toolchain


def toolchain_for(runtime: Runtime) -> Toolchain:
    return _load(RUNNERS[runtime.runner or "pytest"])


def toolchains() -> Iterator[Toolchain]:
    return map(_load, dict.fromkeys(RUNNERS.values()))


def completed(project: Project, expected: Sequence[str], test_paths: Sequence[str]) -> Project:
    """With its runner worked out, by the first toolchain that claims these tests unless the task names one."""
    claiming = (found for found in toolchains() if not project.runtime.runner and found.claims(project, test_paths))
    return next(claiming, toolchain_for(project.runtime)).complete(project, expected, test_paths)


def _load(name: str) -> Toolchain:
    with no_fork:  # a child would wait for ever for an import that was under way
        toolchain: Toolchain = import_module(f"{__name__}.{name}").TOOLCHAIN
    return toolchain
