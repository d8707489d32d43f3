"""Does `unfair_tests` flag the tasks that are labelled unfair in fairness_labels.tsv, and no others?

A task is unfair if a target test needs a name, a signature, a result's shape, a text or an exception's type that
neither the statement nor the base tree gives, or if a test's id quotes the gold. The labels are a model's. The rules
were changed after the first draw was measured, so only the second is held out.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from corpus import print_table

import mendgym
from mendgym.mining.statements import flagged

LABELS = Path(__file__).with_name("fairness_labels.tsv")


def is_flagged(task):
    """A validated row is taken as it is. Any other is judged by its patches alone."""
    return bool((task if "unfair_tests" in task.extra else flagged(task)).extra["unfair_tests"])


def line_for(name, pairs):
    labelled, found = sum(label for label, _ in pairs), sum(flag for _, flag in pairs)
    both = sum(label and flag for label, flag in pairs)
    return [name, len(pairs), labelled, found, both, *(f"{both / of:.0%}" if of else "" for of in (found, labelled))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", help="what `mine --validate` wrote, and SWE-bench Verified's rows")
    parser.add_argument("--clones", action="append", default=[], metavar="DIR")
    parser.add_argument("--draw", choices=("first", "second"), default="second")
    options = parser.parse_args()
    rows = (line.split("\t") for line in LABELS.read_text().splitlines())
    labels = {task: label for task, label, draw in rows if draw == options.draw}
    groups = defaultdict(list)
    for task in (task for path in options.tasks for task in mendgym.load_tasks(path, clones=options.clones)):
        if label := labels.pop(task.id, None):
            pair = label == "unfair", is_flagged(task)
            groups["Mined" if "commit" in task.extra else "Published"].append(pair)
            if pair[0] != pair[1]:
                print(f"{task.id} is labelled {label}.")
    groups["All"] = [pair for pairs in groups.values() for pair in pairs]
    headers = ["Tasks", "Count", "Labelled", "Flagged", "Both", "Precision", "Recall"]
    print_table(headers, [line_for(name, pairs) for name, pairs in groups.items()])
    if labels:
        raise SystemExit(f"{len(labels)} labelled tasks are in none of the files, such as {next(iter(labels))}.")
