"""Repositories: what solve, filter and statements ask a model, and what they write."""

import sys

from behaviour.harness import (
    ask,
    bash,
    call,
    commit,
    cut_off,
    diff,
    edit,
    keep_rows,
    mendgym,
    solve,
    write_files,
    write_rows,
)

SOURCE = "shop/prices.py"
FILES = {
    "shop/__init__.py": "",
    SOURCE: "def scale(x):\n    return x\n\n\ndef price(count):\n    return scale(count) + 3\n",
    "shop/names.py": "def shout(name):\n    return name.upper()\n",
    "tests/test_prices.py": "from shop.prices import scale\n\n\ndef test_scale():\n    assert scale(5) == 5\n",
}
FAILING = {"tests/test_bug.py": "from shop.prices import price\n\n\ndef test_price():\n    assert price(2) == 6\n"}
ISSUE = "Fix price, which adds 3 instead of multiplying by 3\n\nprice(2) gives 5 and should give 6."
FIX, WRONG = edit(FILES, SOURCE, ("+ 3", "* 3")), edit(FILES, SOURCE, ("+ 3", "* 4"))
MISPLACED = FIX.replace("scale(count) + 3", "rescale(count, 2) - 40")
MISTAKES = [
    "<show>shout</show>\n<show>shop/prices.py:1-2</show>\n<show>absent</show>",
    MISPLACED,
    cut_off(FIX[:40]),
    edit(FILES, SOURCE, ("+ 3", "* * 3")),
    edit(FILES, SOURCE, ("def scale", "import absent\ndef scale")),
    WRONG,
    WRONG,
    edit(FILES, SOURCE, ("return x\n", "return x + 1\n")),
    edit(FILES, SOURCE, ("+ 3", "+ 3 + 0")),
    edit(FILES, SOURCE, ("scale(count) + 3", "__import__('os')._exit(0)")),
]
TESTS = """```python
from shop.prices import price

def test_before():
    assert price(2) == 5

def test_after():
    assert price(2) == 6
```"""


def record() -> None:
    commit("shop", FILES, "Start")
    commit("shop", FAILING | {SOURCE: FILES[SOURCE].replace("+ 3", "* 3")}, ISSUE)
    mendgym("mine shop --validate --repeats 1 -o tasks.jsonl -j 1 --python", sys.executable)
    (task,) = keep_rows("tasks.jsonl")
    _whole_replies()
    _agents()
    _checkouts()
    _filter()
    _statements(task)


def _whole_replies() -> None:
    solve("task", "tasks.jsonl", replies=[*MISTAKES, FIX], tests=[TESTS.replace("shop.prices", "shop.cost"), TESTS])
    solve("errors", "tasks.jsonl --memory errors --samples 2", replies=[MISPLACED, WRONG, FIX], tests=[TESTS])
    solve("unverified", "tasks.jsonl --memory none --no-test-generation", replies=[MISPLACED, FIX])
    mendgym("export task --to sft -o task.sft.jsonl")
    keep_rows("task.sft.jsonl")


def _agents() -> None:
    turns = [
        call("bash", command="ls -A . tests; cat shop/prices.py; false"),
        call("edit", path=SOURCE, old="absent", new="present"),
        call("edit", path=SOURCE, old="    return scale(count) + 3", new="    return scale(count) * 4"),
        call("submit"),
        "I should use a tool.",
        call("bash", command="sed -i 's/+ 3/* 3/' shop/prices.py; touch scratch.py"),
        call("submit"),
    ]
    solve("agent", "tasks.jsonl --agent --turns 5", replies=turns, tests=[TESTS])
    mendgym("export agent --to sft -o agent.sft.jsonl")
    keep_rows("agent.sft.jsonl")


def _checkouts() -> None:
    commit("checkout", FILES | FAILING, "Start")
    write_files(".", {"issue.md": ISSUE})
    replies = [WRONG, diff(FAILING, {"tests/test_bug.py": "def test_price():\n    pass\n"}), FIX]
    solve("command", "--repo checkout --test-command", "pytest -q", replies=replies)
    by_exit_code = "python -c 'from shop.prices import price; assert price(2) == 6'"
    solve("exit-code", "--repo checkout --no-test-generation --test-command", by_exit_code, replies=[WRONG, FIX])
    turns = [bash("seq 500"), WRONG, bash("submit"), bash("ls") + "\n" + bash("ls"), FIX, bash("submit")]
    flags = "--repo checkout --issue issue.md --file shop/names.py --agent --protocol text --output-chars 200"
    solve("text-agent", flags, replies=turns, tests=[TESTS])


def _filter() -> None:
    turns = [FIX, bash("submit"), WRONG, bash("submit")]
    for name, flags, replies in (
        ("similar.jsonl", "-k 3", [FIX, "No idea."]),
        ("passing.jsonl", "-k 3 --run", [FIX, WRONG, cut_off(FIX)]),
        ("by-agent.jsonl", "-k 2 --run --agent --protocol text", turns),
    ):
        ask(name, f"filter tasks.jsonl {flags}", replies=replies)
        keep_rows(name)


def _statements(task: dict[str, object]) -> None:
    spelled_out = "Write `return scale(count) * 3` in price."
    write_rows("spelled.jsonl", [task | {"problem_statement": spelled_out}])
    report = "Two items cost 5, although each costs 3. The total for two should be 6."
    ask("rewritten.jsonl", "statements spelled.jsonl --rewrite --add-interface", replies=[spelled_out, report])
    keep_rows("rewritten.jsonl")
