"""SWE-bench Multilingual. Its `eval_script` is read for the runner and its files, and is never run."""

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
_FOUND_FROM_THE_TREE = ("parse_log_gotest", "parse_log_cargo")
_SCRIPT_FILE = re.compile(r"[\w./-]+\.[cm]?[jt]sx?")
_FILTERS = ("-g", "--grep", "-t", "--testNamePattern")


def fits(row: Row) -> bool:
    return has(row, "eval_script") and bool(_NOT_PYTHON.fullmatch(str(row.get("log_parser"))))


def in_our_columns(row: Row) -> Row:
    between = _TESTS.search(columns.text(row, "eval_script"))
    command, parser, image = between[1] if between else "", row["log_parser"], columns.text(row, "image")
    runtime: dict[str, Any] = {"image": image, "workdir": "/testbed"} if image else {}
    found: dict[str, Any] = {"test_runtime": runtime, "test_commands": [command]}
    runner = re.search(r"\b(karma|mocha|jest|vitest)\b", f"{parser.replace('_', ' ')} {command}")
    if runner and runner[1] != "karma":
        runtime |= {"runner": runner[1], **_chosen(command)}
    elif parser not in _FOUND_FROM_THE_TREE:
        found["similarity_only"] = f"mendgym has no runner for the tests that the set reads with {parser}"
    return {**row, **found}


def _chosen(command: str) -> dict[str, list[str]]:
    """The set leaves out the tests that its filter does not match, of which some need the network."""
    words = []
    with suppress(ValueError):
        words = shlex.split(re.split(r"\)? \| ", command)[0])
    filters = [part for flag, value in itertools.pairwise(words) if flag in _FILTERS for part in (flag, value)]
    return {"targets": [*filter(_SCRIPT_FILE.fullmatch, words)], "command": filters}
