"""Make a task of one commit, and grade changes to it."""

from support import commit, diff

from mendgym.mining.miner import Miner


def mined(folder, base, changed):
    """A task, or why the commit makes none."""
    commit(folder, base, "Start")
    commit(folder, changed, "Mend the shop")
    return next(iter(list(Miner(clone=str(folder), repo="acme/shop", needs_tests=True).mine())))


def validated(folder, base, changed, grader):
    return grader.validate(mined(folder, base, changed), repeats=1)


def outcome(grader, task, changed):
    """None deletes a file."""
    before = {path: task.tree[path] for path in changed if path in task.tree}
    after = {path: text for path, text in changed.items() if text is not None}
    return grader.grade(task, diff(before, after)).outcome


def names(test_ids):
    return sorted(test.rpartition("::")[2] for test in test_ids)
