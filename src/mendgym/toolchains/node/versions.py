"""Which Node a project asks for."""

import posixpath
import re
from collections.abc import Iterator
from datetime import date

from mendgym.languages.javascript import manifest_table
from mendgym.toolchains.installed import numbers_in
from mendgym.toolchains.model import Project
from mendgym.toolchains.roots import folders_above

_OLDEST = 10  # that our reporters run under
_BOUND = re.compile(r"(>=|<=|[<>^~=])?\s*v?(\d+(?:\.\d+){0,2})[.x*]*")


def versions_for(project: Project, installed: tuple[int, ...]) -> Iterator[str]:
    """The major version that it pins, or else one that it allows, and then that of the commit's day.

    An empty one stands for this machine's, whose version is `installed`.
    """
    pinned, allowed, of_its_day = _pinned(project), _allowed(project), _long_term_release(project.runtime.as_of)
    majors = [pinned] if pinned else []
    if installed and _allows(allowed, installed):
        majors.append(installed[0])
    fitting = [major for major in range(of_its_day, of_its_day + 6, 2) if _allows(allowed, (major, 99, 99))]
    fitting += [major for major in range(of_its_day, _OLDEST - 1, -1) if _allows(allowed, (major, 99, 99))]
    for major in (*majors, *fitting[:1]):
        yield "" if installed[:1] == (major,) and _allows(allowed, installed) else str(major)
    yield ""


def _pinned(project: Project) -> int:
    tree = project.tree
    for folder in folders_above(project.at_root("package.json")):

        def read(name: str, folder: str = folder) -> str:
            return tree.get(posixpath.join(folder, name), "")

        listed = re.findall(r"(?m)^node(?:js)?\s+(\S+)", read(".tool-versions"))
        for text in (
            read(".nvmrc"),
            read(".node-version"),
            manifest_table(read("package.json"), "volta").get("node", ""),
            *listed,
        ):
            if re.match(r"\s*v?\d", text):
                return max(_OLDEST, numbers_in(text)[0])
    return 0


def _allowed(project: Project) -> str:
    manifests = (posixpath.join(folder, "package.json") for folder in folders_above(project.at_root("package.json")))
    stated = (manifest_table(project.tree.get(path, ""), "engines").get("node") for path in manifests)
    return next(filter(None, stated), "")


def _allows(ranges: str, version: tuple[int, ...]) -> bool:
    """As npm reads a range, such as "^18.19 || >=20"."""
    alternatives = (re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", one) for one in ranges.split("||"))
    return any(all(_holds(version, *bound) for bound in _BOUND.findall(one)) for one in alternatives)


def _holds(version: tuple[int, ...], sign: str, written: str) -> bool:
    bound = numbers_in(written)
    own = version[: len(bound)]
    if sign in ("^", "~"):
        fixed = 1 if sign == "^" else 2
        return own >= bound and own[:fixed] == bound[:fixed]
    return {">=": own >= bound, ">": own > bound, "<=": own <= bound, "<": own < bound}.get(sign, own == bound)


def _long_term_release(as_of: str) -> int:
    """Node 20 became one in October 2023, and each October has brought the next even number."""
    day = date.fromisoformat(as_of) if as_of else date.today()
    return max(_OLDEST, 2 * (day.year - 2013 - (day.month < 11)))
