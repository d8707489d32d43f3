"""The paths in a bundle's rows, which start from wherever the bundle now lies."""

import os
from collections.abc import Mapping
from typing import Any

from mendgym.sources.rows import Source

BUNDLE = "{bundle}"
TASKS_FILE = "tasks.jsonl"


def with_bundle_at(row: Mapping[str, Any], source: Source) -> Mapping[str, Any]:
    """The row with the folder of its file in the place of `BUNDLE`."""

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(placed, value)]
        if isinstance(value, str) and value.startswith(f"{BUNDLE}/"):
            return os.path.dirname(os.path.realpath(source)) + value.removeprefix(BUNDLE)
        return value

    changed = {"clone": placed(row["clone"])} if "clone" in row else {}
    if isinstance(runtime := row.get("test_runtime"), dict):
        changed["test_runtime"] = {name: placed(value) for name, value in runtime.items()}
    return {**row, **changed}
