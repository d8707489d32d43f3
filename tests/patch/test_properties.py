"""Any edit survives render then apply, and mendgym and git read each other's diffs alike."""

import contextlib
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import DATA, git, read_files, read_rows, write_files

from mendgym import PatchError, apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text

AWKWARD = [
    "", " ", "a", "b", "    a", "\ta", "a\r", "-- a/x", "++ b/x", "@@ -1 +1 @@", "```", "</think>", "<answer>", "\x0c",
    "\\ No newline at end of file", "<<<<<<< SEARCH", "*** Begin Patch", "1 | a", "é\u2028", "\ufeffa", "- a", "\udce9",
]  # fmt: skip
lines = st.lists(st.sampled_from(AWKWARD), max_size=25)
paths = st.sampled_from(["f.txt", "a/f.txt", "b/b/g", "with space.py", "ünï.txt", 'q"uote', "x b/y"])


@st.composite
def edits(draw):
    before, after = {}, {}
    for path in draw(st.sets(paths, min_size=1, max_size=3)):
        old = draw(lines)
        new = list(old)
        for _ in range(draw(st.integers(0, 3))):
            at = draw(st.integers(0, len(new)))
            new[at : at + draw(st.integers(0, 2))] = draw(lines)[:3]
        fate = draw(st.sampled_from(["edit"] * 4 + ["create", "delete", "rename"]))
        if fate != "create":
            before[path] = "\n".join(old) + draw(st.sampled_from(["\n", ""]))
        if fate != "delete":
            after[path + ".new" * (fate == "rename")] = "\n".join(new) + draw(st.sampled_from(["\n", ""]))
    assume(before != after)
    return before, after


def render(before, after):
    pairs = [(p, p if p in after else p + ".new" if p + ".new" in after else None) for p in before]
    pairs += [(None, p) for p in after if p not in {target for _, target in pairs}]
    changes = (FileChange(s, t, Text.of(before.get(s, "")), Text.of(after.get(t, ""))) for s, t in pairs)
    return "".join(c.render() for c in changes if c.source != c.target or c.before != c.after)


def patched(before, reply, **options):
    return {p: text for p, text in (before | apply_reply(before, reply, **options).changes).items() if text is not None}


@settings(max_examples=600)
@given(edits())
def test_any_edit_survives_render_then_apply(edit):
    before, after = edit
    diff = render(before, after)
    assert patched(before, diff, strict=True) == after
    assert patched(before, f"<think>Hm.</think>\nHere:\n```diff\n{diff}```\n- done\n") == after


@settings(max_examples=120)
@given(edits())
@pytest.mark.slow
def test_git_and_mendgym_read_each_others_diffs(edit):
    before, after = edit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, before)
        git(folder, "init", "-q")
        git(folder, "add", "-A")
        base = git(folder, "write-tree").strip()
        git(folder, "apply", "--whitespace=nowarn", stdin=apply_reply(before, render(before, after)).diff)
        assert read_files(folder) == after
        git(folder, "add", "-A")
        assert patched(before, git(folder, "diff", "--cached", "-M", base), strict=True) == after


def test_long_texts_are_diffed_exactly():
    for seed in range(30):
        rng = random.Random(seed)
        old = [f"line {rng.randrange(3_000)}" for _ in range(2_000)]
        new = list(old)
        for _ in range(12):
            at, source = rng.randrange(len(new)), rng.randrange(len(old))
            new[at : at + rng.randrange(5)] = old[source : source + rng.randrange(30)]
        rebuilt, blocks = list(old), changed_blocks(old, new)
        for block in reversed(blocks):
            rebuilt[block.old_start : block.old_end] = new[block.new_start : block.new_end]
        assert rebuilt == new
        assert sum(block.old_end - block.old_start for block in blocks) <= 12 * 4


def test_a_damaged_reply_is_refused_or_gives_a_diff_that_means_the_same():
    rng, applied_count = random.Random(0), 0
    cases = read_rows(DATA / "apply-cases.jsonl")
    for _ in range(8_000):
        case = rng.choice(cases)
        parts = case["completion"].split("\n")
        for _ in range(rng.randrange(1, 4)):
            at, other = rng.randrange(len(parts)), rng.choice(rng.choice(cases)["completion"].split("\n"))
            parts[at : at + 1] = rng.choice([[], [other], [parts[at], other], [parts[at][1:]], [" " + parts[at]]])
            parts = parts or [""]
        with contextlib.suppress(PatchError):
            applied = apply_reply(case["files"], "\n".join(parts))
            applied_count += 1
            try:
                assert apply_reply(case["files"], applied.diff, strict=True).changes == applied.changes
            except PatchError as error:
                raise AssertionError(applied.diff) from error
    assert applied_count > 1_000
