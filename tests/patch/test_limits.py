import subprocess
import sys
from pathlib import Path

import pytest
from degenerate import REPLIES

from mendgym import PatchError, apply_reply
from mendgym.patch.model import MAX_FILE_CHARS, MAX_HUNKS, MAX_REPLY_CHARS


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


@pytest.mark.slow
def test_degenerate_replies_get_a_verdict_and_earn_little():
    done = subprocess.run([sys.executable, Path(__file__).with_name("degenerate.py")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-300:] + done.stderr[-2000:]
    rewards = [float(line.split("\t")[2]) for line in done.stdout.splitlines()]
    assert len(rewards) == len(REPLIES)
    assert max(rewards) < 0.5
