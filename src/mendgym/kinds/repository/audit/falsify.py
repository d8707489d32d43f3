"""Choose which assertions of the target tests to falsify."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mendgym.encoding import with_edits
from mendgym.filekinds import is_source
from mendgym.kinds.repository.audit.assertions import assertions_in
from mendgym.kinds.repository.audit.doctests import falsified_doctests
from mendgym.kinds.repository.audit.model import Assertion
from mendgym.languages.assertions import Edit
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Suite
from mendgym.verdict import Result

_TRIES = 3
_MOST_FILES = 20
_PLACE = re.compile(r"""([\w./-]+\.\w+)(?::|", line )(\d+)""")


def falsified_copies(suite: Suite, unfixed: Sequence[Result]) -> Iterator[Suite]:
    """The suite with one assertion of each target falsified, the most telling choice first.

    `unfixed` is how the targets fail without a fix. A cheat must get past the assertions at which they do.
    """
    places = {(path, int(line)) for result in unfixed for path, line in _PLACE.findall(result.message)}
    ids, tree = "\n".join(result.id for result in unfixed), suite.project.tree
    files = {file.path: file for file in suite.tests if file.text}
    named = (test.id.partition("::")[0] for test in unfixed)
    modules = (root + path for path in suite.dotted_modules for root in ("", "tests/"))
    others = [path for path in dict.fromkeys((*named, *modules)) if path not in files][:_MOST_FILES]
    files |= {path: File(path, tree[path]) for path in others if path in tree and not is_source(path)}
    ranked: dict[tuple[str, range], list[tuple[tuple[int, ...], Assertion]]] = defaultdict(list)
    for path, (_, text, _) in files.items():
        failing = {line for place, line in places if f"/{place}".endswith(f"/{path}") or path.endswith(f"/{place}")}
        new = _new_lines(tree.get(path, ""), text or "")
        for found in assertions_in(path, text or ""):
            is_target = any(name and _names(ids, name) for name in found.test.split("\n"))
            if is_target or (not is_source(path) and any(line in found.test_lines for line in {*failing, *new})):
                ranked[path, found.test_lines].append((_rank(found, failing, new), found))
    doctests = falsified_doctests(suite, [result.id for result in unfixed])
    for attempt in range(_TRIES):
        edits: dict[str, list[Edit]] = defaultdict(list)
        for (path, _), choices in ranked.items():
            for _, found in sorted(choices, key=lambda choice: choice[0])[attempt : attempt + 1]:
                edits[path] += found.edits
        if edits or (doctests != suite.doctests and not attempt):
            unedited = (file for file in suite.tests if file.path not in edits)
            edited = (files[path]._replace(text=with_edits(files[path].text or "", edits[path])) for path in edits)
            yield replace(suite, tests=(*unedited, *edited), doctests=doctests)


def _names(ids: str, name: str) -> bool:
    return name in ids and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", ids))


def _new_lines(old: str, new: str) -> set[int]:
    blocks = changed_blocks(Text.split(old).lines, Text.split(new).lines)
    return {line + 1 for block in blocks for line in range(block.new_start, block.new_end)}


def _rank(found: Assertion, failing: set[int], new: set[int]) -> tuple[int, ...]:
    first_failure = min((line for line in failing if line in found.test_lines), default=0)
    is_before_failure = found.lines.stop <= first_failure
    is_failure = first_failure in found.lines
    return is_before_failure, not is_failure, new.isdisjoint(found.lines), not found.changes_value, found.lines.start
