"""The dependencies that a change adds to a project's manifests."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project
from mendgym.toolchains.roots import is_among_tests


def added_by(files: Iterable[File], project: Project) -> dict[str, str]:
    """By name, each that the files ask for and the project's own copies of them do not, or not in that version."""
    toolchain, tree = toolchain_for(project.runtime), project.tree
    added: dict[str, str] = {}
    for path, text, _ in files:
        if (after := toolchain.dependencies(path, text or "")) and not _is_a_fixture(path):
            before = toolchain.dependencies(path, tree.get(path, ""))
            added |= {name: wanted for name, wanted in after.items() if before.get(name) != wanted}
    return added


def with_dependencies_of(files: Iterable[File], project: Project) -> Runtime:
    """The project's runtime, with what these files of its real fix add. A validated one has that already."""
    runtime = project.runtime
    if not runtime.build or project.is_validated:
        return runtime
    return replace(
        runtime, added_packages=tuple(dict.fromkeys([*runtime.added_packages, *added_by(files, project).values()]))
    )


def lacking(patch: Iterable[File], gold: Iterable[File], project: Project) -> Mapping[str, str]:
    """Those that a patch adds and the real fix does not, so that nothing has fetched them."""
    toolchain, runtime = toolchain_for(project.runtime), project.runtime
    provided = {*runtime.added_packages, *runtime.packages, *added_by(gold, project).values()}
    added = added_by(patch, project).items()
    return {
        name: wanted for name, wanted in added if wanted not in provided and not toolchain.has_locked(runtime, name)
    }


def _is_a_fixture(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return is_among_tests(folder) and "requirements" not in name
