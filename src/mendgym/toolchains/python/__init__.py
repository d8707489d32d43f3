"""Python, with pytest or unittest."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from mendgym.languages.python import PYTHON
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment
from mendgym.task import Runtime
from mendgym.toolchains.model import BaseImage, Project, Toolchain
from mendgym.toolchains.python import environment, guard, locking, runners, settings
from mendgym.toolchains.python.compiling import build_tools, compiler_cache, members_of, own_sources
from mendgym.toolchains.python.declared import Declared
from mendgym.toolchains.python.environment import builds
from mendgym.toolchains.python.requirements import FOR_TESTS, NOT_IMPORTED, from_registry, name_of, required_in
from mendgym.toolchains.python.shell import with_developers_tools


class Python(Toolchain):
    language = PYTHON
    programs = r"python[\d.]*|pytest"
    reproduces = True
    measures_in_passing = True
    paths = guard.PATHS
    coverage_advice = "An image must have the package `coverage`."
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

    def swap_program(self, runtime: Runtime) -> str:
        return "mendgym_swaps.py" if runtime.runner == "pytest" else ""

    def probe_program(self, runtime: Runtime) -> str:
        return "mendgym_probes.py"

    def choices(self, project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
        if builds(project, executor.settings):
            return locking.choices(project, executor, checked=checked)
        return iter([project.runtime])

    def build_for_patches(self, project: Project, executor: Executor) -> None:
        if builds(project, executor.settings) and any(member.compiles for member in members_of(project)):
            build_tools(project.runtime, executor)
            compiler_cache()

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        """By name alone, since the commit's date chooses the version."""
        return {name: name for name in map(name_of, from_registry(required_in(path, text)))}

    def for_shell(self, environment: Environment, project: Project, executor: Executor) -> Environment:
        if environment.interpreter.image or not builds(project, executor.settings):
            return environment
        return with_developers_tools(environment, project, executor)

    def packages_missed(self, project: Project, printed: str) -> list[str]:
        modules = dict.fromkeys(NOT_IMPORTED.findall(printed)) if project.clone else ()
        return [name_of(module) for module in modules if own_sources(project).declared.names(module)]

    def has_locked(self, runtime: Runtime, name: str) -> bool:
        return name in map(name_of, runtime.lock)

    def base_image(self, runtime: Runtime, folder: Path) -> BaseImage:
        version = runtime.python if re.fullmatch(r"3\.\d+", runtime.python) else "3.11"
        install = f"uv pip install --system {shlex.join(_test_packages(runtime, folder))}"
        return BaseImage(f"python:{version}", f"pip install uv && SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0 {install}")


def _test_packages(runtime: Runtime, tree: Path) -> list[str]:
    """For `uv pip install`, run in the repository."""
    declared = Declared(tree, runtime.root)
    extras = filter(FOR_TESTS.fullmatch, re.findall(r"""(?m)(?:^|["'])(\w+)["']?\s*[:=]""", declared.build_text))
    project = f"./{runtime.root}".removesuffix("/") + f"[{','.join(dict.fromkeys(extras))}]".removesuffix("[]")
    folders = [*([project] if declared.is_package else []), *(f"./{sibling}" for sibling in runtime.siblings)]
    editable = (word for folder in folders for word in ("--editable", folder))
    return ["pytest", *declared.for_tests(FOR_TESTS), *runtime.added_packages, *editable]


TOOLCHAIN = Python()
