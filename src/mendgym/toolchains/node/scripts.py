"""Read from package.json which runner a project uses, and how it starts it. No script is run to find out."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from mendgym.languages.javascript import manifest_table, read_manifest, scripts_of
from mendgym.toolchains.model import Project
from mendgym.toolchains.node.commands import PROGRAMS, TAP_PROGRAMS, Invocation, position, read_invocation, variables
from mendgym.toolchains.roots import folders_above, is_among_tests

_CALLS_SCRIPT = re.compile(r"(npm|pnpm|yarn|run-[sp]|npm-run-all|--run)$")


def root_of(tree: Mapping[str, str], path: str) -> str | None:
    """The nearest package above a test file that has a test script for one of our runners, or else has the runner."""
    packages = [folder for folder in folders_above(path) if posixpath.join(folder, "package.json") in tree]
    packages = [folder for folder in packages if not is_among_tests(folder)] or packages
    with_script = (folder for folder in packages if _started_in(tree, folder))
    with_runner = (folder for folder in packages if _declared_in(tree, folder))
    return next(chain(with_script, with_runner, packages), None)


def runner_of(project: Project, test_paths: Sequence[str]) -> str:
    """The one that a test script starts, or else one that the tests import or the project depends on."""
    tree, root = project.tree, project.runtime.root
    imported = ("node" for path in test_paths if "node:test" in tree.get(path, ""))
    found = _started_in(tree, root) or next(imported, "") or _declared_in(tree, root)
    return "tap" if found in TAP_PROGRAMS else found


def _started_in(tree: Mapping[str, str], folder: str) -> str:
    commands = _test_commands(scripts_of(tree, folder))
    return next((runner for words in commands for runner in PROGRAMS if position(words, runner) is not None), "")


def _declared_in(tree: Mapping[str, str], folder: str) -> str:
    """The name of a runner's package."""
    declared = manifest_table(tree.get(posixpath.join(folder, "package.json"), ""), "devDependencies")
    return next((name for name in ("vitest", "jest", "mocha", *TAP_PROGRAMS) if name in declared), "")


def invocation(project: Project, runner: str) -> Invocation:
    """The options and the variables with which the project's own script starts the runner."""
    commands = _test_commands(scripts_of(project.tree, project.runtime.root))
    starting = (words for words in commands if position(words, runner) is not None)
    declared = [_declared_in(project.tree, project.runtime.root)] if runner == "tap" else []
    return read_invocation(next(starting, declared), runner)


def test_settings(text: str) -> object:
    """The parts of a package.json that a run of the tests goes by. Its test scripts are read from the base."""
    if (manifest := read_manifest(text)) is None:
        return None
    scripts = manifest_table(text, "scripts")
    builds = {name: line for name, line in scripts.items() if re.fullmatch("(pre|post)?build", name)}
    return [manifest.get(name) for name in ("jest", "mocha", "vitest", "ava", "tap", "babel")], builds


def _test_commands(scripts: Mapping[str, str]) -> Iterator[list[str]]:
    """Each simple command of the `test` script and of those that it calls, and then of the other test scripts.

    A called script's commands start with the variables that its caller set.
    """
    seen = set()

    def commands_of(name: str, inherited: list[str]) -> Iterator[list[str]]:
        seen.add(name)
        commands = [[*inherited, *words] for words in _simple_commands(scripts[name])]
        yield from commands
        for words in commands:
            called = words if any(map(_CALLS_SCRIPT.match, words)) else []
            for word in called:
                if word in scripts and word not in seen:
                    yield from commands_of(word, variables(words))

    for name in sorted((name for name in scripts if re.match("test|unit", name)), key=len):
        if name not in seen:
            yield from commands_of(name, [])


def _simple_commands(script: str) -> Iterator[list[str]]:
    for command in re.split(r"&&|\|\||;|\|", script):
        with suppress(ValueError):
            yield shlex.split(command)
