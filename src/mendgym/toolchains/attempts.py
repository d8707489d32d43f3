"""The environments in which to try a project's tests, with whatever earlier tries showed the machine to lack."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.store.cache import entry, key_of, staging
from mendgym.task import Runtime
from mendgym.toolchains import conda, toolchain_for
from mendgym.toolchains.building import uses_image
from mendgym.toolchains.lacking import with_what_lacked
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.results import SuiteRun

_MOST_ROUNDS = 5
_ADDED_TO = ("tools", "native_libraries", "added_packages")


class Attempts:
    """Iterate for the runtimes, cheapest first. Tell it how each one failed, and the next has what that one lacked.

    `checked` says that listed tests will show whether an environment is good enough. Iterating raises `BuildError` if
    the choices cannot be worked out.
    """

    def __init__(self, project: Project, executor: Executor, *, checked: bool) -> None:
        self._executor, self._checked = executor, checked
        self._may_add = bool(project.runtime.build and not (project.runtime.lock or uses_image(project, executor)))
        self._given = project.runtime
        self._project = self._with_earlier_needs(project) if self._may_add else project

    def __iter__(self) -> Iterator[Runtime]:
        tried: set[Runtime] = set()
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            project = self._project
            self._may_add = self._may_add and rounds_left > 0
            try:
                for runtime in toolchain_for(project.runtime).choices(project, self._executor, checked=self._checked):
                    if runtime not in tried:
                        tried.add(runtime)
                        yield runtime
                    if self._project is not project:
                        break
            except BuildError as error:
                self.note_error(error)
                if self._project is project:
                    raise
            if self._project is project:
                return

    def note_error(self, error: BuildError) -> None:
        self._add_what_lacked(error.printed, is_of_a_build=True)

    def note_run(self, run: SuiteRun) -> None:
        """For a run that should have passed."""
        others = [result for result in run.results.values() if result.status != "passed"]
        printed = "\n".join([run.output, *dict.fromkeys(result.message for result in others)])
        self._add_what_lacked(printed, skips_tests=any(result.status == "skipped" for result in others))

    def note_success(self) -> None:
        """The project's other commits of that year will start with what this one needed."""
        runtime, given = vars(self._project.runtime), vars(self._given)
        needs = {name: [one for one in runtime[name] if one not in given[name]] for name in _ADDED_TO}
        if any(needs.values()):
            with staging() as scratch:
                (scratch / "needs").write_text(json.dumps(needs))
                (scratch / "needs").replace(_needs_file(self._project))

    def _add_what_lacked(self, printed: str, *, is_of_a_build: bool = False, skips_tests: bool = False) -> None:
        if not self._may_add:
            return
        runtime = with_what_lacked(self._project, printed, skips_tests=skips_tests)
        missed = toolchain_for(runtime).packages_missed(self._project, printed)
        refused = toolchain_for(runtime).packages_refused(self._project, printed) if is_of_a_build else []
        runtime = replace(runtime, added_packages=tuple(dict.fromkeys([*runtime.added_packages, *missed, *refused])))
        if runtime != self._project.runtime:
            self._project = replace(self._project, runtime=runtime)

    @staticmethod
    def _with_earlier_needs(project: Project) -> Project:
        """The task's own versions outrank them."""
        path, changes = _needs_file(project), {}
        for name, earlier in json.loads(path.read_bytes()).items() if path.exists() else ():
            changes[name] = tuple(
                {conda.name_in(one): one for one in (*earlier, *vars(project.runtime)[name])}.values()
            )
        return replace(project, runtime=replace(project.runtime, **changes))  # type: ignore[arg-type]


def _needs_file(project: Project) -> Path:
    runtime = project.runtime
    name = key_of(project.repo, project.clone, runtime.root, runtime.runner, runtime.as_of[:4])
    return entry("locks", f"needs-{name}") / "added.json"
