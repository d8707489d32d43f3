"""Read a user's test command for a Go, Rust or JavaScript project.

A command is read test by test only where our runner would run the very same tests. Of any other, the exit code counts.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mendgym.task import RUNNERS, Runtime
from mendgym.toolchains.model import Command, Project
from mendgym.toolchains.node.scripts import scripts_of

_SHELL_SYNTAX = re.compile(r"[;&|<>$`*\n]")
_GO_SWITCHES = ("-race", "-short", "-failfast", "-cover", "-trimpath")
_GO_WITH_VALUE = ("-run", "-skip", "-tags", "-timeout", "-count", "-p", "-parallel")
_CARGO_SWITCHES = ("--all-features", "--no-default-features", "--release", "--offline", "--locked")
_CARGO_WITHOUT_EFFECT = ("--workspace", "--all", "-q", "--quiet", "--no-fail-fast")
_DOCTEST = re.compile(r"(?m)^\s*(//[/!]|\*).*(```|~~~)|^\s*//[/!] {5}\S|doc = include_str!")


def read_external_command(project: Project, command: str) -> Command:
    """Raises `ValueError` at an open quote."""
    runtime, words = project.runtime, shlex.split(command)
    if "{report}" in command:
        return Command(runtime, replace(runtime, command=tuple(words)))
    if not _SHELL_SYNTAX.search(command):
        if reported := _reported(project, words):
            return Command(runtime, reported)
        command = _with_npm(project, words) or command
    return Command(runtime, argv=("sh", "-c", command))


def _reported(project: Project, words: list[str]) -> Runtime | None:
    match RUNNERS[project.runtime.runner], words[words[:1] == ["npx"] :]:
        case "go", ["go", "test", *arguments]:
            return _go_test(project.runtime, arguments)
        case "rust", ["cargo", "test", *arguments]:
            return _cargo_test(project.runtime, arguments, project.tree)
        case "node", ["node" as runner, "--test", *files] | ["vitest" as runner, "run", *files]:
            return _test_files(project, runner, files)
        case "node", ["jest" | "vitest" | "mocha" as runner, *files]:
            return _test_files(project, runner, files)
    return None


def _go_test(runtime: Runtime, arguments: Sequence[str]) -> Runtime | None:
    options, packages, rest = [], [], iter(arguments)
    for word in rest:
        if word in _GO_WITH_VALUE:
            options.append(f"{word}={next(rest, '')}")
        elif word in _GO_SWITCHES or word.partition("=")[0] in _GO_WITH_VALUE:
            options.append(word)
        elif word.startswith(".") and not word.endswith(".go"):
            packages.append(word)
        elif word != "-v":
            return None
    return replace(runtime, command=tuple(options), targets=tuple(packages or ["."]))


def _cargo_test(runtime: Runtime, arguments: Sequence[str], tree: Mapping[str, str]) -> Runtime | None:
    """Our runner tests every package of a workspace, and runs no doctest."""
    if not {*arguments} <= {*_CARGO_SWITCHES, *_CARGO_WITHOUT_EFFECT}:
        return None
    if "[workspace" in tree.get("Cargo.toml", "") and not {"--workspace", "--all"} & {*arguments}:
        return None
    sources = [path for path in tree if path.endswith(".rs")]
    if any(_DOCTEST.search(tree[path]) for path in sources):
        return None
    options = [word for word in arguments if word in _CARGO_SWITCHES]
    return replace(runtime, command=tuple(options), targets=tuple(sources))


def _test_files(project: Project, runner: str, files: Sequence[str]) -> Runtime | None:
    """Without named files, only the runner knows which are its tests."""
    paths, tree = [path.removeprefix("./") for path in files], project.tree
    if not paths or not all(path in tree for path in paths):
        return None
    return replace(project.runtime, runner=runner, command=(), targets=tuple(paths))


def _with_npm(project: Project, words: Sequence[str]) -> str:
    """A command that has Yarn or pnpm start a script, given to npm instead, since the sandbox has only that."""
    match words:
        case ["yarn" | "pnpm", "run", script, *arguments] | ["yarn" | "pnpm", script, *arguments]:
            if script in scripts_of(project):
                return shlex.join(["npm", "run", script, "--", *arguments])
    return ""
