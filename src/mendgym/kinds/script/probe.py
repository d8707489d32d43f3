"""Run training scripts, with hooks that record what they do."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mendgym.kinds.judge import REMEMBERED_RUNS, GoldFailsError
from mendgym.kinds.script.blame import remedy_for
from mendgym.kinds.script.fingerprint import TrainingRun
from mendgym.kinds.script.releasing import release_of
from mendgym.kinds.script.staging import BARE, argv_of, environment_of, uses_torch
from mendgym.once import Once
from mendgym.sandbox.executor import Executor, JobRunner
from mendgym.sandbox.model import Environment, File
from mendgym.toolchains.model import Project
from mendgym.toolchains.running import limits_for

_PRINT_VERSIONS = """
import os, sys
from importlib import metadata
for name in "transformers", "datasets", "trl", "peft", "accelerate":
    for found in list(metadata.distributions(name=name))[:1]:
        os.write(3, f"{name} {found.version}\\n".encode())
"""


@dataclass(frozen=True)
class Probe:
    """Runs of one probe can be compared, since they share its seed."""

    runner: JobRunner
    seed: int = field(default_factory=lambda: secrets.randbits(62), repr=False)
    libraries: tuple[str, ...] = ()
    """Folders with other versions of the libraries."""
    python: str = ""
    """An interpreter that outranks any other."""
    looks_around: bool = False
    """Gather evidence when the script has ended."""
    is_steady: bool = False
    """Take out the chance that differs between releases, so that runs under two of them can be compared."""
    _runs: Once[TrainingRun] = field(default_factory=lambda: Once(REMEMBERED_RUNS), init=False, repr=False)

    def run(self, script: str, project: Project = BARE, timeout_s: float = 0) -> TrainingRun:
        """With `script` in the place of the project's own. Each is run once, unless the machine may have ended it."""
        project = _around(project)
        return self._runs.get(
            (script, project), lambda: self.run_again(script, project, timeout_s), lambda run: not run.is_doubtful
        )

    def run_again(
        self, script: str, project: Project = BARE, timeout_s: float = 0, *, lists_calls: bool = False
    ) -> TrainingRun:
        options = {"seed": self.seed, "looks_around": self.looks_around, "steady": self.is_steady}
        options["lists_calls"] = lists_calls
        return self.runner.execute(_RunScript(project, self.libraries, self.python, script, options, timeout_s))

    def versions(self, project: Project = BARE) -> dict[str, str]:
        return self.runner.execute(_ListVersions(project, self.libraries, self.python))

    def reference(self, script: str, project: Project = BARE) -> TrainingRun:
        """Raises `GoldFailsError` if the script does not train here."""
        run = self.run(script, project)
        if run.failure or not run.steps:
            self._runs.forget((script, _around(project)))
            cause = run.failure[-600:] or "It takes no optimizer step."
            remedy = (project.runtime.command and remedy_for(run)) or 'It needs the "drift" extra.'
            raise GoldFailsError(f"the working script does not train here. {remedy}\n{cause}")
        return run


@dataclass(frozen=True)
class _ScriptJob:
    project: Project
    libraries: tuple[str, ...]
    python: str

    def environment(self, executor: Executor) -> Environment:
        found = environment_of(self.project, executor.settings)
        python = self.python or found.interpreter.python
        return replace(found, interpreter=found.interpreter._replace(libraries=self.libraries, python=python))


@dataclass(frozen=True)
class _RunScript(_ScriptJob):
    script: str
    options: Mapping[str, object]
    """For the guest program."""
    timeout_s: float

    def run(self, executor: Executor) -> TrainingRun:
        secret, argv, runtime = secrets.token_hex(16), argv_of(self.project), self.project.runtime
        found = self.environment(executor)
        release = release_of(runtime.release, found, executor)
        request = {"secret": secret, "changed": argv[:1], "argv": argv, "steps": runtime.steps}
        request |= {"uses_torch": uses_torch(runtime), "release": release.places, **self.options}
        found = replace(release.shown_in(found), files=[*found.files, File(argv[0], self.script)])
        limits = limits_for(executor, runtime, self.timeout_s)
        done = executor.run(found, ["python", "mendgym_script.py"], json.dumps(request), limits)
        return TrainingRun.read(done, secret)


class _ListVersions(_ScriptJob):
    def run(self, executor: Executor) -> dict[str, str]:
        found = replace(self.environment(executor), files=[*self.project.files, File(".versions.py", _PRINT_VERSIONS)])
        done = executor.run(found, ["python", ".versions.py"], "", limits_for(executor, self.project.runtime))
        return dict(line.split() for line in done.report.splitlines())


def _around(project: Project) -> Project:
    """Without the script itself, so that the tasks of one script share its runs."""
    return replace(project, files=tuple(file for file in project.files if file.path != argv_of(project)[0]), repo="")
