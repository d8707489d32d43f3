"""The section that is appended to a statement, and the statement without it."""

import re
import textwrap
from collections.abc import Iterable

from mendgym.kinds.repository.fairness.model import Need

_HEADING = "The change must provide:"
_SECTION = re.compile(rf"\n\n{_HEADING}(\n- .*|\n+  .*)+")


def own_words(statement: str) -> str:
    return _SECTION.sub("", statement)


def untold(needs: Iterable[Need], statement: str) -> list[Need]:
    """Those that no appended line tells yet, each once."""
    told = set(statement.split("\n"))
    return [*{need.line: need for need in needs if f"- {need.line}" not in told}.values()]


def with_section(statement: str, needs: Iterable[Need]) -> str:
    """If the statement has that section already, the items join it."""
    items = "".join(map(_item, needs))
    if not items:
        return statement
    if section := _SECTION.search(statement):
        return statement[: section.end()] + items + statement[section.end() :]
    return f"{statement.rstrip()}\n\n{_HEADING}{items}"


def with_sections_of(old: str, new: str) -> str:
    """A statement that was written anew, with all that was appended to the old one."""
    sections = "".join(found[0] for found in _SECTION.finditer(old))
    return new.rstrip() + sections if sections else new


def _item(need: Need) -> str:
    details = textwrap.indent(need.details.replace("\r", "").rstrip(), "  ")
    details = re.sub(r"(?m)^[ \t]+$", "", details)
    return f"\n- {need.line}\n{details}".rstrip()
