"""What a task's row holds of its wider tests."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.formats.versions import WIDER
from mendgym.task import Task

_MOST_BYTES = 20_000_000


@dataclass(frozen=True)
class Index:
    seconds: Mapping[str, float]
    """Each test, with about the time that it took."""
    reaching: Mapping[str, Sequence[str]]
    """The tests that reach a place, best first. A place is a source file's path, or a function's label."""
    listed_s: float = 0.0
    """How long a run of the task's listed tests took, if that is known."""
    slow_files: Mapping[str, float] = field(default_factory=dict)
    """The seconds that a file of tests takes to set up, where that is known to be long."""

    def to_text(self) -> str:
        """Compressed JSON in base64. It is a fifth of the size, and no table library will reshape it."""
        numbers = {test: number for number, test in enumerate(sorted(self.seconds))}
        fields = {
            "listed_s": round(self.listed_s, 2),
            "slow_files": {file: round(took_s, 2) for file, took_s in sorted(self.slow_files.items())},
            "tests": [*numbers],
            "milliseconds": [round(1_000 * self.seconds[test]) for test in numbers],
            "reaching": {place: [numbers[test] for test in tests] for place, tests in sorted(self.reaching.items())},
        }
        return b64encode(zlib.compress(json.dumps(WIDER.stamp(fields), separators=(",", ":")).encode(), 9)).decode()


@lru_cache(maxsize=64)
def index_of(task: Task) -> Index:
    """Empty if the task has no wider tests. Raises `DataError` if its column is damaged."""
    if not task.wider_tests:
        return Index({}, {})
    try:
        fields = WIDER.upgrade(json.loads(zlib.decompressobj().decompress(b64decode(task.wider_tests), _MOST_BYTES)))
        tests = [*map(str, fields["tests"])]
        return Index(
            seconds={test: took / 1_000 for test, took in zip(tests, fields["milliseconds"], strict=True)},
            reaching={place: [tests[number] for number in numbers] for place, numbers in fields["reaching"].items()},
            listed_s=float(fields["listed_s"]),
            slow_files={file: float(took_s) for file, took_s in fields.get("slow_files", {}).items()},
        )
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError) as error:
        advice = "`mendgym validate` writes it again."
        raise DataError(f"task {task.id}: its wider_tests cannot be read ({error}). {advice}") from error


def file_of(test: str) -> str:
    """The file, package or dotted module that a runner must load to run this test."""
    return test.partition("::")[0] if "::" in test else test.rsplit(".", 2)[0]
