"""SWE-bench Pro. Its lists are Python literals, and much of its text is encoded twice."""

import json
from contextlib import suppress

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has, unless_runnable, with_sections, without


def fits(row: Row) -> bool:
    own = columns.first_present(row, "dockerhub_tag", "before_repo_set_cmd", "selected_test_files_to_run")
    return (bool(own) or has(row, "requirements", "interface")) and has(row, "patch") and not has(row, "install_config")


def in_our_columns(row: Row) -> Row:
    statement, requirements, interface = (
        _text(row, name) for name in ("problem_statement", "requirements", "interface")
    )
    to_fix, tag = [*_tests(row, "fail_to_pass")], columns.text(row, "dockerhub_tag")
    return without(row, "fail_to_pass", "pass_to_pass") | {
        "problem_statement": with_sections(statement, Requirements=requirements, Interface=interface),
        "FAIL_TO_PASS": to_fix,
        "PASS_TO_PASS": [*_tests(row, "pass_to_pass")],
        "test_runtime": {"image": f"jefzda/sweap-images:{tag}", "workdir": "/app"} if tag else None,
        **unless_runnable(row, to_fix),
    }


def _tests(row: Row, name: str) -> tuple[str, ...]:
    return columns.strings(row, columns.first_present(row, name.upper()) or name)


def _text(row: Row, name: str) -> str:
    text = columns.text(row, name)
    with suppress(ValueError):
        if text.startswith('"'):
            return str(json.loads(text, strict=False))
    return text
