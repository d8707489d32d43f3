"""A model may ask to see files and definitions before it writes a patch."""

import re
from collections.abc import Iterator, Mapping

from mendgym.patch.extract import PATCH_START, after_reasoning
from mendgym.patch.model import PatchError
from mendgym.prompts.excerpts import Span
from mendgym.prompts.locate import files_defining
from mendgym.prompts.passages import passages_of

OFFER = """\
If the code that must change is not shown, reply instead with what you need to see, as files or names:
<show>path/to/file.py</show> <show>path/to/file.py:120-180</show> <show>Circle.area</show>
"""
_REQUEST = re.compile(r"<show>\s*`?([^<>`\n]{1,200}?)`?\s*</show>")
_PLACE = re.compile(r"(.+?)(?::(\d{1,9})(?:-(\d{1,9}))?)?")
_MOST_REQUESTS, _MOST_MATCHES = 8, 3


def requests_in(reply: str) -> list[str]:
    """None if the reply holds a patch."""
    try:
        answer = after_reasoning(reply)
    except PatchError:
        return []
    return [] if PATCH_START.search(answer) else [*dict.fromkeys(_REQUEST.findall(answer))][:_MOST_REQUESTS]


def find(tree: Mapping[str, str], request: str) -> list[Span]:
    place = _PLACE.fullmatch(request)
    assert place
    name, first, last = place[1].removeprefix("./"), place[2], place[3]
    endings = (f"/{name}", f"/{name.replace('.', '/')}.py")
    if paths := [name] if name in tree else [path for path in tree if f"/{path}".endswith(endings)]:
        lines = (int(first), int(last or first)) if first else ()
        return [Span(path, *lines) for path in paths[:_MOST_MATCHES]]
    return [*_definitions(tree, re.findall(r"\w+", name)[-2:])]


def _definitions(tree: Mapping[str, str], names: list[str]) -> Iterator[Span]:
    """What stands before the last name may be its class or its module."""
    paths = names and (files_defining(tree, names) or files_defining(tree, names[-1:]))
    for path in sorted(paths, key=lambda path: names[0] not in path)[:_MOST_MATCHES]:
        found = [passage for passage in passages_of(tree[path]) if names[-1] in (passage.name, passage.owner)]
        chosen = [passage for passage in found if passage.owner == names[0]] or found
        yield from [Span(path, passage.start + 1, passage.end) for passage in chosen] or [Span(path)]
