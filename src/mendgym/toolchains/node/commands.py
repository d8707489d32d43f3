"""Read one command of a test script: which runner it starts, and with which variables and options.

A command has up to four parts, as in `cross-env TZ=UTC c8 -r lcov` `node --import tsx` `bin/mocha` `--ui tdd`:
wrappers, Node with its options, the runner, and the runner's options.
"""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

TAP_PROGRAMS = ("ava", "uvu", "tape", "tap", "qunit", "jasmine")
PROGRAMS = {
    "vitest": re.compile(r"(.*/)?vitest(\.m?js)?"),
    "jest": re.compile(r"(.*/)?jest(\.js)?"),
    "mocha": re.compile(r"(.*/)?_?mocha(\.js)?"),
    "node": re.compile(r"--test|borp"),
    "tap": re.compile(rf"(.*/)?({'|'.join(TAP_PROGRAMS)})(\.[cm]?js)?"),
}
# Programs that are Node with a loader, and the options that give Node that loader.
_LAUNCHERS = {"node": (), "tsx": ("--import", "tsx"), "ts-node": ("--require", "ts-node/register")}
_LOADING = ("-r", "--require", "--import", "--loader", "--experimental-loader", "--env-file", "--env-file-if-exists")
# The options that decide how tests load and run. Those that choose files, reporters or coverage are left out.
_WITH_VALUE = {
    "vitest": ("-c", "--config", "--environment", "--pool", "--mode", "--testTimeout"),
    "jest": ("-c", "--config", "--env", "--testEnvironment", "--testTimeout", "--setupFiles", "--setupFilesAfterEnv"),
    "mocha": (
        *_LOADING, "-u", "--ui", "-t", "--timeout", "--config", "--opts", "--compilers", "--file",
        "-n", "--node-option",
    ),
    "node": (
        *_LOADING, "-C", "--conditions", "--disable-warning",
        "--test-timeout", "--test-concurrency", "--test-isolation", "--test-global-setup",
    ),
    "tap": ("-r", "--require", "--import", "--config", "--helper", "--timeout", "--node-arguments", "--node-arg"),
}  # fmt: skip
_SWITCH = re.compile(r"--((no-)?experimental-(?!test-coverage).*|harmony.*|expose.gc|globals|dom)")
_NOT_FOR_NODE = re.compile(
    r"(?!-).*|--(test|test-(only|reporter.*|\w+-pattern|shard|update-snapshots|rerun-failures)|.*coverage.*|watch.*"
    r"|inspect.*|tsconfig|no-cache|transpile-only)(=.*)?"
)
_VARIABLE = re.compile(r"[A-Z_][A-Z_\d]*=[^$`]*")
_FOR_MODULES = "--experimental-vm-modules"


class Invocation(NamedTuple):
    options: tuple[str, ...]
    """The runner's. If Node needs options of its own, then "node", those, and the runner's name come first.

    The `tap` runner's always name its program.
    """
    env: tuple[str, ...]


def position(words: Sequence[str], runner: str) -> int | None:
    """Where the command names the runner, if it starts it. `npm run jest` starts a script."""
    found = (at for at, word in enumerate(words) if PROGRAMS[runner].fullmatch(word))
    return next((at for at in found if "run" not in words[:at] and "--run" not in words[:at]), None)


def variables(words: Sequence[str]) -> list[str]:
    """The words that set a variable to a fixed value."""
    return [*filter(_VARIABLE.fullmatch, (re.sub(r"\$\{?NODE_OPTIONS\}? ?", "", word) for word in words))]


def read_invocation(words: Sequence[str], runner: str) -> Invocation:
    if (at := position(words, runner)) is None:
        return Invocation((), ())
    env, launcher = variables(words[:at]), _launcher(words[:at])
    for_node = _nyc_loaders(words[: at if launcher is None else launcher])
    if launcher is not None:
        given = words[launcher + 1 : len(words) if runner == "node" else at]
        for_node += _LAUNCHERS[words[launcher].rpartition("/")[2]]
        for_node += _options(given, _WITH_VALUE["node"], lambda word: not _NOT_FOR_NODE.fullmatch(word))
        if settings := [*_options(given, ("--tsconfig",))]:
            env.append(f"TSX_TSCONFIG_PATH={settings[-1].removeprefix('--tsconfig=')}")
    if runner == "node" and launcher is not None:
        return Invocation(tuple(for_node), tuple(env))
    own = _options(words[at + 1 :], _WITH_VALUE[runner], _SWITCH.fullmatch)
    if _FOR_MODULES in for_node:  # as a variable, it also lets a plain `jest` work in a workspace
        for_node.remove(_FOR_MODULES)
        env = _with_node_option(env, _FOR_MODULES)
    program = words[at].rpartition("/")[2].partition(".")[0] if runner == "tap" else runner
    start = ["node", *for_node, program] if for_node and runner != "node" else for_node
    if runner == "tap" and not start:
        start = [program]
    return Invocation((*start, *own), tuple(env))


def _launcher(words: Sequence[str]) -> int | None:
    """Where the command starts Node. In `--import tsx`, it does not."""
    named = (at for at, word in enumerate(words) if word.rpartition("/")[2] in _LAUNCHERS)
    return next((at for at in named if at == 0 or words[at - 1] not in _LOADING), None)


def _nyc_loaders(wrappers: Sequence[str]) -> list[str]:
    """nyc passes its `--require` on to Node. Its `-r`, like c8's, names a reporter."""
    return [*_options(wrappers, ("--require",))] if "nyc" in wrappers else []


def _options(
    words: Sequence[str], with_value: Container[str], is_switch: Callable[[str], object] = lambda word: False
) -> Iterator[str]:
    """The options that are in `with_value`, with their values, and the switches."""
    rest = iter(words)
    for word in rest:
        if word in with_value:
            yield from (word, next(rest, ""))
        elif word.partition("=")[0] in with_value or is_switch(word):
            yield word


def _with_node_option(env: Sequence[str], option: str) -> list[str]:
    earlier = [pair.partition("=")[2] for pair in env if pair.startswith("NODE_OPTIONS=")]
    others = [pair for pair in env if not pair.startswith("NODE_OPTIONS=")]
    return [*others, f"NODE_OPTIONS={' '.join([*earlier[-1:], option])}"]
