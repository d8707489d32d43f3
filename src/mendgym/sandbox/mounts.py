"""Where a run sees a folder that it may read."""

import re

HOLDER = "mendgym-as"
"""A folder that has come from another machine lies under one of this name, by the path that it had there."""

_SHIPPED = re.compile(rf".*?/[0-9a-f]{{20}}/{HOLDER}(/.+)")


def shown_at(path: str) -> str:
    """Its own path, unless it was shipped, since tests know it by its old one."""
    return found[1] if (found := _SHIPPED.fullmatch(path)) else path
