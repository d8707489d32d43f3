"""Compare two recordings, apart from what differs between two runs of the same code."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from behaviour.recording import Recording

# These are matched against each line of `_lines`. A match is cut down to its group.
_VARYING = (
    re.compile(r"(127\.0\.0\.1:)\d+"),  # the scripted model's port
    re.compile(r"(\.seconds(?:/\w+)?: )[\d.e-]+$"),
    re.compile(r'("log_bytes": )\d+'),  # the length of a log that holds times
    re.compile(r"(\.(?:output|detail)\| .* in )\d+\.\d+s$"),  # the times that pytest and cargo print
    re.compile(r"(\.output\| test )\S+ \.\.\. \w+$"),  # cargo prints each test as it ends; `results` has them in order
    # The probe adds secret noise to a model's weights, so a verdict quotes other losses each time.
    re.compile(r"(\| It runs, but .*?)at step \d+, the loss is [\d.]+ instead of [\d.]+"),
)


def differences(before: Recording, after: Recording) -> list[str]:
    """A unified diff for each record that differs, or that only one side has."""
    found = []
    for name in before | after:
        old, new = (_comparable(side, name) for side in (before, after))
        if old != new:
            found.append(
                "\n".join(difflib.unified_diff(old, new, f"before: {name}", f"after: {name}", n=1, lineterm=""))
            )
    return found


def _comparable(recording: Recording, name: str) -> list[str]:
    if name not in recording:
        return []
    lines = list(_lines(recording[name], ""))
    for pattern in _VARYING:
        lines = [pattern.sub(r"\1*", line) for line in lines]
    return lines


def _lines(value: Any, path: str) -> Iterator[str]:
    """Write out a JSON value, with each line of each string on a line of its own, after the path to it."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _lines(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _lines(item, f"{path}[{index}]")
    elif isinstance(value, str):
        for line in value.split("\n"):
            yield f"{path}| {line}"
    else:
        yield f"{path}: {value!r}"
