"""With no model, how often is a file of the gold patch among the locator's first five, in the whole repository?"""

import time
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import corpus

from mendgym.episodes.locate import rank_sources
from mendgym.patch.parse import parse_diff

if __name__ == "__main__":
    parser = corpus.arguments(__doc__)
    parser.add_argument("--clones", required=True)
    options, ranks, slowest = parser.parse_args(), defaultdict(list), defaultdict(float)
    for task in corpus.tasks(options.corpus, clones=options.clones).values():
        started = time.monotonic()
        ranking = rank_sources(replace(task, files={}).tree, task.statement)
        slowest[task.repo] = max(slowest[task.repo], time.monotonic() - started)
        wanted = {edit.path for edit in parse_diff(task.gold).edits}
        ranks[task.repo].append(
            next((rank for rank, path in enumerate(ranking, 1) if path in wanted), len(ranking) + 99)
        )
    ranks["all"] = [rank for some in ranks.values() for rank in some]
    slowest["all"] = max(slowest.values())
    corpus.print_table(
        ["Repository", "Tasks", "First", "First five", "Slowest (s)"],
        [
            [repo, len(some), *(f"{fmean(rank <= k for rank in some):.1%}" for k in (1, 5)), f"{slowest[repo]:.1f}"]
            for repo, some in ranks.items()
        ],
    )
