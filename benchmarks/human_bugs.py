"""Bugs that people wrote, as tasks that are small enough for the oracle view: QuixBugs' programs, and mined fixes."""

import os
import shutil
import subprocess
from itertools import groupby, islice

from mendgym import Grader, load_tasks
from mendgym.factory.batches import Examination
from mendgym.factory.bugs import Bug
from mendgym.factory.injector import RepositoryInjector
from mendgym.kinds.repository.oracle import gold_changes, oracle_prompt, oracle_reply
from mendgym.languages.splices import Splice
from mendgym.patch.linediff import changed_blocks
from mendgym.runs.output import whole_rows
from mendgym.sources.taskfile import task_to_row
from mendgym.task import Task

MOST_CHANGED_LINES = 4
FIXES_PER_REPOSITORY = 4  # each needs an environment of its date
ONE_COMMIT = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in
              (("NAME", "mendgym"), ("EMAIL", "mendgym@example.com"), ("DATE", "2024-01-01T00:00:00Z"))}  # fmt: skip


def code_of(path):
    """A program's lines, without its comments, or the description or other solutions that follow it in a string."""
    lines = (line.partition("#")[0].rstrip() for line in path.read_text().partition('\n"""')[0].splitlines())
    return [line for line in lines if line]


def quixbugs(clone, folder, output):
    """Each bug is written into a repository of the correct programs, so that `inject`'s checks and statements apply."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("python_testcases", "json_testcases"):
        shutil.copytree(clone / name, folder / name)
    shutil.copy(clone / "conftest.py", folder)
    (folder / "python_programs").mkdir()
    bugs = []
    for correct in sorted((clone / "correct_python_programs").glob("*.py")):
        if correct.stem.endswith("_test"):
            continue
        path = f"python_programs/{correct.name}"
        right, wrong = code_of(correct), code_of(clone / path)
        (folder / path).write_text("".join(f"{line}\n" for line in right))
        blocks = changed_blocks(right, wrong)
        splices = tuple(Splice(path, b.old_start, b.old_end, tuple(wrong[b.new_start : b.new_end])) for b in blocks)
        bugs += [Bug("quixbugs", (), splices)] if splices else []
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "The correct programs"]):
        subprocess.run(["git", "-C", folder, *words], env=os.environ | ONE_COMMIT, check=True)
    with Grader() as grader, whole_rows(output, "overwrite") as write:
        codebase = RepositoryInjector.of(folder, grader).codebase
        by_id = {codebase.id_for(bug.key): bug for bug in bugs}
        for name, (fate,) in grader.execute(Examination(codebase, by_id, combines=False)).items():
            if isinstance(fate.result, Task):
                write(task_to_row(fate.result))
            else:
                print(f"{by_id[name].splices[0].path} is left out: {fate.result.reason}.")


def small_fixes(mined, output, count_tokens, prompt_tokens, reply_tokens):
    """Each repository's latest fixes that have a test, change a few lines of one Python file, and fit the limits."""

    def is_small(task):
        changes = gold_changes(task)
        if not task.test_patch or len(changes) > 1 or not changes[0].path.endswith(".py"):
            return False
        if len(changes[0].changed_lines) > MOST_CHANGED_LINES:
            return False
        fits = count_tokens(oracle_prompt(task, prompt_tokens, count_tokens)) <= 2 * prompt_tokens
        return fits and 0 < count_tokens(oracle_reply(task)) < reply_tokens

    with whole_rows(output, "overwrite") as write:
        for _, tasks in groupby(load_tasks(mined), lambda task: task.repo):
            for task in islice(filter(is_small, tasks), FIXES_PER_REPOSITORY):
                write(task_to_row(task))
