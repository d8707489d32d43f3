"""Run a part against one version of the source, and keep its recording."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PARTS = sorted(path.stem for path in HERE.glob("parts/[a-z]*.py"))
_SHARED_INPUTS = (
    "scripts/behaviour/harness.py",
    "examples/tasks.jsonl",
    "examples/replies.jsonl",
    "tests/loopback.py",
    "tests/tiny.py",
)
# Checkouts that link to one virtual environment must call it by one name, since stored hashes cover that name.
_PYTHON = Path(sys.executable).parent.resolve() / Path(sys.executable).name

Recording = dict[str, Any]


class RecordingError(Exception):
    """A part did not run to its end. The message is the end of its output."""


def commit_of(revision: str) -> str:
    """The commit's hash, or "" if there is no such revision."""
    command = ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def record_revision(part: str, commit: str, store: Path) -> Recording:
    kept = store / commit[:12] / f"{part}-{_recorder_digest(part)}.json"
    if kept.exists():
        return json.loads(kept.read_text())
    with _empty_folder(part) as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return _run(part, folder, kept)


def record_working_tree(part: str, store: Path) -> Recording:
    with _empty_folder(part) as folder:
        shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
        return _run(part, folder, store / "working-tree" / f"{part}.json")


def _recorder_digest(part: str) -> str:
    """A hash of what decides a recording, apart from mendgym's source."""
    packages = {f"{found.name} {found.version}" for found in metadata.distributions() if found.name != "mendgym"}
    texts = [(ROOT / path).read_text() for path in (f"scripts/behaviour/parts/{part}.py", *_SHARED_INPUTS)]
    return hashlib.sha256(json.dumps([texts, sorted(packages), sys.version]).encode()).hexdigest()[:12]


@contextmanager
def _empty_folder(part: str) -> Iterator[Path]:
    """Lock a folder whose path is the same in every run, so that hashes which cover a path can be compared too."""
    parent = Path(tempfile.gettempdir(), f"mendgym-behaviour-{os.getuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    if parent.lstat().st_uid != os.getuid():
        raise RecordingError(f"{parent} belongs to another user.")
    folder = parent / part
    with open(parent / f"{part}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _remove(folder)  # a killed run leaves it behind
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)  # the cache has read-only folders
        shutil.rmtree(folder)


def _run(part: str, folder: Path, output: Path) -> Recording:
    """Run the part with the source in `folder`/src and an empty cache, and write its recording to `output`."""
    inherited = {name: os.environ[name] for name in ("HOME", "CARGO_HOME", "RUSTUP_HOME") if name in os.environ}
    environment = inherited | {
        "PATH": f"{_PYTHON.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, (folder / "src", HERE.parent, ROOT / "tests"))),
        "MENDGYM_CACHE": str(folder / "cache"),
        "HF_HOME": str(folder / "huggingface"),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "COLUMNS": "200",
        "LANG": "C.UTF-8",
    }
    work = folder / "work"
    work.mkdir()
    command = [_PYTHON, "-c", f"from behaviour.parts.{part} import record; record()"]
    done = subprocess.run(command, cwd=work, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RecordingError(done.stderr[-4000:])
    recording = dict(map(json.loads, (folder / "records.jsonl").read_text().splitlines()))
    output.parent.mkdir(parents=True, exist_ok=True)
    unfinished = output.with_suffix(".tmp")
    unfinished.write_text(json.dumps(recording, indent=1))
    unfinished.replace(output)
    return recording
