"""With no model, does the solver rank a file of the gold patch high, and show every line that the gold removes?"""

import re
import time
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import corpus

from mendgym.episodes.survey import FILES_SHOWN
from mendgym.kinds import problem_of
from mendgym.patch.apply import apply_patch
from mendgym.patch.parse import parse_diff
from mendgym.prompts.issue import TEMPLATE
from mendgym.prompts.locate import rank_sources
from mendgym.prompts.located import LocatedIssue
from mendgym.prompts.lookups import OFFER
from mendgym.solve.settings import SolverSettings


def shown_lines(problem, ranking):
    """Of the first prompt, by path and index."""
    budget = SolverSettings().prompt_tokens
    located = LocatedIssue(problem.statement, problem.tree, problem.pinned, ranking)
    (prompt,) = located.prompt(f"{TEMPLATE}\n{OFFER}", ranking[:FILES_SHOWN], (), budget, ())
    listings = re.findall(r'(?ms)^<file path="(.*?)">$(.*?)^</file>$', prompt["content"])
    return {(path, int(number) - 1) for path, body in listings for number in re.findall(r"(?m)^(\d+) \|", body)}


def measure(task):
    problem, started = problem_of(task), time.monotonic()
    ranking = rank_sources(problem.tree, task.statement)
    seconds, (changes, _) = time.monotonic() - started, apply_patch(task.tree, parse_diff(task.gold))
    wanted = {change.path for change in changes}
    rank = next((rank for rank, path in enumerate(ranking, 1) if path in wanted), len(ranking) + 99)
    removed = {(c.source, at) for c in changes for block in c.blocks for at in range(block.old_start, block.old_end)}
    return rank, seconds, removed <= shown_lines(problem, ranking) if removed else None


def figures(measured):
    ranks, seconds, shown = zip(*measured, strict=True)
    shown = [is_shown for is_shown in shown if is_shown is not None]
    shares = (fmean(rank <= 1 for rank in ranks), fmean(rank <= 5 for rank in ranks), fmean(shown))
    return [len(ranks), len(shown), *(f"{share:.1%}" for share in shares), f"{max(seconds):.1f}"]


if __name__ == "__main__":
    parser = corpus.arguments(__doc__)
    parser.add_argument("--clones", required=True, action="append")
    options, found = parser.parse_args(), defaultdict(list)
    for task in corpus.tasks(options.corpus, clones=options.clones).values():
        found[task.repo].append(measure(replace(task, files={})))
    found["all"] = [measured for some in found.values() for measured in some]
    corpus.print_table(
        ["Repository", "Tasks", "That remove lines", "First", "First five", "All shown", "Slowest (s)"],
        [[repo, *figures(measured)] for repo, measured in found.items()],
    )
