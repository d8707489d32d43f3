"""Hard replies, each with the files that it must give or a refusal. The cases in tests/data are model-written."""

import pickle

import pytest
from support import DATA, read_rows

from mendgym import PatchError, apply_reply

CODE = "def f(x):\n    y = x + 1\n    return y\n\n\ndef g(x):\n    return x * 2\n"
FIXED = CODE.replace("x + 1", "x + 2")
FILES = {"pkg/m.py": CODE}
HEAD = "--- a/pkg/m.py\n+++ b/pkg/m.py\n"
HUNK = "@@ -1,3 +1,3 @@\n def f(x):\n-    y = x + 1\n+    y = x + 2\n     return y\n"
DIFF = HEAD + HUNK
DRAFT = DIFF.replace("x + 2", "x + 3")


def block(old, new, path="pkg/m.py"):
    return f"{path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


@pytest.mark.parametrize("case", read_rows(DATA / "apply-cases.jsonl"), ids=lambda case: case["name"])
def test_hard_reply(case):
    if case["expect"] is None:
        with pytest.raises(PatchError):
            apply_reply(case["files"], case["completion"])
    else:
        assert apply_reply(case["files"], case["completion"]).changes == case["expect"]


@pytest.mark.parametrize(
    "reply",
    [
        f"<answer>\n{DIFF}</answer>",
        f"<answer>{DIFF.rstrip()}</answer>",
        f"<think>use <answer> tags\n{DRAFT}</think><answer>```diff\n{DIFF}```</answer>",
        f"{DRAFT}\nNo.\n<solution>\n{DIFF}</solution>\nDone.",
        f"<answer>\n{DRAFT}</answer>\nOn reflection:\n<answer>\n{DIFF}</answer>",
        f"<patch>\n{DIFF}</patch>",
        f"<think>\n{DRAFT.rstrip()}</think>\n{DIFF}",
        f"<think>a</think>\n```diff\n{DIFF}```\n<think>\n{DRAFT}</think>",
        f"```diff\n{DIFF}```\nThe parser now drops `</think>` and `<answer>`.",
        f"~~~diff\n{DIFF}~~~",
        f"From 1 Mon Sep 17\nSubject: fix\n---\n pkg/m.py | 2 +-\n\n{DIFF}-- \n2.39.5\n",
        f"```python\nprint(1)\n```\n```\n{DIFF}```",
        DIFF.replace("a/pkg", "pkg").replace("b/pkg", "pkg"),
        DIFF.replace("--- a/pkg/m.py", "--- pkg/m.py.orig").replace("b/pkg", "pkg"),
        "\ufeff" + DIFF,
        block("    y = x + 1\n", "    y = x + 2\n"),
        block("    y = x + 1\n", "    y = x + 2\n", "```python\n### pkg/m.py") + "```",
        block("    y = x + 1\n", "    y = x + 2\n", "**File: `pkg/m.py`**"),
        block("    y = x + 1\n", "    y = x + 9\n") + block("    y = x + 9\n", "    y = x + 2\n", ""),
    ],
)
def test_the_answer_is_found_and_needs_no_repair(reply):
    assert apply_reply(FILES, reply, strict=True).changes == {"pkg/m.py": FIXED}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (DIFF.replace("-1,3 +1,3", "-1,9 +1,9"), "counts"),
        (DIFF.replace("-1,3 +1,3", "-5,3 +5,3"), "line_number"),
        (DIFF.replace("\n", "\r\n"), "line_endings"),
        (DIFF.replace("\n", "\r"), "line_endings"),
        (DIFF.replace("return y", "return y  "), "trailing_space"),
        (DIFF.replace("    ", "  "), "indentation"),
        (DIFF.replace("    ", "\t"), "indentation"),
        (DIFF.replace(" def f", "def f"), "context_marker"),
        (DIFF.replace(" def f", "def f").replace("     return", "    return"), "indentation"),
        (HEAD + "@@ -1,2 +1,2 @@\n 1 def f(x):\n-2     y = x + 1\n+2     y = x + 2\n", "gutter"),
        (HEAD + "@@ -1,2 +1,2 @@\n 1 | def f(x):\n-2 |     y = x + 1\n+  |     y = x + 2\n", "gutter"),
        (HEAD + "@@ -1,3 +1,3 @@\n def f(x):\n \n-    y = x + 1\n+    y = x + 2\n", "blank_lines"),
        (DIFF.replace("pkg/m.py", "m.py"), "path"),
        (DIFF.replace("pkg/m.py", "src/other.py"), "path"),
        ("--- /testbed/pkg/m.py\n+++ /testbed/pkg/m.py\n" + HUNK, "path"),
        (HUNK, "path"),
        (DIFF + DIFF, "duplicate"),
    ],
)
def test_each_leniency_is_recorded_and_strict_mode_allows_none(reply, kind):
    applied = apply_reply(FILES, reply)
    assert applied.changes == {"pkg/m.py": FIXED}
    assert kind in [repair.kind for repair in applied.repairs]
    with pytest.raises(PatchError):
        apply_reply(FILES, reply, strict=True)


def new_file(path, header=""):
    return f"{header}--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("", "abstained"),
        ("I cannot fix it.\n```diff\n```", "abstained"),
        ("<answer></answer>", "abstained"),
        (f"<think>\n{DIFF}</think>", "abstained"),
        ("Try a larger number.", "malformed"),
        (f"<answer>\n{DIFF}</solution>", "malformed"),
        (HEAD + "-    y = x + 1\n+    y = x + 2\n", "malformed"),
        ("diff --git a/x.png b/x.png\nBinary files a/x.png and b/x.png differ\n", "malformed"),
        (f"<answer>\n```diff\n{DIFF}```\n", "truncated"),
        (f"```diff\n{DIFF}```\nAnd:\n```diff\n", "truncated"),
        (HEAD + "@@ -1,3 +1,3 @@\n def f(x):\n-    y = x + 1\n", "truncated"),
        (DIFF + "--- a/b.py\n+++ b/b.py\n", "truncated"),
        ("*** Begin Patch\n*** Update File: pkg/m.py\n-    return y\n+    return 1\n", "truncated"),
        (DIFF.replace("x + 2", "x + 1"), "no_change"),
        (block("    return y\n", "    return y\n"), "no_change"),
        (f"```diff\n{DRAFT}{DIFF}```", "ambiguous"),
        (HEAD + "@@ -2,6 +2,7 @@\n+    z = 1\n```", "ambiguous"),
        (new_file("b/pkg/m.py"), "does_not_apply"),
        (new_file("b/pkg"), "does_not_apply"),
        (new_file("b/pkg/m.py/x"), "does_not_apply"),
        (block("y = x\n", "y = z\n"), "does_not_apply"),
        (HEAD + "@@ -1,3 +1,3 @@\n def f(x):\n-    y = x + 1\n+    y = 1\n return y\n", "does_not_apply"),
        (new_file("/etc/x"), "unsafe_path"),
        (new_file("b/.git/hooks/pre-commit"), "unsafe_path"),
        (new_file("b/sub/.GIT/config"), "unsafe_path"),
        (new_file("b/..\\x"), "unsafe_path"),
        (new_file("C:\\x"), "unsafe_path"),
        (new_file("b/x", "diff --git a/x b/x\nnew file mode 120000\n"), "unsafe_path"),
        pytest.param("x" * 4_000_001, "too_large", id="long reply"),
        pytest.param(HEAD + HUNK * 5_001, "too_large", id="many hunks"),
    ],
)
def test_refusals_are_named(reply, kind):
    with pytest.raises(PatchError) as refusal:
        apply_reply(FILES, reply)
    assert refusal.value.kind == kind


def message(files, reply):
    with pytest.raises(PatchError) as refusal:
        apply_reply(files, reply)
    return str(pickle.loads(pickle.dumps(refusal.value)))


def test_a_mismatch_shows_the_nearest_real_lines():
    text = message(FILES, DIFF.replace("-    y = x + 1", "-    y = x - 1"))
    assert "'    y = x - 1' at line 2" in text
    assert "2 |     y = x + 1\n3 |     return y" in text


def test_a_mismatch_spells_out_invisible_characters():
    assert "\\xa0" in message({"pkg/m.py": CODE.replace("x + 1", "x\xa0+ 1")}, DIFF)


def test_already_applied_is_told_apart_from_not_found():
    assert "already applied" in message({"pkg/m.py": FIXED}, DIFF)


def test_an_ambiguous_match_lists_the_places():
    assert "lines 2, 9" in message({"pkg/m.py": CODE + CODE}, block("    y = x + 1\n", ""))


def test_a_wrong_path_that_fits_two_files_is_refused():
    assert "a/m.py, b/m.py" in message({"a/m.py": CODE, "b/m.py": CODE}, DIFF)


def test_a_mode_change_is_a_change():
    reply = "diff --git a/pkg/m.py b/pkg/m.py\nold mode 100644\nnew mode 100755\n"
    applied = apply_reply(FILES, reply)
    assert (applied.changes, applied.executable, applied.diff) == ({}, {"pkg/m.py": True}, reply)


def test_an_empty_file_with_a_quoted_name():
    reply = 'diff --git "a/\\303\\274" "b/\\303\\274"\nnew file mode 100644\n'
    assert apply_reply({}, reply).changes == {"ü": ""}


def test_a_copy_keeps_its_source():
    reply = "diff --git a/pkg/m.py b/n.py\ncopy from pkg/m.py\ncopy to n.py\n--- a/pkg/m.py\n+++ b/n.py\n" + HUNK
    assert apply_reply(FILES, reply).changes == {"n.py": FIXED}


@pytest.mark.parametrize("line", ["```", "```diff", "<think>", "</think>", "@@", "+x", "--- a", "<<<<<<< SEARCH", "x"])
@pytest.mark.parametrize("prefix", ["", HEAD + "@@ -1 +1 @@\n"])
def test_a_degenerate_reply_is_refused(prefix, line):
    with pytest.raises(PatchError):
        apply_reply(FILES, prefix + (line + "\n") * 100_000)


OTHER = "@@ -6,2 +6,2 @@\n def g(x):\n-    return x * 2\n+    return x * 3\n"


@pytest.mark.parametrize(
    "reply",
    [
        *(
            f"{start}\n{HEAD}{OTHER}{end}\n{DIFF}"
            for start, end in [("[THINK]", "[/THINK]"), ("<Think>", "</Think>"), ("◁think▷", "◁/think▷")]
        ),
        f"<|channel|>analysis<|message|>\n{HEAD}{OTHER}<|end|><|channel|>final<|message|>{DIFF}",
        f"Try:\n{HEAD}{OTHER}\n- no, g is fine.</think>\n{DIFF}",
        f"```diff\n{DIFF}```\nThis strips the <think> tag.",
        f"```diff\n{DIFF}```<|im_end|>",
        f"```diff\n{DIFF}```\nThat is:\n```diff\n-    y = x + 1\n+    y = x + 2\n```",
        f"<answer>```diff\n{HEAD}@@ -2 +2 @@\n-    y = x + 1\n+    y = x + 2```</answer>",
        f"<diff>\n{DIFF}</diff>",
        block("y = x + 1\n", "    y = x + 2\n"),
        block("y = x + 1\n    return y\n", "y = x + 2\n    return y\n"),
    ],
)
def test_more_spellings_of_the_same_fix(reply):
    assert apply_reply(FILES, reply).changes == {"pkg/m.py": FIXED}


@pytest.mark.parametrize(
    "label",
    ["### New file: u.py", "Create a file named u.py", "<file>u.py</file>", '"u.py"', "u.py (new file)", "In `u.py`:"],
)
def test_prose_does_not_become_a_file_name(label):
    reply = block("    y = x + 1\n", "    y = x + 2\n") + block("", "x = 1\n", label)
    assert apply_reply(FILES, reply).changes == {"pkg/m.py": FIXED, "u.py": "x = 1\n"}


@pytest.mark.parametrize(
    ("before", "reply", "after"),
    [
        (
            "{\n    404: 'a',\n}\n",
            "@@ -1,2 +1,3 @@\n 1 | {\n 2 |     404: 'a',\n+    500: 'b',\n",
            "{\n    404: 'a',\n    500: 'b',\n}\n",
        ),
        ("a\nb\n", "@@ -1,2 +1,3 @@\n 1 a\n-2 b\n+2 c\n+d\n", "a\nc\nd\n"),
        ("a\nb\n", "@@ -1,2 +1,5 @@\n a\n+c\n\n+d\n b\n", "a\nc\n\nd\nb\n"),
        ("a\n", "@@ -1 +1,2 @@\n a\n+/*\n+ * hi\n+ */\n", "a\n/*\n * hi\n */\n"),
        ("x\n# 1\nx\n# 2\n", "```diff\n@@ -1 +1 @@\n-x\n+y\n # 2\n```", "x\n# 1\ny\n# 2\n"),
        (
            "y\na\nx\ny\n",
            "*** Begin Patch\n*** Update File: f\n@@\n a\n-x\n+X\n@@\n-y\n+Y\n*** End Patch",
            "y\na\nX\nY\n",
        ),
        ("", "--- /dev/null\n+++ b/f (new file)\n@@ -0,0 +1,3 @@\n+a\n\n+b\n", "a\n\nb\n"),
    ],
)
def test_no_line_is_lost_or_mangled(before, reply, after):
    assert apply_reply({"f": before}, reply).changes == {"f": after}


@pytest.mark.parametrize(
    "reply",
    [
        f"```diff\n{DIFF}```\nand\n```diff\n def g(x):\n-    return x * 2\n+    return x * 3\n```",
        block("    y = x + 1\n", "    y = x + 2\n") + "\nb.py\n<<<<<<< SEA",
        block("    y = x + 1\n", "    y = x + 2\n") + "```python\nb.py\n",
        "--- a/c.py\n+++ b/d.py\n" + DIFF,
        f"```diff\n{DIFF}+++ b/b.py\n{OTHER}```",
        "```diff\n--- /dev/null\n+++ b/n.py\n@@ -0,0 +1 @@\n+x = 1\ndef h():\n    pass\n```",
    ],
)
def test_part_of_a_reply_is_never_applied_without_the_rest(reply):
    with pytest.raises(PatchError):
        apply_reply(FILES | {"c.py": "c\n"}, reply)
