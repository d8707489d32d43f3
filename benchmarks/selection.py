"""With no tests, how often does each way of choosing among a task's patches pick one that passed the real tests?"""

from statistics import fmean

import corpus

from mendgym.patch.apply import apply_patch
from mendgym.patch.parse import parse_reply
from mendgym.solve.select import agreement


def chance(group, scores):
    """Ties are broken at random."""
    return fmean(attempt["resolved"] for attempt, score in zip(group, scores, strict=True) if score == max(scores))


if __name__ == "__main__":
    folder = corpus.arguments(__doc__).parse_args().corpus
    tasks, picks = corpus.tasks(folder), []
    for group in corpus.by_task(corpus.rows(folder, "attempts")):
        if len(group) >= 3 and len({attempt["resolved"] for attempt in group}) == 2:
            patches = [apply_patch(tasks[a["instance_id"]].files, parse_reply(a["model_patch"]))[0] for a in group]
            picks.append(
                [
                    chance(group, scores)
                    for scores in ([0] * len(group), list(map(patches.count, patches)), agreement(patches))
                ]
            )
    print(f"{len(picks)} tasks with at least three patches and both verdicts")
    corpus.print_table(
        ["Random", "Exact-match vote", "Agreement"], [[f"{fmean(column):.1%}" for column in zip(*picks, strict=True)]]
    )
