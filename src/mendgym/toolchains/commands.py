"""Read a user's test command for a project that is not in Python.

A command is read test by test only where our runner would run the very same tests. Of any other, the exit code counts.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Command, Project
from mendgym.toolchains.node.scripts import scripts_of

_SHELL_SYNTAX = re.compile(r"[;&|<>$`*\n]")


def read_external_command(project: Project, command: str) -> Command:
    """Raises `ValueError` at an open quote."""
    runtime, words = project.runtime, shlex.split(command)
    if "{report}" in command:
        return Command(runtime, replace(runtime, command=tuple(words)))
    if not _SHELL_SYNTAX.search(command):
        without_npx = words[1:] if words[:1] == ["npx"] else words
        if reported := toolchain_for(runtime).reported_run(project, without_npx):
            return Command(runtime, reported)
        command = _with_npm(project, words) or command
    return Command(runtime, argv=("sh", "-c", command))


def _with_npm(project: Project, words: Sequence[str]) -> str:
    """A command that has Yarn or pnpm start a script, given to npm instead, since the sandbox has only that."""
    match words:
        case ["yarn" | "pnpm", "run", script, *arguments] | ["yarn" | "pnpm", script, *arguments]:
            if script in scripts_of(project):
                return shlex.join(["npm", "run", script, "--", *arguments])
    return ""
