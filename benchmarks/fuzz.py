"""Fuzz the readers of replies, of test reports and of task files with atheris. Only our own errors may come out.

Usage: fuzz.py FOLDER -max_total_time=1200        (needs atheris; further options are libFuzzer's)
"""

import atexit
import gzip
import io
import json
import logging
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import atheris

ROOT = Path(__file__).parent.parent
sys.path += map(str, [ROOT / "tests", ROOT / "tests/sources", *(ROOT / "src").rglob("guest")])
GUESTS = [f"mendgym_{name}" for name in ("cargo", "go", "junit", "node")]

with atheris.instrument_imports(include=["mendgym", *GUESTS]):
    import mendgym_cargo
    import mendgym_go
    import mendgym_junit
    import mendgym_node
    from test_layouts import ROWS

    import mendgym
    from mendgym.patch.parse import diff_text, parse_diff
    from mendgym.policy.answers import Answer
    from mendgym.sandbox.model import RunResult
    from mendgym.sources.replies import read_replies
    from mendgym.sources.taskfile import read_tasks, task_text
    from mendgym.toolchains.results import SuiteRun

CASES = [
    json.loads(line)
    for path in sorted((ROOT / "tests/data").glob("*cases*.jsonl"))
    for line in path.read_text().split("\n")
    if line
]
GOLD = "--- /dev/null\n+++ b/gold.py\n@@ -0,0 +1 @@\n+x = 1\n"
FILE = Path(tempfile.mkdtemp(prefix="mendgym-fuzz-"), "input")
atexit.register(shutil.rmtree, FILE.parent)
ODD_VALUES = [None, True, -1, 1e400, "", "x", "[", "[1]", "{}", '{"a": 1}', [], [1], ["a"], [{}], [[]], {}, {"a": None}]
CHOICE = {"message": {"role": "assistant", "content": [{"type": "text", "text": GOLD}], "tool_calls": []}}
CALL = {"id": "c", "function": {"name": "edit", "arguments": "{}"}}
JEST_CASE = {"ancestorTitles": ["a"], "title": "b", "status": "failed", "failureMessages": ["no"]}
DOCUMENTS = [
    *ROWS.values(),
    json.loads((ROOT / "examples/tasks.jsonl").read_text().partition("\n")[0]) | {"test_runtime": {"env": {}}},
    {"custom_id": "t", "response": {"body": {"model": "m", "choices": [CHOICE]}}},
    {"instance_id": "t", "prompt": "p", "messages": [{"role": "assistant", "content": GOLD, "tool_calls": [CALL]}]},
    {"choices": [CHOICE, {"message": {"tool_calls": [CALL]}}], "error": {"code": 429}},
    {"testResults": [{"name": "a.js", "status": "failed", "message": "m", "assertionResults": [JEST_CASE]}]},
    {"Action": "fail", "Test": "TestA", "Output": "no\n"},
    {"id": "a", "status": "passed", "message": "", "aliases": ["b"], "names": None, "finished": True},
]
REPORTS = [
    *map(json.dumps, DOCUMENTS[-3:]),
    "running 1 test\ntest a::b ... FAILED\n\n---- a::b stdout ----\nno\nfailures:\ntest result: FAILED.\n",
    '<?xml version="1.0" encoding="utf-8"?><a><testcase classname="a" name="b"><failure message="m"/></testcase></a>',
]


def check_reply(data):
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


def check_rows(data):
    FILE.write_bytes(data)
    with suppress(mendgym.MendgymError):
        for task in read_tasks(FILE):
            assert not isinstance(task, mendgym.Task) or task_text(task)
    with suppress(mendgym.MendgymError):
        assert all(isinstance(reply.text, str) for reply in read_replies(FILE))
    assert Answer.of(200, data.decode("utf-8", "replace")).kind


def check_report(data):
    """A runner's program may also end with a message of its own."""
    text = data.decode("utf-8", "replace")

    def call(argv, folder=None):
        if named := re.search(r"--outputFile=(\S+)", " ".join(argv)):
            Path(named[1]).write_bytes(data)
        return subprocess.CompletedProcess(argv, len(data) % 2, text)

    def runner(kind, **state):
        made = object.__new__(kind)
        vars(made).update(state, job={"runner": "jest", "command": []}, call=call, result=lambda *result: None)
        return made

    FILE.write_bytes(data)
    for read in (
        lambda: runner(mendgym_go.Go, _folders={"p": "."})._test("p"),
        lambda: runner(mendgym_cargo.Cargo, _options={"p": []})._test("p"),
        lambda: runner(mendgym_node.Node).run(["a.js"]),
        lambda: mendgym_junit.read_results([str(FILE)], 1),
    ):
        with suppress(SystemExit), redirect_stdout(io.StringIO()):
            read()
    report = "".join(f"secret {line}\n" for line in text.split("\n"))
    SuiteRun.read(RunResult(exit_code=0, timed_out=False, output="", report=report, wall_s=0, cpu_s=0), "secret")


def check_shapes(data):
    """Changing bytes seldom gives valid JSON of another shape, so here the bytes choose values to replace."""
    choices = iter(data)

    def spoiled(value):
        if not isinstance(value, dict | list) or not value or not (at := next(choices, 0)) % 8:
            return ODD_VALUES[next(choices, 0) % len(ODD_VALUES)]
        key = [*value][at // 8 % len(value)] if isinstance(value, dict) else at // 8 % len(value)
        copy = value.copy()
        copy[key] = spoiled(value[key])
        return copy

    document = DOCUMENTS[next(choices, 0) % len(DOCUMENTS)]
    for _ in range(1 + next(choices, 0) % 3):
        document = spoiled(document)
    for read in (check_rows, check_report):
        read(json.dumps(document).encode())


CHECKS = [check_reply, check_rows, check_report, check_shapes]


def check(data):
    if data:
        CHECKS[data[0] % len(CHECKS)](data[1:])


def seeds():
    for number, case in enumerate(CASES):
        yield b"\0" + number.to_bytes(2) + case["completion"].encode("utf-8", "surrogateescape")
    rows = [json.dumps(row).encode() for row in DOCUMENTS]
    for saved in (*rows, gzip.compress(rows[0]), b'instance_id,patch,FAIL_TO_PASS\r\nt,"a\nb","[\'x\']"\r\n'):
        yield b"\1" + saved
    yield from (b"\2" + report.encode() for report in REPORTS)
    yield from (bytes([3, number, 2, *range(9, 99, 7)]) for number in range(len(DOCUMENTS)))


if __name__ == "__main__":
    logging.disable()
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (folder / f"seed-{number}").write_bytes(seed)
    atheris.Setup([*sys.argv, f"-artifact_prefix={folder}-", "-timeout=20"], check)
    atheris.Fuzz()
