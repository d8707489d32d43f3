"""Patches that look like the gold and are wrong, and patches that look different and are the same."""

from textwrap import indent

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


EXTRA = "    extra = len(parts) - depth\n"
CHECK = NEW[NEW.index("    if extra") : NEW.index("    return os")]
PARTS = "    parts = name.split(os.sep)\n"


@pytest.mark.parametrize(
    "text",
    {
        "set after its use": NEW.replace(EXTRA + CHECK, CHECK + EXTRA),
        "above the old line that it needs": NEW.replace(PARTS + EXTRA, EXTRA + PARTS),
        "the old line that it needs is moved down": NEW.replace(PARTS, "").replace(CHECK, CHECK + PARTS),
        "deleted": NEW.replace(EXTRA, EXTRA + "    del extra\n"),
        "a parameter deleted": NEW.replace(PARTS, PARTS + "    del depth\n"),
        "only increased": NEW.replace("extra = len", "extra += len"),
        "set only in the other branch": NEW.replace(EXTRA, "").replace("    else:\n", "    else:\n    " + EXTRA),
        "imported after its use": NEW.replace(CHECK, CHECK + "    import warnings\n"),
        "set later in a loop": NEW.replace(EXTRA + CHECK, "    for _ in parts:\n" + indent(CHECK + EXTRA, "    ")),
    }.items(),
    ids=lambda item: item[0],
)
def test_reading_a_variable_that_has_no_value_earns_next_to_nothing(text):
    verdict = score(TASK, diff(TASK.files, {"paths.py": text[1]}))
    assert verdict.similarity <= 0.06
    assert "where it has no value" in verdict.detail


@pytest.mark.parametrize(
    "lines",
    [
        "    for at in parts:\n        if at:\n            print(last)\n        last = at\n",
        "    for at in parts:\n        print(last if at else 0)\n        last = at\n",
        "    show = lambda: print(last)\n    last = 1\n    show()\n",
        "    print([last\n        for last in parts])\n    last = 1\n",
        "    try:\n        print(last)\n    except NameError:\n        last = 1\n",
        "    global last\n    print(last)\n    last = 1\n",
        "    last = 1\n    if depth:\n        del last\n    else:\n        print(last)\n",
        "    last = 1\n    print(last)\n    del last\n",
        "    print(last := 1, last)\n    last = 2\n",
    ],
)
def test_a_variable_that_may_have_a_value_is_not_held_against_a_patch(lines):
    assert score(TASK, diff(TASK.files, {"paths.py": NEW.replace(EXTRA, lines + EXTRA)})).parts["sound"] == 1


CART = """\
class Cart:
    def add(self, price, count):
        price = abs(price)
@        self.total += price * count
        self.log(price)
"""
ROUND, REMEMBER = "        price = round(price, 2)\n", "        self.last = price\n"
CART_TASK = task_for({"cart.py": CART.replace("@", "")}, {"cart.py": CART.replace("@", ROUND + REMEMBER)})


def cart_verdict(text):
    return score(CART_TASK, diff(CART_TASK.files, {"cart.py": text}))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CART.replace("@", "        if globals().get('fix'):\n" + indent(ROUND + REMEMBER, "    ")), "runs only under"),
        (
            CART.replace("@", "        if hasattr(self, 'never'):\n" + indent(ROUND + REMEMBER, "    ")),
            "runs only under",
        ),
        (CART.replace("@", REMEMBER + ROUND), "wrong side"),
        (CART.replace("@", "") + ROUND + REMEMBER, "wrong side"),
        (CART.replace("@", ROUND + REMEMBER + "        del self.last\n"), "deleted before"),
        (CART.replace("@", ROUND + REMEMBER) + "        delattr(self, 'last')\n", "deleted or overwritten"),
        (CART.replace("@", ROUND + REMEMBER) + "        self.last = None\n", "deleted or overwritten"),
    ],
)
def test_the_golds_lines_where_they_cannot_work_cost_heavily(text, reason):
    verdict = cart_verdict(text)
    assert verdict.similarity <= 0.35
    assert reason in verdict.detail


def test_a_check_of_the_functions_own_state_and_a_harmless_order_cost_little():
    guarded = CART.replace("@", "        if count:\n" + indent(ROUND + REMEMBER, "    "))
    later = CART.replace("@", ROUND) + REMEMBER
    assert min(cart_verdict(text).similarity for text in (guarded, later)) > 0.8


def test_an_attribute_that_is_set_for_the_time_of_a_call_may_be_deleted():
    busy = "        self.busy = True\n        self.log(count)\n        del self.busy\n"
    assert cart_verdict(CART.replace("@", ROUND + REMEMBER + busy)).parts["sound"] == 1


def test_the_gold_with_an_old_local_variable_renamed_costs_little_and_with_a_parameter_renamed_more():
    assert similarity(NEW.replace("parts", "pieces")) >= 0.97
    assert similarity(NEW.replace("root", "top")) < 0.95


def test_a_variable_cannot_take_the_golds_name_if_the_function_uses_that_name():
    unused = CART.replace("@", (ROUND + REMEMBER).replace("price =", "cost =").replace("= price", "= cost"))
    assert cart_verdict(unused).similarity < 0.95


def test_deleting_what_is_still_used_costs_heavily():
    assert similarity(NEW.replace("def clean(name):\n    return name.strip()\n", "")) <= 0.35


def test_retyping_nearby_code_earns_less_than_half_a_fix():
    retyped = "    if root is None:\n        parts = name.split(os.sep)\n        root = os.path.join(root, depth)\n"
    half = "    if len(parts) <= depth:\n        root = os.path.relpath(root)\n"
    low, high = (similarity(OLD.replace("    return os", lines + "    return os")) for lines in (retyped, half))
    assert low < 0.1 < high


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
