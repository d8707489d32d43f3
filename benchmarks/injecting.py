"""How many tasks a minute does `inject` validate, beside running the whole suite once for each of the same bugs?"""

import argparse
import random
import time
from dataclasses import replace
from pathlib import Path

from corpus import print_table

from mendgym import Grader, Task
from mendgym.factory.batches import Examination
from mendgym.factory.injector import RepositoryInjector
from mendgym.factory.mutations import mutation_drafts
from mendgym.languages.splices import spliced
from mendgym.sandbox.model import File


def by_whole_suite(codebase, grader, bug):
    """Whether some of the tests, but not most, fail. The run gets the same warm server, bytecode and time limit."""
    record = codebase.record
    suite = replace(record.suite, preload=record.dependencies, timeout_s=5 + 3 * record.wall_s)
    tests = tuple(test for group in record.groups for test in group.tests)
    suite = replace(suite, warmed=suite.targets, only=tests)
    run = grader.run_suite(suite, [File(path, text) for path, text in spliced(codebase.tree, bug.splices).items()])
    failing = sum(run.result_of(test).status != "passed" for test in tests)
    return not run.fault and 0 < failing <= len(tests) / 2


def measure(clone, count, plain_count, grader):
    """Ours tries one batch. The whole suite is slow, so it tries a sample of that batch, and is scaled up."""
    codebase = RepositoryInjector.of(clone, grader).codebase
    drafts = random.Random(0).sample(found := list(mutation_drafts(codebase)), min(count, len(found)))
    bugs = {draft.id: draft.make() for draft in drafts}
    sample = list(bugs.values())[:plain_count]
    by_whole_suite(codebase, grader, sample[0])  # so that neither pays for compiling the tests

    started = time.monotonic()
    fates = grader.execute(Examination(codebase, bugs, combines=False))
    ours_s, ours = time.monotonic() - started, [isinstance(own.result, Task) for *_, own in fates.values()]
    started = time.monotonic()
    plain = [by_whole_suite(codebase, grader, bug) for bug in sample]
    plain_s = time.monotonic() - started
    rates = 60 * sum(ours) / ours_s, 60 * sum(plain) / plain_s
    suite = codebase.project.repo, codebase.test_count, f"{plain_s / len(sample):.1f}"
    yields = f"{sum(ours) / len(ours):.0%}", f"{sum(plain) / len(plain):.0%}"
    return [*suite, *yields, *(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--bugs", type=int, default=128)
    parser.add_argument("--plain-bugs", type=int, default=128, help="how many of them the whole suite is run for")
    options = parser.parse_args()
    with Grader() as grader:
        lines = [measure(clone, options.bugs, options.plain_bugs, grader) for clone in options.clones]
    headers = ["Repository", "Tests", "Whole suite (s)", "Yield, ours", "Yield, whole suite"]
    print_table([*headers, "Tasks a minute, ours", "Tasks a minute, whole suite", "Ratio"], lines)
