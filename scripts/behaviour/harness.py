"""What the parts share: keeping records, running commands, and writing inputs and replies."""

import difflib
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from loopback import in_turn, model_server

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
Files = Mapping[str, str]
Row = dict[str, Any]
_kept: set[str] = set()


def keep(name: str, value: Any) -> None:
    """Add one record to the recording."""
    assert name not in _kept, f"two records are called {name}"
    _kept.add(name)
    with open("../records.jsonl", "a") as records:
        records.write(json.dumps([name, value]) + "\n")


def keep_rows(path: str) -> list[Row]:
    """Record each row of a JSONL file, which must have some, and return them."""
    rows = [json.loads(line) for line in Path(path).read_text().split("\n") if line]
    assert rows, f"{path} is empty"
    for number, row in enumerate(rows):
        keep(f"{path} row {number}", row)
    return rows


def mendgym(command: str, *arguments: str, status: int = 0) -> str:
    """Run the words of `command` and then `arguments`, and return the output.

    Any other exit status stops the recording, since two runs that fail alike would otherwise count as the same.
    """
    words = [sys.executable, "-m", "mendgym", *command.split(), *arguments]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == status, f"mendgym {command} exited with {done.returncode}:\n{done.stdout[-3000:]}"
    return done.stdout


def ask(name: str, command: str, *arguments: str, replies: Sequence[Any], tests: Sequence[str] = ("None.",)) -> None:
    """Run a command with `-o name` against a scripted model, and record each request.

    The model gives `tests` in turn when it is asked for a reproduction, and otherwise `replies`.
    """
    next_reply, next_tests = in_turn(*replies), in_turn(*tests)

    def answer(request: Row) -> Any:
        return next_tests(request) if request["text"].startswith("Write tests") else next_reply(request)

    verb, rest = command.split(maxsplit=1)
    with model_server(answer) as server:
        mendgym(f"{verb} -o {name} -j 1 --concurrency 1 --base-url {server.url} {rest}", *arguments)
    assert server.requests, f"{name} asked the model nothing"
    for number, request in enumerate(server.requests):
        keep(f"{name} request {number}", {key: value for key, value in request.items() if key != "text"})


def solve(run: str, command: str, *arguments: str, **script: Any) -> None:
    """Record the requests of `mendgym solve`, and the files of its run."""
    ask(run, f"solve --attempts 12 {command}", *arguments, **script)
    keep_rows(f"{run}/log.jsonl")
    for path in sorted(Path(run).iterdir()):
        if path.name != "log.jsonl":
            keep(str(path), path.read_text())


def train(run: str, config: str) -> None:
    """Record the log of `mendgym train`, its tasks, its last state, and a hash of each adapter's weights."""
    Path(f"{run}.toml").write_text(config)
    mendgym(f"train {run}.toml -o {run} -j 1")
    log = keep_rows(f"{run}/log.jsonl")
    adapters = sorted(Path(run).glob("adapters/*/*.safetensors"))
    assert adapters, f"{run} has no adapters"
    for path in adapters:
        norms = [event["metrics"].get(f"{path.parent.name}/grad_norm") for event in log if event["kind"] == "round"]
        assert any(norms), f"{path.parent} took no step"
        keep(str(path), hashlib.sha256(path.read_bytes()).hexdigest())
    for path in sorted([*Path(run).glob("tasks/*.jsonl"), *Path(run).glob("checkpoints/*/*.json")]):
        keep(str(path), path.read_text())


def write_rows(path: str, rows: Iterable[Row]) -> None:
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_files(folder: str, files: Files) -> None:
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def commit(folder: str, files: Files, message: str) -> None:
    """Make a commit that has the same hash in every run."""
    write_files(folder, files)
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-03-02T12:00:00Z")
    git = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "init.defaultBranch=main"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", message]):
        subprocess.run([*git, *arguments], cwd=folder, env=os.environ | dates, check=True)


def diff(before: Files, changed: Files) -> str:
    """The unified diff that writes the `changed` files over `before`."""
    lines: list[str] = []
    for path, text in changed.items():
        old_name = f"a/{path}" if path in before else "/dev/null"
        lines += difflib.unified_diff(
            before.get(path, "").splitlines(True), text.splitlines(True), old_name, f"b/{path}"
        )
    return "".join(lines)


def edit(files: Files, path: str, *replacements: tuple[str, str]) -> str:
    """A reply that makes these replacements in one file."""
    text = files[path]
    for old, new in replacements:
        assert old in text, f"{path} lacks {old!r}"
        text = text.replace(old, new)
    return f"```diff\n{diff(files, {path: text})}```"


def cut_off(text: str) -> Row:
    return {"message": {"content": text}, "finish_reason": "length"}


def bash(command: str) -> str:
    """An agent's turn in the text protocol."""
    return f"```bash\n{command}\n```"


def call(tool: str, **arguments: str) -> Row:
    """An agent's turn as a native tool call."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"message": {"content": None, "tool_calls": [{"id": tool, "type": "function", "function": function}]}}


def proposal(primitive: str, **parameters: str) -> str:
    """A drift generator's reply."""
    return json.dumps({"primitive_type": primitive, "params": parameters})
