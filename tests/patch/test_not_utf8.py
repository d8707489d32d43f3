"""Files that are not UTF-8, patched by replies that know only what a prompt or a shell showed of them."""

import json
import re

import pytest
from support import diff, mendgym, read_files, task_for, write_files

from mendgym import PatchError, apply_reply, repair_prompt, score


def saved(text, encoding):
    return text.encode(encoding).decode("utf-8", "surrogateescape")


def in_prompt(task):
    prompt = repair_prompt(task).encode().decode()
    return "".join(line + "\n" for line in re.findall(r"(?m)^\d+ \| (.*)$", prompt))


def in_shell(task):
    (text,) = task.files.values()
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def signed(sign, text):
    return "".join(sign + line + "\n" for line in text.split("\n")[:-1])


FORMATS = {
    "diff": lambda path, old, new: f"--- a/{path}\n+++ b/{path}\n@@ -9 +9 @@\n{signed('-', old)}{signed('+', new)}",
    "search": lambda path, old, new: f"{path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n",
    "envelope": lambda path, old, new: (
        f"*** Begin Patch\n*** Update File: {path}\n@@\n{signed('-', old)}{signed('+', new)}*** End Patch\n"
    ),
    "call": lambda path, old, new: json.dumps({"name": "edit", "arguments": {"path": path, "old": old, "new": new}}),
    "whole file": lambda path, old, new: json.dumps({"name": "write", "arguments": {"path": path, "content": new}}),
}
FILES = {
    "latin-1": ("shop.py", "# coding: latin-1\n# frais de dépôt\ntotal = price - fee  # café, crème\n"),
    "cp1252": ("Shop.java", '// “café”\nclass Shop { String s = "é©€"; int total = price - fee; }\n'),
    "cp1251": ("shop.c", "/* сумма */\n/* налог */\nint total = price - fee; /* сумма налог */\n"),
    "shift_jis": ("shop.rb", "# coding: shift_jis\n# 表示する\ntotal = price - fee # ソフト\n"),
    "gbk": ("shop.js", "// 一个价格\nconst total = price - fee; // 一 模块\n"),
}


@pytest.mark.parametrize("seen_in", [in_prompt, in_shell])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("encoding", FILES)
def test_a_reply_that_copies_what_it_saw_gives_the_golds_bytes(encoding, form, seen_in):
    path, text = FILES[encoding]
    before, after = ({path: saved(side, encoding)} for side in (text, text.replace("- fee", "+ fee")))
    task = task_for(before, after)
    seen = seen_in(task)
    reply = FORMATS[form](path, seen, seen.replace("- fee", "+ fee"))
    assert apply_reply(before, reply).changes == after
    assert score(task, reply).similarity == 1


def patched(text, old, new, encoding="latin-1"):
    changes = apply_reply({"a.py": saved(text, encoding)}, FORMATS["search"]("a.py", old, new)).changes
    return changes["a.py"].encode("utf-8", "surrogateescape").decode(encoding)


def test_a_declared_encoding_is_shown_and_written():
    text = "# coding: latin-1\nname = 'café'\nx = 1\n"
    assert "name = 'café'" in repair_prompt(task_for({"a.py": saved(text, "latin-1")}, {"a.py": ""}))
    assert patched(text, "x = 1\n", "x = 'thé'\n") == text.replace("x = 1", "x = 'thé'")


def test_a_reply_may_convert_the_file_to_utf8():
    text = "# coding: latin-1\nname = 'café'\n"
    reply = FORMATS["search"]("a.py", text, "name = 'café au lait'\n")
    assert apply_reply({"a.py": saved(text, "latin-1")}, reply).changes == {"a.py": "name = 'café au lait'\n"}


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("f('café', 'crème')\n", "f('crème', 'thé')\n", "f('crème', 'thé')\n"),
        ("f('caf�', 'cr�me')\n", "f('cr�me', 'caf�')\n", "f('crème', 'café')\n"),
        ("f('caf�', 'cr�me')\n", "f('caf�', 'o�')\n", "f('café', 'où')\n"),
    ],
    ids=["guessed Latin-1", "words swapped", "a word from another line"],
)
def test_words_keep_their_bytes(old, new, line):
    assert patched("# où\nf('café', 'crème')\n", old, new) == "# où\n" + line


def test_a_word_whose_ascii_letters_change_keeps_the_others():
    assert patched("# où\nx = 'café'\n", "x = 'caf�'\n", "x = 'caf�s'\n") == "# où\nx = 'cafés'\n"


def test_lines_that_look_alike_keep_their_own_bytes():
    files = {"a.c": saved("/* сумма */\n/* налог */\n/* дебет */\n", "cp1251")}
    reply = "--- a/a.c\n+++ b/a.c\n@@ -1,3 +1,2 @@\n /* ����� */\n-/* ����� */\n /* ����� */\n"
    assert apply_reply(files, reply).changes == {"a.c": saved("/* сумма */\n/* дебет */\n", "cp1251")}


def test_an_edit_of_part_of_a_line_leaves_lines_that_look_alike():
    files = {"a.c": saved("f(); /* сумма */\n/* налог */\n/* дебет */\ng();", "cp1251")}
    reply = FORMATS["call"]("a.c", "); /* ����� */\n/* ����� */\n", "1); /* ����� */\n")
    assert apply_reply(files, reply).changes == {"a.c": saved("f(1); /* сумма */\n/* дебет */\ng();", "cp1251")}


def test_an_anchor_is_found():
    files = {"a.txt": saved("café\nx\nthé\nx\n", "latin-1")}
    reply = "*** Begin Patch\n*** Update File: a.txt\n@@ th�\n-x\n+y\n*** End Patch\n"
    assert apply_reply(files, reply).changes == {"a.txt": saved("café\nx\nthé\ny\n", "latin-1")}


@pytest.mark.parametrize(("old", "new"), [("x = 2\n", "x = 'na�ve'\n"), ("# caf�\nx = 3\n", "x = 1\n")])
def test_a_refusal_is_utf8_and_no_unknown_byte_is_made_up(old, new):
    with pytest.raises(PatchError) as refusal:
        patched("# café\nx = 2\n", old, new)
    assert "�" in refusal.value.message.encode().decode()


def test_a_diff_with_the_files_own_bytes_needs_no_repair():
    before, after = {"a.py": "# coding: latin-1\nx = 'caf\udce9'\n"}, {"a.py": "# coding: latin-1\nx = 'café'\n"}
    assert apply_reply(before, diff(before, after), strict=True).changes == after


def test_the_apply_command_with_a_name_that_is_not_utf8_either(tmp_path):
    write_files(tmp_path / "d", {"caf\udce9.sh": "echo caf\udce9\r\necho 1\r\n"})
    (tmp_path / "reply").write_bytes(FORMATS["search"]("caf�.sh", "echo caf�\n", "echo -n caf�\n").encode())
    mendgym("apply", tmp_path / "reply", "--dir", tmp_path / "d")
    assert read_files(tmp_path / "d") == {"caf\udce9.sh": "echo -n caf\udce9\r\necho 1\r\n"}
