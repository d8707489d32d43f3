"""SWE-bench Multilingual. Its `eval_script` is read for the runner and its options, and is never run.

The options include the set's filters, since some of the tests that those leave out need the network.
"""

import itertools
import re
import shlex
from contextlib import suppress
from typing import Any

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has

_TESTS = re.compile(r"Start Test Output'?\n(.*?)\n[^\n]*End Test Output", re.S)
_NOT_PYTHON = re.compile(
    r"parse_log_(maven|ant|gradle\w*|karma|rspec\w*|gotest|phpunit|ruby_unit|minitest|cucumber|redis|googletest|jq|cargo"
    r"|tap|jest\w*|jekyll|micropython_test|vitest|immutable_js|doctest)"
)
_SCRIPT_FILE = re.compile(r"[\w./-]+\.[cm]?[jt]sx?")
_FILTERS = ("-g", "--grep", "-t", "--testNamePattern")
_VARIABLE = re.compile(r"[A-Z_][A-Z_\d]*=[^$`]*")
_GO_VALUES = ("-run", "-skip", "-tags", "-timeout", "-count", "-p", "-parallel")
_CARGO_VALUES = ("-p", "--package", "--test", "--bin", "-F", "--features", "--profile", "--target", "-j", "--exclude")
_CARGO_SELECTION = re.compile(r"(-p|--(package|test|bin|exclude))=.*|--(lib|bins|tests|all-targets|workspace|all)")


def fits(row: Row) -> bool:
    return has(row, "eval_script") and bool(_NOT_PYTHON.fullmatch(str(row.get("log_parser"))))


def in_our_columns(row: Row) -> Row:
    between = _TESTS.search(columns.text(row, "eval_script"))
    command, parser, image = between[1] if between else "", row["log_parser"], columns.text(row, "image")
    runtime: dict[str, Any] = {"image": image, "workdir": "/testbed"} if image else {}
    found: dict[str, Any] = {"test_runtime": runtime, "test_commands": [command]}
    runner = re.search(r"\b(karma|mocha|jest|vitest)\b", f"{parser.replace('_', ' ')} {command}")
    words = _words(command)
    env = [*itertools.takewhile(_VARIABLE.fullmatch, words)]
    if parser == "parse_log_gotest":
        runtime |= {"runner": "go", "env": env, **_for_go(words)}
    elif parser == "parse_log_cargo":
        runtime |= {"runner": "cargo", "env": env, **_for_cargo(words)}
    elif runner and runner[1] != "karma":
        runtime |= {"runner": runner[1], "env": env, **_for_javascript(words)}
    else:
        found["similarity_only"] = f"mendgym has no runner for the tests that the set reads with {parser}"
    return {**row, **found}


def _words(command: str) -> list[str]:
    """Those of a command such as `(go test ./...) | cat`, without the pipe."""
    first = re.split(r"\)? \| ", command.strip())[0]
    with suppress(ValueError):
        return shlex.split(first.removeprefix("("))
    return []


def _for_javascript(words: list[str]) -> dict[str, list[str]]:
    filters = [part for flag, value in itertools.pairwise(words) if flag in _FILTERS for part in (flag, value)]
    return {"targets": [*filter(_SCRIPT_FILE.fullmatch, words)], "command": filters}


def _for_go(words: list[str]) -> dict[str, list[str]]:
    options, packages = _split(_after_test(words), _GO_VALUES)
    return {"command": [option for option in options if option != "-v"], "targets": packages}


def _for_cargo(words: list[str]) -> dict[str, list[str]]:
    """Unless the command names one target with `--test`, the listed tests choose the package and its targets."""
    arguments = _after_test(words)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, filters = _split(arguments[:end], _CARGO_VALUES)
    if sum(option.startswith("--test=") for option in options) != 1:
        options = [option for option in options if not _CARGO_SELECTION.fullmatch(option)]
    for_tests = [*filters, *arguments[end + 1 :]]
    return {"command": [*options, "--", *for_tests] if for_tests else options}


def _after_test(words: list[str]) -> list[str]:
    return words[words.index("test") + 1 :] if "test" in words else []


def _split(arguments: list[str], with_value: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The options, each with its value after "=", and the other words."""
    options, others = [], []
    rest = iter(arguments)
    for word in rest:
        if word in with_value:
            options.append(f"{word}={next(rest, '')}")
        elif word.startswith("-"):
            options.append(word)
        else:
            others.append(word)
    return options, others
