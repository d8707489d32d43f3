"""Take from a commit's changes to its test files only what one test needs.

One new test that calls a new function keeps a whole file or package from loading before the fix. Its neighbours can
still be run, in the base's files with just their own changes.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mendgym.filekinds import Kind, is_code, kind_of
from mendgym.kinds.repository.outline import Part, outline
from mendgym.languages import language_of
from mendgym.patch.text import Text
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Suite

_STARTS_A_TEST = re.compile(r"(?m)^\s*((async )?def test|(it|test|describe|context)[.(]|#\[(\w+::)?test\b|@\w*Test\b)")


class _Entry(NamedTuple):
    """A part of the new tests."""

    path: str
    part: Part
    groups: tuple[Part, ...]
    """Those that hold it."""
    is_new: bool
    is_changed: bool

    @property
    def own_lines(self) -> list[str]:
        """A group that the base has too is only its head, since each of its members is an entry."""
        return self.part.lines if self.is_new else self.part.head


class IsolatedTests:
    def __init__(self, suite: Suite) -> None:
        self._tree = tree = suite.project.tree
        self._files = suite.tests
        changed = {file.path: file.text for file in suite.tests if file.text is not None and is_code(file.path)}
        texts = {path: tree[path] for path in _neighbours(suite, changed)} | changed
        self._old = {path: outline(path, tree.get(path, "")) for path in texts}
        self._new = {path: outline(path, text) for path, text in texts.items()}
        self._entries = [entry for path in texts for entry in _entries(path, self._old[path], self._new[path], ())]
        self._old_texts = {_text_of(part.lines) for parts in self._old.values() for part in parts}
        self._by_name: dict[str, list[_Entry]] = {}
        for entry in self._entries:
            for name in entry.part.names:
                self._by_name.setdefault(name, []).append(entry)

    def changes_for(self, test_id: str) -> frozenset[Part]:
        """The new and changed parts that the test consists of, or uses directly or through other parts."""
        reached = {entry.part: entry for entry in self._starts(test_id)}
        waiting = [*reached.values()]
        while waiting:
            for used in self._used_by(waiting.pop()):
                if used.part not in reached:
                    reached[used.part] = used
                    waiting.append(used)
        return frozenset(part for part, entry in reached.items() if entry.is_changed)

    def changed_code_of(self, test_id: str) -> Iterator[tuple[str, list[str]]]:
        """The path and lines of each of those parts. A new group comes without the other tests that it holds."""
        changes, name = self.changes_for(test_id), test_id.partition("::")[2] or test_id
        for entry in self._entries:
            if entry.part in changes:
                yield entry.path, _lines_for(entry.path, entry.part, name) if entry.is_new else entry.part.head

    def defines(self, test_id: str) -> bool:
        """Whether the test is written out under its own name, and not made by a loop or a macro."""
        return any(entry.part.names and not entry.part.members for entry in self._starts(test_id))

    def files_with(self, changes: Collection[Part]) -> tuple[File, ...]:
        """The base's test files with only these changes. All of the new data is there, and no file is deleted."""
        files = (file for file in self._files if file.text is not None)
        return tuple(f._replace(text=self._text_with(f.path, changes)) if is_code(f.path) else f for f in files)

    def _text_with(self, path: str, changes: Collection[Part]) -> str:
        """A new file is always there, since a runner may be told to run it."""
        old, new = self._old[path], self._new[path]
        if old and not any(entry.path == path and entry.part in changes for entry in self._entries):
            return self._tree[path]
        packages = [part for part in new if not old and part.key[0].startswith("package ")]
        return Text([*_merged(old, new, {*changes, *packages})]).joined

    def _starts(self, test_id: str) -> list[_Entry]:
        """The test's own definition, and the groups that hold it. Failing that, whatever may generate tests."""
        place, _, name = test_id.partition("::") if "::" in test_id else ("", "", test_id)
        in_place = [entry for entry in self._entries if entry.path == place]
        entries = in_place if in_place and language_of(place).ids_name_the_file else self._entries
        named = [entry for entry in entries if not entry.part.is_import and _is_named(entry.path, entry.part, name)]
        own = [entry for entry in named if all(_is_named(entry.path, g, name) or not g.names for g in entry.groups)]
        own = [entry for entry in own or named if not self._has_only_moved(entry)]
        if not any(entry.is_new or not entry.part.members for entry in own):
            own += [entry for entry in in_place if not (entry.part.names or entry.is_new)]
        new_files = {entry.path for entry in own if not self._old[entry.path]}
        return own + [entry for entry in entries if entry.path in new_files and not entry.part.names]

    def _has_only_moved(self, entry: _Entry) -> bool:
        return entry.is_new and not entry.groups and _text_of(entry.part.lines) in self._old_texts

    def _used_by(self, user: _Entry) -> Iterator[_Entry]:
        """A name means what the user's own file defines or imports, and what another file defines if it must."""
        for word in set(re.findall(r"\w+", "\n".join(user.own_lines))):
            namesakes = self._by_name.get(word, [])
            here = [entry for entry in namesakes if entry.path == user.path]
            yield from (entry for entry in here if not _is_other_test(entry, user))
            if all(entry.part.is_import for entry in here):
                yield from (entry for entry in namesakes if entry.path != user.path and not entry.part.is_import)


def _neighbours(suite: Suite, changed: Collection[str]) -> Iterator[str]:
    """The base's test files that may share helpers with the changed ones: those that are run, or lie beside them."""
    folders = {*map(posixpath.dirname, changed)}
    for path in suite.project.tree:
        if not (is_code(path) and kind_of(path) is Kind.TEST):
            continue
        folder, name = posixpath.split(path)
        shared = language_of(path).shared_test_files
        is_helper = kind_of(name) is not Kind.TEST or bool(shared and re.search(shared, path))
        if path in suite.targets or (is_helper and folder in folders):
            yield path


def _text_of(lines: list[str]) -> str:
    return "\n".join(lines).strip()


def _is_other_test(entry: _Entry, user: _Entry) -> bool:
    """A test names itself, and so its namesakes in other classes."""
    return bool(entry.part.names & user.part.names) and entry.groups != user.groups and not user.part.is_import


def _is_named(path: str, part: Part, test_name: str) -> bool:
    if language_of(path.lower()).tests_have_titles:
        return not part.names.isdisjoint(test_name.split(" > "))
    without_parameters = re.split(r"[\[/]", test_name)[0]
    return not part.names.isdisjoint(re.findall(r"\w+", without_parameters))


def _lines_for(path: str, part: Part, test_name: str) -> list[str]:
    named = [member for member in part.members if _is_named(path, member, test_name)]
    if not named:
        return part.lines
    helpers = [member for member in part.members if not _STARTS_A_TEST.search("\n".join(member.head))]
    members = (member for member in part.members if member in named or member in helpers)
    return [*part.head, *(line for member in members for line in _lines_for(path, member, test_name))]


def _entries(path: str, old: Sequence[Part], new: Sequence[Part], groups: tuple[Part, ...]) -> Iterator[_Entry]:
    twins = {part.key: part for part in old}
    for part in new:
        twin = twins.get(part.key)
        if twin is None or bool(twin.members) != bool(part.members):
            yield _Entry(path, part, groups, is_new=True, is_changed=True)
            continue
        is_changed = _text_of(part.head) != _text_of(twin.head)
        yield _Entry(path, part, groups, is_new=False, is_changed=is_changed)
        yield from _entries(path, twin.members, part.members, (*groups, part))


def _merged(old: Sequence[Part], new: Sequence[Part], changes: Collection[Part]) -> Iterator[str]:
    """The lines of the old parts, with the changes. A new part follows the one that it follows in the new file."""
    order, twins = [part.key for part in old], {part.key: part for part in old}
    lines = {part.key: part.lines for part in old}
    place = 0
    for part in new:
        twin = twins.get(part.key)
        if twin and twin.members and part.members:
            head = part.head if part in changes else twin.head
            lines[part.key] = [*head, *_merged(twin.members, part.members, changes), *twin.foot]
        elif part in changes:
            lines[part.key] = part.lines
        if twin:
            place = order.index(part.key) + 1
        elif part in changes:
            order.insert(place, part.key)
            place += 1
    return (line for key in order for line in lines[key])
