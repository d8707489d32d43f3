"""Set a user's own script up to be run: with its modules, its arguments, and the data that they name.

Its folder may be a home folder, so nothing else is taken from there.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from mendgym.encoding import read_saved_text
from mendgym.kinds.script.staging import holds_a_token
from mendgym.sandbox.model import File
from mendgym.similarity.syntax import parse_python
from mendgym.task import Runtime
from mendgym.toolchains.model import Project
from mendgym.trees.folder import FolderTree
from mendgym.trees.imports import modules_of

STEPS = 4
_TIMEOUT_S = 600
_MAX_NEIGHBOURS, _SETTINGS_BYTES = 200, 100_000
_LEARNS = re.compile(
    r"(?m)^\s*(from|import) +(torch|transformers|datasets|trl|peft|accelerate|\w*lightning|timm"
    r"|sentence_transformers)\b"
)
_WRITTEN_TO = re.compile(r"(?i)^-.*(out|save|log|ckpt|cache|result)")
_SETTINGS_FILES = (".yaml", ".yml", ".json", ".toml", ".cfg", ".ini")


def project_of(script: Path, arguments: Sequence[str] = (), steps: int = STEPS) -> Project:
    """The script comes first among its files."""
    read_saved_text(script)  # for its error
    folder = script.parent
    neighbours = sorted(path.name for path in folder.glob("*.py") if path.is_file())[:_MAX_NEIGHBOURS]
    names = dict.fromkeys([script.name, *neighbours, *modules_of(FolderTree(folder), script.name)])
    files = tuple(File(name, read_saved_text(folder / name)) for name in names)
    return for_script(Project(Runtime(), files), folder, script.name, arguments, steps)


def for_script(project: Project, folder: Path, script: str, arguments: Sequence[str], steps: int) -> Project:
    """The project, which is a copy of the code in `folder`, set up to run one of its files."""
    folder, tree = folder.resolve(), project.tree
    code = [tree[path] for path in modules_of(tree, script)]
    arguments = list(_as_seen_from(folder, arguments))
    named = {*(text for source in code for text in _strings(source)), *(word.rpartition("=")[2] for word in arguments)}
    for path in _entries_named(folder, named):
        if path.suffix in _SETTINGS_FILES and path.is_file() and path.stat().st_size < _SETTINGS_BYTES:
            named.update(re.findall(r"[\w./*-]+", path.read_text("utf-8", "replace")))
    runtime = replace(
        project.runtime,
        runner="training",
        command=(script, *arguments),
        beside=tuple(map(str, _entries_named(folder, named))),
        mounts=tuple(sorted(filter(_is_mountable, named))),
    )
    if any(map(_LEARNS.search, code)):
        # Real models outgrow the usual limits. What a run saves is held in memory too.
        total_mb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20
        runtime = replace(runtime, steps=steps, timeout_s=_TIMEOUT_S, memory_mb=total_mb // 2, disk_mb=total_mb // 4)
    return replace(project, runtime=runtime)


def _as_seen_from(folder: Path, arguments: Sequence[str]) -> Iterator[str]:
    """The user gave paths from where they stand. What the script writes elsewhere stays in the sandbox's folder."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        flag, equals, value = word.rpartition("=")
        path = Path(os.path.abspath(os.path.expanduser(value)))
        is_a_path = value and (os.path.exists(path) or value.startswith(("/", "~/", "../")))
        if is_a_path and path.is_relative_to(folder):
            value = str(path.relative_to(folder))
        elif is_a_path:
            value = f"outside-{path.name}" if _WRITTEN_TO.match(flag or before) else str(path)
        yield flag + equals + value


def _strings(source: str) -> Iterator[str]:
    """Without prose. A formatted string is given as a pattern."""
    tree = parse_python(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" not in node.value:
            yield f"*{node.value}" if re.fullmatch(r"[._]\w*\.?\w+", node.value) else node.value


def _entries_named(folder: Path, named: Iterable[str]) -> list[Path]:
    parts = {re.sub(r"{.*?}|%s", "*", part) for text in named for part in text.split("/")}
    patterns = [part for part in parts if "*" in part and len(part.replace("*", "")) > 2]
    entries = (path for path in sorted(folder.iterdir()) if path.name[0] != "." and path.suffix != ".py")
    return [
        path
        for path in entries
        if (path.name in parts or any(fnmatch(path.name, pattern) for pattern in patterns))
        and path.exists()
        and not (path / "pyvenv.cfg").exists()
        and not holds_a_token(path)
    ]


def _is_mountable(text: str) -> bool:
    """A path to data, and not to all that the user or the machine has."""
    path = Path(text)
    if not text.startswith("/") or "/." in text or text.startswith(("/dev/", "/proc/", "/sys/", "/etc/")):
        return False
    is_narrow = len(path.parts) > 2 and not Path.home().is_relative_to(path)
    return is_narrow and os.path.exists(text) and not holds_a_token(path)
