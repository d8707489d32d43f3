"""The bundled training scripts and real drift pairs, with their fixed splits."""

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mendgym.encoding import read_saved_text
from mendgym.errors import DataError
from mendgym.patch.apply import apply_reply

SCRIPTS, REAL = (Path(__file__).parent.parent / "data" / name for name in ("scripts", "real"))
SPLITS = ("train", "test", "all")
# Whole scripts are held out, one or two from each family, so that a test task's code was never trained on.
_TEST_SCRIPTS = frozenset({
    "topic_distilbert", "pos_electra", "qa_bert", "masked_roberta_stream", "translate_bart", "lora_qwen",
    "distil_student",
})  # fmt: skip


class Pair(NamedTuple):
    name: str
    old: str
    fixed: tuple[str, ...]
    """The first is the gold. The others are as right."""


def scripts(split: str = "all") -> dict[str, str]:
    """The bundled working scripts, by name."""
    if split not in SPLITS:
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    sides = {path: "test" if path.stem in _TEST_SCRIPTS else "train" for path in sorted(SCRIPTS.glob("*.py"))}
    paths = (path for path, side in sides.items() if split in ("all", side))
    return {path.stem: path.read_text("utf-8") for path in paths}


@cache
def real_index() -> dict[str, dict[str, Any]]:
    return tomllib.loads((REAL / "index.toml").read_text("utf-8"))


def real_pairs() -> Iterator[Pair]:
    """The bundled pairs, which are stored as diffs because many share a script.

    NAME.old.diff makes the old script from the one that the index names. NAME.fix.diff and any NAME.fix2.diff and so
    on are its repairs.
    """
    working = scripts() | {path.stem: read_saved_text(path) for path in REAL.glob("*.py")}
    for name, entry in sorted(real_index().items()):
        old = _patched(name, working[entry["script"]], REAL / f"{name}.old.diff")
        fixes = sorted(REAL.glob(f"{name}.fix*.diff"))
        yield Pair(name, old, tuple(_patched(name, old, fix) for fix in fixes))


def _patched(name: str, script: str, diff: Path) -> str:
    path = f"{name}.py"
    return apply_reply({path: script}, read_saved_text(diff)).changes[path] or ""


def read_pairs(folder: Path) -> Iterator[Pair]:
    """Each NAME.old.py with its NAME.fixed.py, and any NAME.fixed2.py and so on."""
    files = {path.name: path for path in sorted(folder.glob("*.py"))}
    endings = ".old.py", ".fixed.py"
    names = dict.fromkeys(name.removesuffix(end) for name in files for end in endings if name.endswith(end))
    if not names:
        raise DataError(f"{folder} holds no NAME.old.py with a NAME.fixed.py.")
    if absent := [
        f"{name}.{side}.py" for name in names for side in ("old", "fixed") if f"{name}.{side}.py" not in files
    ]:
        raise DataError(f"{folder}: {absent[0]} is missing, so its pair is incomplete.")
    for name in names:
        fixed = (read_saved_text(path) for other, path in files.items() if other.startswith(f"{name}.fixed"))
        yield Pair(name, read_saved_text(files[f"{name}.old.py"]), tuple(fixed))
