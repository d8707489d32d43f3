"""Try a patched script without any reference to the right repair: for feedback, and for a user's own script."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from mendgym.checks.training.blame import Patched, SurroundingsError, remedy_for
from mendgym.checks.training.fingerprint import TrainingRun, differences
from mendgym.checks.training.probe import Probe
from mendgym.checks.training.staging import argv_of, uses_torch
from mendgym.checks.training.traces import without_middle_frames
from mendgym.patch.model import clip
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.trees.imports import modules_of

_TRAINS = re.compile(r"(?m)^[^#\n]*\.(train|fit|step|backward)\(")
_DUTIES = {
    "saves": re.compile(r"(?m)^[^#\n]*\.save\w*\("),
    "evaluates": re.compile(r"(?m)^[^#\n]*\.(evaluate|predict)\("),
}
_ACROSS_RELEASES = 200  # times the tolerances, for other kernels and larger models
_RAN_TO_ITS_END = (sys.maxsize,)


class Trial:
    def __init__(self, executor: Executor) -> None:
        self._probe = Probe(executor, seed=0, looks_around=True)  # so that feedback is the same when a run resumes
        self._steady = cache(lambda python: replace(self._probe, python=python, is_steady=True))

    def run(self, suite: Suite, changes: Sequence[File]) -> SuiteRun:
        """Raises `SurroundingsError` if a user's script fails for a reason that neither it nor the patch holds."""
        project, name = suite.project, argv_of(suite.project)[0]
        probe, tree = self._steady("") if suite.old_python else self._probe, project.tree
        patched = Patched(tree, {file.path: file.text or "" for file in changes})
        others = (file for file in changes if file.path != name)
        run = probe.run(patched.after.get(name, tree[name]), replace(project, files=(*project.files, *others)))
        if run.failure and project.runtime.command and not patched.causes(run):
            _require_surroundings(run, suite, name)
        if run.failure:
            failure = without_middle_frames(run.failure, tree)
            reached = patched.reached(run, probe.run(tree[name], project))
        elif failure := _left_undone(run, project, patched.after):
            return SuiteRun.of_one(name, failure, run.tampering)
        else:
            failure, reached = self._unlike_before(run, suite), _RAN_TO_ITS_END
        return replace(SuiteRun.of_one(name, failure, run.tampering), evidence=run.evidence, reached=reached)

    def _unlike_before(self, run: TrainingRun, suite: Suite) -> str:
        if not suite.old_python:
            return ""
        name = argv_of(suite.project)[0]
        before = self._steady(suite.old_python).run(suite.project.tree[name], suite.project)
        if before.failure:
            advice = remedy_for(before) or "Leave --old-python out, or name the environment in which it works."
            raise SurroundingsError(f"{name} fails under {suite.old_python} too: {clip(before.error, 300)}\n{advice}")
        found = "".join(f"\n- {line}" for line in differences(run, before, outputs=False, slack=_ACROSS_RELEASES))
        return found and f"The script raises no error, but does not train as it did before the upgrade:{found}"


def _require_surroundings(run: TrainingRun, suite: Suite, name: str) -> None:
    wants_packages = uses_torch(suite.project.runtime) and not suite.may_drop_packages
    if remedy := remedy_for(run, packages_are_wanted=wants_packages):
        raise SurroundingsError(f"{name} cannot be checked here: {clip(run.message or run.error, 400)}\n{remedy}")


def _left_undone(run: TrainingRun, project: Project, changed: Mapping[str, str]) -> str:
    tree = project.tree
    paths = modules_of(tree, argv_of(project)[0])
    before, after = ("\n".join(files.get(path, tree[path]) for path in paths) for files in ({}, changed))
    must_train = uses_torch(project.runtime) and (_TRAINS.search(before) or not project.runtime.command)
    if must_train and not any(step.get("losses") for step in run.steps):
        return "The script takes no training step."
    dropped = (duty for duty, pattern in _DUTIES.items() if pattern.search(before) and not pattern.search(after))
    return next((f"The script no longer {duty}, as it was meant to." for duty in dropped if must_train), "")
