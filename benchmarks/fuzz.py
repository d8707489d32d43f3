"""Fuzz the reply and patch parsers with atheris. Only `PatchError` may come out of them.

Usage: fuzz.py FOLDER -max_total_time=1200        (needs atheris; further options are libFuzzer's)
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mendgym"]):
    import mendgym
    from mendgym.patch.parse import diff_text, parse_diff

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parent.parent / "tests/data").glob("*cases*.jsonl"))
    for line in path.read_text().split("\n")
    if line
]
GOLD = "--- /dev/null\n+++ b/gold.py\n@@ -0,0 +1 @@\n+x = 1\n"


def check(data):
    """The first two bytes choose the files, and the rest is the reply."""
    files = CASES[int.from_bytes(data[:2]) % len(CASES)]["files"]
    reply = data[2:].decode("utf-8", "surrogateescape")
    for read in (parse_diff, diff_text, lambda text: mendgym.apply_reply(files, text, strict=True)):
        with suppress(mendgym.PatchError):
            read(reply)
    with suppress(mendgym.PatchError):
        applied = mendgym.apply_reply(files, reply)
        assert applied.diff
        assert all(not path.startswith("/") and not {"..", ".git"} & {*path.split("/")} for path in applied.changes)
    for known in (files, {}):
        assert 0 <= mendgym.score(mendgym.Task(id="", gold=GOLD, files=known), reply).similarity <= 1


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, case in enumerate(CASES):
        (folder / f"case-{number}").write_bytes(
            number.to_bytes(2) + case["completion"].encode("utf-8", "surrogateescape")
        )
    atheris.Setup([*sys.argv, f"-artifact_prefix={folder}-", "-timeout=20"], check)
    atheris.Fuzz()
