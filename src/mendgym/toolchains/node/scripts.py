"""Read from package.json which runner a project uses, and how it starts it. No script is run to find out."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mendgym.toolchains.model import Project

_PROGRAMS = {
    "vitest": re.compile(r"(.*/)?vitest(\.m?js)?"),
    "jest": re.compile(r"(.*/)?jest(\.js)?"),
    "mocha": re.compile(r"(.*/)?_?mocha(\.js)?"),
    "node": re.compile(r"--test|borp"),
}
_LOADING = ("-r", "--require", "--import", "--loader", "--experimental-loader")
# The options that decide how tests load and run. Those that choose files, reporters or coverage are left out.
_WITH_VALUE = {
    "vitest": ("-c", "--config", "--environment"),
    "jest": ("-c", "--config", "--env", "--testEnvironment", "--testTimeout"),
    "mocha": (*_LOADING, "-u", "--ui", "-t", "--timeout", "--config", "--opts", "--compilers", "--file", "-n"),
    "node": (*_LOADING, "-C", "--conditions"),
}
_SWITCH = re.compile(r"--(experimental-(?!test-coverage|loader).*|harmony.*|expose.gc|globals|dom)")
_CALLS_SCRIPT = re.compile(r"(npm|pnpm|yarn|run-[sp]|npm-run-all|--run)$")


def read_manifest(text: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(found := json.loads(text.removeprefix("\ufeff") or "{}"), dict):
            return found
    return None


def scripts_of(project: Project) -> dict[str, str]:
    return _table(_root_manifest(project), "scripts")


def runner_of(project: Project, test_paths: Sequence[str]) -> str:
    """The one that a test script starts, or else one that the tests import or the project depends on."""
    started = (runner for words in _test_commands(project) for runner in _PROGRAMS if _position(words, runner) >= 0)
    tree, declared = project.tree, _table(_root_manifest(project), "devDependencies")
    imported = ["node" for path in test_paths if "node:test" in tree.get(path, "")]
    return next(started, "") or next(iter(imported + [name for name in _PROGRAMS if name in declared]), "")


def invocation(project: Project, runner: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The options and the variables with which the project's own script starts the runner."""
    words = next((words for words in _test_commands(project) if _position(words, runner) >= 0), [])
    split = 0 if runner == "node" else _position(words, runner)
    env = [word for word in words[: _position(words, runner)] if re.fullmatch(r"[A-Z_][A-Z_\d]*=[^$`]*", word)]
    if for_node := [*filter(_SWITCH.fullmatch, words[:split])]:
        env.append(f"NODE_OPTIONS={' '.join(for_node)}")
    options = ["--import", "tsx"] if runner == "node" and "tsx" in words[:1] else []
    rest = iter(words[split:])
    for word in rest:
        if word in _WITH_VALUE[runner]:
            options += word, next(rest, "")
        elif word.partition("=")[0] in _WITH_VALUE[runner] or _SWITCH.fullmatch(word):
            options.append(word)
    return tuple(options), tuple(env)


def test_settings(text: str) -> object:
    """The parts of a package.json that a run of the tests goes by. Its test scripts are read from the base."""
    if (manifest := read_manifest(text)) is None:
        return None
    builds = {
        name: line for name, line in _table(manifest, "scripts").items() if re.fullmatch("(pre|post)?build", name)
    }
    return [manifest.get(name) for name in ("jest", "mocha", "vitest", "babel")], builds


def _root_manifest(project: Project) -> dict[str, Any]:
    return read_manifest(project.tree.get("package.json", "")) or {}


def _table(manifest: dict[str, Any], name: str) -> dict[str, str]:
    table = manifest.get(name)
    return {key: str(value) for key, value in table.items()} if isinstance(table, dict) else {}


def _test_commands(project: Project) -> Iterator[list[str]]:
    """Each simple command of the `test` script and of those that it calls, and then of the other test scripts."""
    scripts = scripts_of(project)
    waiting, seen = sorted((name for name in scripts if re.match("test|unit", name)), key=len), set()
    while waiting:
        seen.add(name := waiting.pop(0))
        called = []
        for command in re.split(r"&&|\|\||;|\|", scripts[name]):
            with suppress(ValueError):
                yield (words := shlex.split(command))
                if any(map(_CALLS_SCRIPT.match, words)):
                    called += [word for word in words if word in scripts and word not in seen]
        waiting[:0] = called


def _position(words: Sequence[str], runner: str) -> int:
    calls_script = bool(words) and _CALLS_SCRIPT.match(words[0]) and "run" in words[:2]
    return -1 if calls_script else next((at for at, word in enumerate(words) if _PROGRAMS[runner].fullmatch(word)), -1)
