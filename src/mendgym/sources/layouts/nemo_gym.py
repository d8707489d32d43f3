"""NeMo Gym's rows, which wrap a row of another set, and Nemotron-Cascade's."""

import re
from contextlib import suppress

from mendgym.patch.apply import apply_reply
from mendgym.patch.model import PatchError
from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has, without

_ISSUE = re.compile(r"--- BEGIN ISSUE ---(.*)--- END ISSUE ---|<issue>(.*)</issue>", re.S)


def fits(row: Row) -> bool:
    return has(row, "responses_create_params")


def unwrapped(row: Row) -> Row:
    if has(row, "expected_action"):
        raise ValueError("this NeMo Gym row asks for one step of a conversation, and has no fix")
    if row.get("mode") == "repro-gen":
        raise ValueError("this NeMo Gym row asks for a test that reproduces the issue, not for a fix")
    request = columns.mapping(row, "responses_create_params")
    inner = columns.mapping(row, "instance") or columns.mapping(columns.mapping(request, "metadata"), "instance_dict")
    outer = without(row, "responses_create_params", "instance", "metadata")
    files = _as_the_fix_expects(_files(columns.mapping(row, "metadata")), columns.text(inner, "patch"))
    found = outer | {name: value for name, value in inner.items() if value is not None}
    if files:
        found["files"] = files
    return found


def fits_cascade(row: Row) -> bool:
    return has(row, "golden_patch")


def cascade_in_our_columns(row: Row) -> Row:
    asked = columns.first_present(row, "problem_statement", "original_prompt", "prompt")
    text = columns.message_text(row, asked, "user") if asked else ""
    issue = _ISSUE.search(text)
    found = {"patch": row["golden_patch"], "files": _files(row)}
    statement = (issue[1] or issue[2] or "").strip() if issue else text
    return without(row, "golden_patch", "relevant_file_contents") | found | {"problem_statement": statement}


def _as_the_fix_expects(files: dict[str, str], gold: str) -> dict[str, str]:
    """The set's copies of the files do not always keep their last newline."""
    with suppress(PatchError):
        for kind, path, _ in apply_reply(files, gold).repairs if files else ():
            if kind == "final_newline":
                files[path] = files[path][:-1] if files[path].endswith("\n") else f"{files[path]}\n"
    return files


def _files(row: Row) -> dict[str, str]:
    found = columns.decoded(row, "relevant_file_contents")
    if isinstance(found, list) and all(isinstance(item, dict) for item in found):
        found = [{"path": item.get("file_path") or item.get("path"), "content": item.get("content")} for item in found]
    return columns.files({"files": found})
