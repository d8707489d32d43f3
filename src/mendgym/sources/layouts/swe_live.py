"""SWE-bench-Live. A row's `log_parser` may be Python source, which is never run."""

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, commands, has, unless_runnable


def fits(row: Row) -> bool:
    return has(row, "test_cmds") or has(row, "all_hints_text", "commit_urls")


def in_our_columns(row: Row) -> Row:
    image = columns.text(row, "docker_image")
    runtime = {"rules": "swe-bench-live", **({"image": image, "workdir": "/testbed"} if image else {})}
    found = {"test_runtime": runtime, "test_commands": commands(row, "test_cmds")}
    return {**row, **found, **unless_runnable(row, columns.strings(row, "FAIL_TO_PASS"))}
