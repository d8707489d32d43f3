"""Patches that look like the gold and are wrong, and patches that look different and are the same."""

import pytest
from support import diff, task_for

from mendgym import score

OLD = """\
import os


def clean(name):
    return name.strip()


def locate(root, name, depth):
    name = clean(name)
    parts = name.split(os.sep)
    return os.path.join(root, name)
"""
NEW = OLD.replace("import os\n", "import os\nimport warnings\n").replace(
    "    return os.path.join(root, name)\n",
    """\
    extra = len(parts) - depth
    if extra > 0:
        warnings.warn(f"{extra} levels too deep", stacklevel=2)
    else:
        root = os.path.relpath(root, os.curdir)
    return os.path.join(root, name)
""",
)
TASK = task_for({"paths.py": OLD}, {"paths.py": NEW})


def similarity(text):
    assert text not in (OLD, NEW)
    return score(TASK, diff(TASK.files, {"paths.py": text})).similarity


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("if extra > 0", "if not extra > 0"),
        ("extra > 0", "extra <= 0"),
        ("extra > 0", "extra > 1"),
        ("len(parts) - depth", "len(parts) + depth"),
        ("len(parts) - depth", "depth - len(parts)"),
        ("(root, os.curdir)", "(os.curdir, root)"),
    ],
)
def test_a_slip_costs_a_clear_margin(right, wrong):
    assert 0.4 < similarity(NEW.replace(right, wrong)) < 0.8


def test_the_same_program_in_other_words_costs_little_but_is_not_the_gold():
    warn, _, move = NEW.split("\n")[13:16]
    flipped = NEW.replace(f"extra > 0:\n{warn}\n    else:\n{move}", f"not extra > 0:\n{move}\n    else:\n{warn}")
    assert 0.97 <= similarity(NEW.replace("extra", "surplus")) < 1
    assert 0.86 <= similarity(flipped) < 1


@pytest.mark.parametrize(
    "text",
    [NEW.replace("import warnings\n", ""), NEW.replace("- depth", "- max_depth"), NEW + "raise ImportError\n"],
    ids=["a missing import", "an undefined name", "a module that raises"],
)
def test_what_cannot_run_earns_next_to_nothing(text):
    assert similarity(text) <= 0.06


def test_deleting_what_is_still_used_costs_heavily():
    assert similarity(NEW.replace("def clean(name):\n    return name.strip()\n", "")) <= 0.35


def test_retyping_nearby_code_earns_less_than_half_a_fix():
    retyped = "    if root is None:\n        parts = name.split(os.sep)\n        root = os.path.join(root, depth)\n"
    half = "    if len(parts) <= depth:\n        root = os.path.relpath(root)\n"
    low, high = (similarity(OLD.replace("    return os", lines + "    return os")) for lines in (retyped, half))
    assert low < 0.15 < high


@pytest.mark.parametrize(
    ("path", "template", "right", "broken"),
    [
        ("a.js", "function f(x) {\n  return @;\n}\n", "x ?? 2", "x + * 2"),
        ("a.ts", "function f(x: number): number {\n  return @;\n}\n", "x as number", "x as"),
        ("a.go", "package a\n\nfunc f(x int) int {\n\treturn @\n}\n", "x + 2", "x x"),
        ("a.rs", "fn f(x: i32) -> i32 {\n    @\n}\n", "x + 2", "let = x"),
        ("A.java", "class A {\n  int f(int x) {\n    return @;\n  }\n}\n", "x + 2", "x +"),
        ("a.c", "int f(int x) {\n  return @;\n}\n", "x + 2", "x + / 2"),
    ],
)
def test_syntax_is_checked_even_where_the_brackets_match(path, template, right, broken):
    before, gold, good, bad = ({path: template.replace("@", code)} for code in ("x", "x + 1", right, broken))
    task = task_for(before, gold)
    assert [score(task, diff(before, after)).outcome for after in (good, bad)] == ["scored", "syntax_error"]
