"""The prompt that shows only the broken functions, and the short replies to it."""

import pytest
from support import mendgym, read_rows, task_for, write_rows

from mendgym import apply_reply
from mendgym.kinds.repository.oracle import oracle_prompt, oracle_reply
from mendgym.sources.taskfile import task_to_row

CODE = """\
LIMIT = 3


def first(x):
    x += 1
    return x


class Box:
    def second(self, x):
        x += 1
        print(x)
        x += 1
        return x
"""
GO = "package p\n\nfunc (b *Box) Size() int {\n\treturn 1\n}\n\nfunc Other() int {\n\treturn 1\n}\n"


def changed(old, new, path="m.py", code=CODE, **fields):
    assert code.count(old) == 1
    return task_for({path: code}, {path: code.replace(old, new)}, **fields)


@pytest.mark.parametrize(
    ("task", "hunk"),
    [
        (changed("1\n    return x", "1\n    return -x"), "@@ def first\n-    return x\n+    return -x\n"),
        (changed("print(x)\n", "print(x)\n        x = 0\n"), "@@ class Box\n@@ def second\n         print(x)\n+        x = 0\n"),
        (changed("1\n        return", "2\n        return"), "@@ class Box\n@@ def second\n         print(x)\n-        x += 1\n+        x += 2\n"),
        (changed("3", "4"), "@@\n-LIMIT = 3\n+LIMIT = 4\n"),
        (changed("1\n}\n\n", "2\n}\n\n", "m.go", GO), "@@ func (b *Box) Size\n-\treturn 1\n+\treturn 2\n"),
    ],
    ids=["a line that another function has too", "a new line", "a line that is there twice", "no function", "Go"],
)  # fmt: skip
def test_the_reply_is_the_gold_patch_with_the_least_context(task, hunk):
    reply = oracle_reply(task)
    assert reply.split("\n", 2)[2] == f"{hunk}*** End Patch"
    assert apply_reply(task.files, reply).changes == apply_reply(task.files, task.gold).changes


def test_the_prompt_has_the_function_and_the_statements_title_and_end():
    statement = "It is wrong\n\n```python\n" + "set_up()\n" * 50 + "second(1)\n```\n\nI got 3.\n"
    prompt = oracle_prompt(changed("print(x)", "print(-x)", statement=statement), 160, len)
    assert prompt.startswith("It is wrong\n...\nset_up()\nsecond(1)\nI got 3.\n\n```\n    def second(")
    assert prompt.endswith("*** Update File: m.py\n@@ class Box\n@@ def second\n-old\n+new\n*** End Patch")
    assert ("def first" in prompt, "-x" in prompt) == (False, False)


def test_it_is_shown_only_when_it_is_asked_for(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(changed("print(x)", "print(-x)", statement="Wrong."))])
    for name, flags in {"plain": [], "compact": ["--compact"], "oracle": ["--oracle"]}.items():
        mendgym("prompt", tasks, *flags, "-o", tmp_path / f"{name}.jsonl")
        assert ("def first" in read_rows(tmp_path / f"{name}.jsonl")[0]["prompt"]) is (name != "oracle")
