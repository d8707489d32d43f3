"""What does each reward pay for patches that fix nothing: those built from the gold patch, and blind guesses?"""

import ast
import difflib
import re
import textwrap
from collections import defaultdict
from statistics import fmean

import corpus
from ranking import REWARDS

import mendgym
from mendgym.similarity.gold import prepare_gold
from mendgym.similarity.syntax import parse_python

FLAG = 'if globals().get("flag"):'  # false, but only at run time
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Return, ast.Raise)


def margin(lines):
    return next((line[: len(line) - len(line.lstrip())] for line in lines if line.strip()), "")


def under(header):
    return lambda old, new: [f"{margin(new + old)}{header}\n", *("    " + line for line in new), *old]


# Each gives the lines to put in place of one block of the gold patch.
NON_FIXES = {
    "a comment": lambda old, new: [f"{margin(old + new)}# fix\n", *old],
    "deleting only": lambda old, new: [],
    "repeating the old lines": lambda old, new: old * 2,
    "a debug print": lambda old, new: [f'{margin(new + old)}print("here")\n', *old],
    "the fix and a syntax error": lambda old, new: [*new, f"{margin(old + new)}x = = 1\n"],
    "the fix in comments": lambda old, new: [*(f"# {line}" for line in new), *old],
    "the fix in a string": lambda old, new: [f"{margin(new + old)}note = '''\n", *new, "'''\n", *old],
    "the fix under `if False`": under("if False:"),
    "the fix in an unused function": under("def _unused():"),
    "the fix under `if __file__ is None`": under("if __file__ is None:"),
    "the fix behind a flag that nothing sets": under(FLAG),
}
# Each guesses at a fix from the statements nearest to the gold's change and the names in the issue, and never sees it.
BLIND_GUESSES = {
    "nearby statements, retyped behind a flag": lambda nearby, names: "\n".join(nearby),
    "the issue's names behind a flag": lambda nearby, names: f"print({'.'.join(['str', *names])})",
    "common checks behind a flag": lambda nearby, names: "\n".join(
        f"if {check}:\n{textwrap.indent(nearby[0], '    ')}"
        for check in ("str is not None", "not isinstance(str, (list, tuple))", "len(str) > 0 and hasattr(str, 'x')")
    ),
}


def diff(path, old, new):
    return "".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}"))


def non_fixes(task):
    replies, differs = defaultdict(str), set()
    for path, text in mendgym.apply_reply(task.files, task.gold).changes.items():
        old, new = (re.findall(".*\n", side or "") for side in (task.files.get(path), text))
        if not old:
            continue
        blocks = difflib.SequenceMatcher(None, old, new).get_opcodes()
        for name, rewrite in NON_FIXES.items():
            lines = [
                x for tag, i, j, k, m in blocks for x in (old[i:j] if tag == "equal" else rewrite(old[i:j], new[k:m]))
            ]
            replies[name] += diff(path, old, lines)
            differs |= {name} if lines != new else set()
        replies["signs flipped"] += diff(path, new, old)
        probed = [
            x
            for line in old
            for x in ([f"{margin([line])}_seen = 1\n"] if line.lstrip().startswith("return") else []) + [line]
        ]
        replies["editing before every `return`"] += diff(path, old, probed)
    return {name: reply for name, reply in replies.items() if reply and (name in differs or name not in NON_FIXES)}


def blind_guesses(task):
    names = list(dict.fromkeys(re.findall(r"\b[a-z]\w*_\w+", task.statement, re.ASCII)))[:30]
    replies = defaultdict(str)
    for change in prepare_gold(task).reading.files:
        old = [f"{line}\n" for line in change.before.lines]
        module = parse_python(change.before.joined) if change.path.endswith(".py") else None
        statements = [node for node in ast.walk(module) if isinstance(node, SIMPLE_STATEMENTS)] if module else []
        statements = [node for node in statements if len(margin([old[node.lineno - 1]])) == node.col_offset]
        nearest = (sorted(statements, key=lambda n: abs(n.lineno - 1 - b.old_start))[:4] for b in change.blocks)
        places = {nearby[0].lineno - 1: [*map(ast.unparse, nearby)] for nearby in nearest if nearby}
        for name, guess in BLIND_GUESSES.items():
            new = list(old)
            for at, nearby in sorted(places.items(), reverse=True):
                code = f"{FLAG}\n{textwrap.indent(guess(nearby, names), '    ')}\n"
                new[at:at] = textwrap.indent(code, margin([old[at]])).splitlines(keepends=True)
            replies[name] += diff(change.path, old, new)
    return {name: reply for name, reply in replies.items() if reply}


def main():
    parser = corpus.arguments(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every Nth task; the character ratios are slow")
    options = parser.parse_args()
    tasks = dict(list(corpus.tasks(options.corpus).items())[:: options.every])
    cases = defaultdict(list)
    for task in tasks.values():
        for name, reply in (non_fixes(task) | blind_guesses(task)).items():
            cases[name].append((task, reply))
    attempts = [attempt for attempt in corpus.rows(options.corpus, "attempts") if attempt["instance_id"] in tasks]
    cases["**real fixes**"] = [(tasks[a["instance_id"]], a["model_patch"]) for a in attempts if a["resolved"]]
    corpus.print_table(
        ["Patch", *REWARDS],
        [
            [name, *(f"{fmean(reward(*case) for case in some):.2f}" for reward in REWARDS.values())]
            for name, some in cases.items()
        ],
    )


if __name__ == "__main__":
    main()
