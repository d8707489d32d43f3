import subprocess
import sys
from pathlib import Path

import pytest
from degenerate import REPLIES

from mendgym import PatchError, apply_reply
from mendgym.patch.model import MAX_FILE_CHARS, MAX_HUNKS, MAX_REPLY_CHARS, MAX_UNWRITTEN_LINES


def hunks(count):
    return "--- a/m\n+++ b/m\n" + "".join(f"@@ -{2 * n + 1} +{2 * n + 1} @@\n-{2 * n}\n+new\n" for n in range(count))


def test_the_stated_limits_are_reached_and_then_refused():
    files = {"m": "".join(f"{n}\n" for n in range(2 * MAX_HUNKS + 2))}
    for known, reply in (
        (files, hunks(MAX_HUNKS - 1)),
        (files, "x" * (MAX_REPLY_CHARS - 100) + "\n" + hunks(1)),
        ({"m": "0\n".ljust(MAX_FILE_CHARS)}, hunks(1)),
    ):
        assert apply_reply(known, reply).changes["m"].startswith("new\n")
    for known, reply in (
        (files, hunks(MAX_HUNKS + 1)),
        (files, "x" * MAX_REPLY_CHARS + "\n" + hunks(1)),
        ({"m": "0\n".ljust(MAX_FILE_CHARS + 1)}, hunks(1)),
    ):
        with pytest.raises(PatchError, match=r"limit is|more than") as refusal:
            apply_reply(known, reply)
        assert refusal.value.kind == "too_large"


def test_naming_a_large_file_again_and_again_is_refused():
    copy = "diff --git a/m b/m{0}\nsimilarity index 100%\ncopy from m\ncopy to m{0}\n"
    files = {"m": "x = 1\n" * (MAX_UNWRITTEN_LINES // 2)}
    assert len(apply_reply(files, copy.format(1) + copy.format(2)).changes) == 2
    with pytest.raises(PatchError, match="copies or deletes too much"):
        apply_reply(files, "".join(map(copy.format, range(3))))


@pytest.mark.slow
def test_no_short_reply_takes_much_memory():
    program = """
import resource, mendgym
from support import diff
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
nested = "def f():\\n" + "".join(f"{' ' * n}try: return 1\\n{' ' * n}finally:\\n" for n in range(1, 20)) + " " * 20 + "x = 1\\n"
for path, text in (("n.py", nested), ("n.toml", "a." * 30_000 + "a = 1\\n"), ("n.js", "[" * 2_000_000 + "\\n")):
    print(mendgym.score(mendgym.Task(id="t", gold=diff({}, {path: "x = 1\\n"})), diff({}, {path: text})).reward < 0.5)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=Path(__file__).parents[1]
    )
    assert done.stdout.split() == ["True"] * 3, done.stderr


@pytest.mark.long
def test_degenerate_replies_get_a_verdict_and_earn_little():
    done = subprocess.run([sys.executable, Path(__file__).with_name("degenerate.py")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-300:] + done.stderr[-2000:]
    rewards = [float(line.split("\t")[2]) for line in done.stdout.splitlines()]
    assert len(rewards) == len(REPLIES)
    assert max(rewards) < 0.5
