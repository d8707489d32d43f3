"""Are generated drift tasks sound, and how many does a rule solve that always takes the first suggestion?"""

import argparse
import re
from collections import Counter
from difflib import SequenceMatcher

from corpus import print_table

import mendgym
from mendgym import drift
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.prompt import Failure
from mendgym.kinds.script.staging import SCRIPT
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.toolchains.model import Project

RULE_TURNS = 16


def as_diff(task, script):
    return FileChange(SCRIPT, SCRIPT, Text.of(task.files[SCRIPT]), Text.of(script)).render()


def shows_every_line(task):
    view = drift.repair_prompt(task, compact=True)
    return all(line[1:].rstrip() in view for line in task.gold.split("\n")[3:] if line.startswith("-"))


def by_the_rule(task, probe, turns=RULE_TURNS):
    """It runs the script, puts the first suggestion in the place of the wrong name, and does so again."""
    script, evidence = task.files[SCRIPT], Failure.of(task).evidence
    for _ in range(turns):
        if not evidence.nearest:
            break
        lines, wrong = script.split("\n"), re.compile(rf"(?<!\w){re.escape(evidence.wrong)}(?!\w)")
        right = repr(evidence.nearest[0]) if evidence.wrong in ("True", "False") else evidence.nearest[0]
        for number in evidence.lines:
            lines[number - 1] = wrong.sub(right, lines[number - 1])
        script = "\n".join(lines)
        if not (run := probe.run(script, Project.of(task))).failure:
            break
        evidence = run.evidence
    return as_diff(task, script)


def following(note, script):
    """Where a note gives no old name, it takes the script's word that is most like the new one."""
    named = [name.replace("'", '"') for name in re.findall(r"`([^`]+)`", note)]
    if "no longer defaults" in note:
        return re.sub(rf"\b{re.escape(named[0])}\(", rf"\g<0>{named[1]}, ", script)
    if "has moved" in note or "new module" in note:
        old = named[1] if "has moved" in note else named[0].rpartition(".")[0]
        return script.replace(f"from {old} import", f"from {named[-1]} import")
    if "column" in re.sub("`[^`]+`", "", note):
        named = [f'"{name}"' for name in named]
    if " is now " in note:
        old, new = named[-2:]
    else:
        new = named[0 if "in the result" in note else -1]
        shape = r'\w+=(?:"\w+"|\w+)' if "=" in new else {'"': r'"\w+"', ".": r"\.\w+"}.get(new[0], r"\w+")
        old = max(sorted({*re.findall(shape, script)} - {new}), key=lambda use: SequenceMatcher(None, use, new).ratio())
    return re.sub(rf"(?<!\w){re.escape(old)}(?!\w)" if old[0].isalpha() else re.escape(old), new, script)


def by_the_notes(task):
    script = task.files[SCRIPT]
    for note in Failure.of(task).release_notes.split("\n")[1:]:
        script = following(note, script)
    return as_diff(task, script)


def in_one_reply(task, probe):
    return by_the_notes(task) if Failure.of(task).release_notes else by_the_rule(task, probe, turns=1)


def shows_every_new_word(task):
    """Whether the first prompt holds all that the gold patch writes."""
    added = " ".join(line for line in task.gold.split("\n")[3:] if line.startswith("+"))
    return set(re.findall(r"\w+", added)) <= set(re.findall(r"\w+", drift.repair_prompt(task)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", help="files from mendgym drift generate")
    parser.add_argument("--rule-tasks", type=int, default=100, help="how many of each file the rule is tried on")
    parser.add_argument("--one-reply", action="store_true", help="measure only what a single reply can do")
    options, rows = parser.parse_args(), []
    with mendgym.Grader() as grader:
        probe = Probe(grader, looks_around=True)

        def resolves(task, reply):
            return grader.grade(task, reply).outcome == "resolved"

        for path in options.tasks:
            tasks = list(mendgym.load_tasks(path))
            tried = tasks[: options.rule_tasks]
            if options.one_reply:
                verdicts = [grader.grade(task, in_one_reply(task, probe)) for task in tried]
                solved, shown = sum(v.outcome == "resolved" for v in verdicts), sum(map(shows_every_new_word, tried))
                print(f"{path}: of {len(tried)}, the prompt has every new word in {shown}, and a rule solves {solved}.")
                continue
            rows.append(
                [
                    *(tasks[0].extra["side"], tasks[0].extra["changes"], len(tasks)),
                    sum(resolves(task, task.gold) for task in tasks),
                    sum(resolves(task, as_diff(task, task.files[SCRIPT] + "\n")) for task in tasks),
                    f"{sum(map(shows_every_line, tasks)) / len(tasks):.1%}",
                    f"{sum(resolves(task, by_the_rule(task, probe)) for task in tried)} of {len(tried)}",
                ]
            )
            print(rows[-1], Counter(task.extra["primitive"] for task in tasks), flush=True)
    headers = (
        "Side",
        "Changes",
        "Tasks",
        "Gold resolves",
        "Unchanged resolves",
        "Compact view is whole",
        "The rule solves",
    )
    if rows:
        print_table(headers, rows)


if __name__ == "__main__":
    main()
