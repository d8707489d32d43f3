"""SWE-rebench and its V2. `pr_description` describes the fix, and `interface` is meant for the solver."""

from datetime import UTC, datetime, timedelta
from typing import Any

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, commands, has, unless_runnable, with_sections

_PYTHON = "/opt/conda/envs/testbed/bin/python"


def fits(row: Row) -> bool:
    return has(row, "install_config")


def fits_v2(row: Row) -> bool:
    return has(row, "install_config", "language")


def in_our_columns(row: Row) -> Row:
    config = columns.decoded(row, "install_config")
    if not isinstance(config, dict):
        raise ValueError("'install_config' must be an object")
    runtime: dict[str, Any] = {"packages": commands(config, "pip_packages")}
    if image := columns.text(row, "docker_image", "image_name"):
        folder = {"workdir": f"/{columns.text(row, 'repo').rpartition('/')[2]}"}
        runtime |= {"image": image} | (folder if fits_v2(row) else {"workdir": "/testbed", "python": _PYTHON})
    found = {
        "problem_statement": with_sections(
            columns.text(row, "problem_statement"), Interface=columns.text(row, "interface")
        ),
        "test_runtime": runtime,
        "test_commands": commands(config, "test_cmd"),
    }
    if isinstance(milliseconds := row.get("created_at"), int | float) and 0 < milliseconds < 1e13:
        found["created_at"] = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)).isoformat()
    return {**row, **found, **unless_runnable(row, columns.strings(row, "FAIL_TO_PASS"))}
