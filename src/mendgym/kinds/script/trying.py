"""Try a patched script without any reference to the right repair: for feedback, and for a user's own script."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from mendgym.kinds.script.blame import Patched, SurroundingsError, remedy_for
from mendgym.kinds.script.feeding import what_was_seen, why_it_learns_nothing
from mendgym.kinds.script.fingerprint import TrainingRun, differences
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.staging import argv_of, uses_torch
from mendgym.kinds.script.traces import without_middle_frames
from mendgym.patch.model import clip
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.trees.imports import modules_of
from mendgym.verdict import Result

_TRAINS = re.compile(r"(?m)^[^#\n]*\.(train|fit|step|backward)\(")
_DUTIES = {
    "saves": re.compile(r"(?m)^[^#\n]*\.save\w*\("),
    "evaluates": re.compile(r"(?m)^[^#\n]*\.(evaluate|predict)\("),
}
_ACROSS_RELEASES = 200  # times the tolerances, for other kernels and larger models
_RAN_TO_ITS_END = (sys.maxsize,)
_COMPARED = (
    "Those steps were compared with the unpatched script under {python}, both without dropout and with fixed random "
    "draws. The number of trained parameters, the learning rates, the model's main input in training mode, the losses "
    "(within 0.002) and a summary of the weights agree. Evaluations, metrics and saved files were not compared."
)
_NOT_COMPARED = "Nothing was compared with a run from before the upgrade, so it may train differently than it did."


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
            failure, reached = self._fault_of_the_training(run, suite), _RAN_TO_ITS_END
        tried = replace(SuiteRun.of_one(name, failure, run.tampering), evidence=run.evidence, reached=reached)
        return tried if failure else replace(tried, results={name: Result(name, "passed", _checked(run, suite))})

    def _fault_of_the_training(self, run: TrainingRun, suite: Suite) -> str:
        """A script that trains as it did before the upgrade is repaired, whatever it feeds its model."""
        in_vain = why_it_learns_nothing(run)
        if not suite.old_python:
            return in_vain and f"The script raises no error, but its model can learn nothing: {in_vain}"
        unlike = self._unlike_before(run, suite)
        return f"{unlike}\nIts model can learn nothing: {in_vain}" if unlike and in_vain else unlike

    def _unlike_before(self, run: TrainingRun, suite: Suite) -> str:
        name = argv_of(suite.project)[0]
        before = self._steady(suite.old_python).run(suite.project.tree[name], suite.project)
        if before.failure:
            advice = remedy_for(before) or "Leave --old-python out, or name the environment in which it works."
            raise SurroundingsError(f"{name} fails under {suite.old_python} too: {clip(before.error, 300)}\n{advice}")
        found = "".join(f"\n- {line}" for line in differences(run, before, outputs=False, slack=_ACROSS_RELEASES))
        return found and f"The script raises no error, but does not train as it did before the upgrade:{found}"


def _checked(run: TrainingRun, suite: Suite) -> str:
    """Say what a passing run has shown, and what it has not."""
    name, old = argv_of(suite.project)[0], suite.old_python
    if not run.steps:
        return (
            f"{name} runs to its end without an error. It takes no optimizer step, and its results were not compared."
        )
    sentences = [f"{name} runs to its end, with {len(run.steps)} optimizer steps."]
    if run.planned:
        sentences.append("Its training was cut short there, and the later steps were not run.")
    if in_vain := why_it_learns_nothing(run):
        sentences.append(f"Its model can learn nothing, and it was the same before the upgrade: {in_vain}\n")
    else:
        sentences.append(what_was_seen(run))
    if old:
        sentences.append(_COMPARED.format(python=old))
    else:
        sentences.append(_NOT_COMPARED)
    if not old and suite.project.runtime.command:
        sentences.append("To compare it, name the interpreter under which it worked with --old-python.")
    return " ".join(sentences)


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
