"""Tell whether Node, Go or Rust is of another version than the one that a task was validated with."""

from mendgym.sandbox.executor import Executor
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.external import External
from mendgym.toolchains.model import Project


def version_difference(project: Project, executor: Executor) -> str:
    """A sentence that names both versions. It is empty if they are the same, or if the task records none."""
    validated, toolchain = project.runtime.tools_version, toolchain_for(project.runtime)
    if not (validated and isinstance(toolchain, External)):
        return ""
    present = toolchain.version(project, executor)
    if present == validated:
        return ""
    return f"The task was validated with {validated}, and its tests run here with {present}."
