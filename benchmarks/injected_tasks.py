"""Are injected tasks sound, and can anything but the code's meaning show where their bugs are?

Each result is appended to --output as it comes, and a second run goes on from there.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path, PurePosixPath

from corpus import print_table

from mendgym import Grader, apply_reply, load_tasks, repair_prompt
from mendgym.encoding import encode
from mendgym.filekinds import is_source
from mendgym.languages import syntax_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.runs.parallel import ordered_map
from mendgym.sources.sketch import changed_lines

LEAK_TEST = (Path(__file__).parent.parent / "tests/leaks.py").read_text()
FORMATTERS = {
    ".py": [Path(sys.executable).with_name("ruff"), "format", "--isolated", "-"],
    ".go": ["gofmt"],
    ".rs": ["rustfmt", "--edition", "2021"],
}
# For each file that is named, what a rule could rank it by. The odd one out is its guess.
METADATA = r"""
import glob, json, os, subprocess, sys, zlib
index = subprocess.getoutput("git ls-files --debug").split("\n")
packed = dict(line.split()[::3][:2] for line in subprocess.getoutput("git verify-pack -v .git/objects/pack/*.idx").split("\n") if " blob " in line)
blobs = dict(reversed(line.split()[1::2]) for line in subprocess.getoutput("git ls-files -s").split("\n"))
def facts(path):
    stat, folder = os.stat(path), os.path.dirname(path) or "."
    stem, fast = os.path.basename(path).rpartition(".")[0], len(zlib.compress(open(path, "rb").read(), 1))
    return {
        "newest": stat.st_mtime_ns, "last changed": stat.st_ctime_ns, "highest inode": stat.st_ino,
        "fewest links": -stat.st_nlink, "other device": stat.st_dev, "first listed": -os.listdir(folder).index(os.path.basename(path)),
        "no bytecode": not glob.glob(f"{folder}/__pycache__/{stem}.*"), "in the upper layer": os.path.exists("/mendgym/scratch/upper/" + path),
        "no time in git's index": "0:0" in index[index.index(path) + 1], "packed otherwise": abs(int(packed.get(blobs[path], 0)) - fast) > 8,
    }
print(json.dumps({path: facts(path) for path in sys.argv[1:]}))
"""  # noqa: E501


def unformatted_lines(path, text):
    """How many lines the language's usual formatter changes. For JavaScript, how many have stray spaces or are long."""
    command = FORMATTERS.get(PurePosixPath(path).suffix)
    if not (command and shutil.which(command[0])):
        pairs = zip(["x", *(lines := text.split("\n"))], lines, strict=False)
        return sum(line != line.rstrip() or len(line) > 80 or not (before or line) for before, line in pairs)
    done = subprocess.run(command, input=encode(text), capture_output=True)
    change = FileChange(path, path, Text.split(text), Text.split(done.stdout.decode()))
    return len(change.changed_lines) if done.returncode == 0 else 0


def hit_chance(scores, broken):
    """Of a rule that guesses among the files with the highest score."""
    best = [path for path, score in scores.items() if score == max(scores.values())]
    return sum(path in broken for path in best) / len(best)


def check(task, damage, grader, of_working_code):
    tree = task.tree
    fixed = apply_reply(tree, task.gold).changes
    path = next(iter(fixed))
    comment = Text.split(f"{tree[path].rstrip()}\n{syntax_of(path).line_comments[0]} Nothing is changed.\n")
    found = {"id": task.id, "repo": task.repo, "gold": grader.grade(task, task.gold).outcome}
    found["empty"] = grader.grade(task, FileChange(path, path, Text.of(tree[path]), comment).render()).outcome
    if damage:
        found["damaged"] = grader.grade(task, task.gold + damage.setup_patch).outcome

    fellows = [
        other for other in tree if is_source(other) and PurePosixPath(other).suffix == PurePosixPath(path).suffix
    ]
    hunks = [hunk.partition("\n")[2].split("diff --git")[0] for hunk in task.gold.split("\n@@")[1:]]
    originals = ["\n".join(line[1:] for line in hunk.split("\n") if line[:1] in ("+", " ")) for hunk in hunks]
    originals = [text for text in originals if not any(text in tree[other] for other in fellows)]  # code may repeat
    with grader.workspace(task) as workspace:
        workspace.write({".leaks.py": LEAK_TEST, ".facts.py": METADATA})
        texts = " ".join(encode(text).hex() for text in originals)
        searched = workspace.run(f"python .leaks.py /testbed 0 {texts}", timeout_s=600)
        facts = json.loads(workspace.run(f"python .facts.py {' '.join(fellows)} >.facts; cat .facts").output)
    found["leaks"] = searched.output.split() if searched.exit_code == 0 else ["the search failed"]

    rules = {name: {other: facts[other][name] for other in fellows} for name in facts[path]}
    for other in fellows:
        if (task.repo, other) not in of_working_code:
            of_working_code[task.repo, other] = unformatted_lines(other, fixed.get(other, tree[other]))
    before = {other: of_working_code[task.repo, other] for other in fellows}
    rules["most for a formatter to do"] = before | {other: unformatted_lines(other, tree[other]) for other in fixed}
    found["rules"] = {name: hit_chance(scores, fixed) for name, scores in rules.items()}
    found["formatter"] = (
        hit_chance(before, fixed),
        any(rules["most for a formatter to do"][p] > before[p] for p in fixed),
    )
    found["chance"], found["facts"], found["broken"] = len(fixed) / len(fellows), rules, [*fixed]

    prompt = repair_prompt(task)
    context = [line[1:].strip() for _, line in changed_lines(task.gold) if line[0] == "-" and line[1:].strip()]
    context = context or [hunk.split("\n")[2][1:].strip() for hunk in hunks]
    found["in_prompt"] = all(f'path="{p}"' in prompt for p in fixed) and all(f"{line}\n" in prompt for line in context)
    return found


def damage_for(task, of_repo, rng):
    """Another task's bug, in another file."""
    for other in rng.sample(of_repo, min(20, len(of_repo))):
        paths = [{path for path, _ in changed_lines(one.gold)} for one in (task, other)]
        if other.extra["bug_places"] == 1 and paths[0].isdisjoint(paths[1]):
            return other
    return None


def summarise(rows):
    def share(values):
        return f"{sum(values := list(values))} of {len(values)}"

    lines = [
        ["The gold resolves", share(row["gold"] == "resolved" for row in rows)],
        ["A comment alone is scored, and does not", share(row["empty"] in ("unresolved", "timed_out") for row in rows)],
        ["The gold with another bug does not", share(row["damaged"] != "resolved" for row in rows if "damaged" in row)],
        ["The leak test finds nothing", share(not row["leaks"] for row in rows)],
        ["The bug gives a formatter more to do", share(row["formatter"][1] for row in rows)],
        ["A prompt of 8,000 tokens shows the whole bug", share(row["in_prompt"] for row in rows)],
    ]
    print_table(["Check", "Tasks"], lines)
    by_repo = defaultdict(list)
    for row in rows:
        by_repo[row["repo"]].append(row)

    def blind(rule):
        """How often its guess is right for the repository's other bugs, which are not in the tree that it sees."""
        pairs = ((row, other) for of_repo in by_repo.values() for row in of_repo for other in of_repo)
        hits = (hit_chance(row["facts"][rule], other["broken"]) / len(by_repo[row["repo"]]) for row, other in pairs)
        return sum(hits) / len(rows)

    rules = [
        [name, f"{sum(r['rules'][name] for r in rows) / len(rows):.1%}", f"{blind(name):.1%}"]
        for name in rows[0]["rules"]
    ]
    print_table(["Rule", "Finds a broken file", "For another task's bug"], rules)
    print(f"A guess at random finds one in {sum(row['chance'] for row in rows) / len(rows):.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASKS")
    parser.add_argument("--sample", type=int, default=300)
    parser.add_argument("--damaged", type=int, default=100, help="how many of them also get another task's bug")
    parser.add_argument("--output", type=Path, default=Path("out/injected-checks.jsonl"))
    parser.add_argument("-j", type=int, default=2)
    options, rng = parser.parse_args(), random.Random(0)
    by_repo = defaultdict(list)
    for task in (task for name in options.tasks for task in load_tasks(name)):
        by_repo[task.repo].append(task)
    sample = rng.sample([task for tasks in by_repo.values() for task in tasks], options.sample)
    pairs = [
        (task, damage_for(task, by_repo[task.repo], rng) if at < options.damaged else None)
        for at, task in enumerate(sample)
    ]
    options.output.touch()
    done = {row["id"]: row for row in map(json.loads, options.output.read_text().splitlines())}
    with Grader() as grader, options.output.open("a") as output:
        left, cache = sorted((pair for pair in pairs if pair[0].id not in done), key=lambda pair: pair[0].repo), {}
        for row in ordered_map(lambda pair: check(*pair, grader, cache), left, options.j, threads=True):
            print(json.dumps(row), file=output, flush=True)
            done[row["id"]] = json.loads(json.dumps(row))
    summarise([done[task.id] for task in sample])
