"""The names, signatures and shapes of results that a test needs, and that only the gold has."""

import posixpath
import re
import sys
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from mendgym.filekinds import is_code
from mendgym.kinds.repository.fairness.definitions import Definition, definitions_on
from mendgym.kinds.repository.fairness.edits import Edits, is_compiled
from mendgym.kinds.repository.fairness.given import Given, tokens_of
from mendgym.kinds.repository.fairness.model import Kind, Need
from mendgym.kinds.repository.fairness.results import shape_of
from mendgym.kinds.repository.fairness.usage import Usage, is_import
from mendgym.languages import language_of
from mendgym.patch.change import FileChange

# How the interpreters and compilers say that a name is not there.
_MISSING = re.compile(
    r"(?:no attribute|cannot import name|unexpected keyword argument|not have the attribute|No module named"
    r"|undefined:|no field or method|unknown field|export named|no (?:method|field|variant|function)[a-z ]* named"
    r"|no field|cannot find [a-z ,]+|unresolved import|doesn't implement|trait bound `[^`:]+:)"
    r" ['\"`]?(?:\w+(?:\.|::))*(\w+)"
    r"|(\w+)\)? is not a (?:function|constructor)|symbol: +(?:method|class|variable|static) (\w+)"
)
# Go's standard interfaces fix the types of these.
_STANDARD_METHOD = re.compile(r"Error|(Go)?String|Unwrap|Is|Scan|Value|(Unm|M)arshal\w+|Read|Write|Close|Len|Less|Swap")
_WORD = re.compile(r"[\w$#]+")
_OPTIONS = r"\b(?:\w*[oO]pt(?:ion)?s?|\w*[cC]onfig|settings|params)\b"
_OPTION = re.compile(rf"{_OPTIONS}\??\.(\w+)\b(?!\()")
_UNPACKED_OPTIONS = re.compile(rf"\{{([^{{}}]*)\}} = (?:\{{\}}|(?:this\.)?{_OPTIONS})")
_PYTHON_IMPORT = re.compile(r"(?:from \S+ )?import (.+)")
_MOST_DETAIL_CHARS, _TELLING_CHARS = 1_500, 12
_NEARLY_THE_SAME = 0.85


class _Change(NamedTuple):
    new: Definition
    old: Definition | None


class Names:
    def __init__(self, edits: Edits, given: Given) -> None:
        self._code, self._given = edits.code, given
        touched = [one for c in edits.code for one in definitions_on(c.added_rows, c.target or c.path, c.after)]
        self._old = [one for change in edits.code for one in _old_definitions(change, {new.name for new in touched})]
        self._changes = [_Change(one, self._earlier(one)) for one in touched]
        self.declared = {one.name for one in touched} | {given.name for one in touched for given in one.parameters}

    def needs(self, usage: Usage, missing: Collection[str] = ()) -> Iterator[Need]:
        """`missing` has the names for want of which the test failed before the fix, if that is known."""
        for new, old in self._changes:
            is_missed = not old and new.name in missing
            if new.is_prescribed or not (_is_named(new, usage) or is_missed or _takes_a_keyword(new, old, usage)):
                continue
            if not old and self._lacks_name(new, usage, missing):
                yield _described("name", new, is_new=True)
            elif new.function and self._lacks_signature(new, old, usage, missing):
                yield _described("signature", new, is_new=not old)
            elif new.function and self._lacks_shape(new, old, usage):
                yield _described("result", new, is_new=not old)
        for change in self._code:
            yield from self._module_needs(change, usage)
            yield from self._import_needs(change, usage)
            yield from self._option_needs(change, usage)

    def untold_options(self, usage: Usage) -> set[str]:
        """The keywords that the gold's new code has too, and neither the statement nor the base tree."""
        words = {word for change in self._code for line in change.added_lines for word in _WORD.findall(line)}
        return {name for name in usage.keywords & words if self._is_untold(name)}

    def used(self, usage: Usage) -> Iterator[Need]:
        """Every new definition that the tests use, needed or not, unless the statement has its whole declaration."""
        for new, old in self._changes:
            is_stated = self._given.states_text(tokens_of(new.header[new.header.find(new.name) :]))
            if not (old or new.is_prescribed or is_stated) and _is_named(new, usage):
                yield _described("name", new, is_new=True)

    def _earlier(self, definition: Definition) -> Definition | None:
        """Its version in the base, which may be in another file. Of overloads, the one that is declared alike."""

        def likeness(old: Definition) -> tuple[bool, bool, bool]:
            return old.header == definition.header, old.parameters == definition.parameters, old.path == definition.path

        return max((old for old in self._old if old.key == definition.key), key=likeness, default=None)

    def _lacks_name(self, new: Definition, usage: Usage, missing: Collection[str]) -> bool:
        """A name that the base has for something else counts only if the test shows that it wants the new one."""
        name = new.called_as
        if not (name in missing or _is_named(new, usage)) or self._is_stated(new):
            return False
        is_imported = any(name in line.tokens for line in usage.lines if is_import(line))
        is_wanted = name in missing or (is_imported and not new.owner)
        return (is_wanted and name == new.name) or not self._given.is_in_base(name)

    def _is_untold(self, name: str) -> bool:
        return not (self._given.states_name(name) or self._given.is_in_base(name))

    def _is_stated(self, new: Definition) -> bool:
        """A statement about a `version`, in a project that has that word already, does not ask for a type `Version`."""
        name, given = new.called_as, self._given
        is_a_plain_word = (
            name.istitle() and not (new.function or new.owner) and given.was_in_changed_files([name.lower()])
        )
        return name in tokens_of(given.statement) if is_a_plain_word else given.states_name(name)

    def _lacks_signature(self, new: Definition, old: Definition | None, usage: Usage, missing: Collection[str]) -> bool:
        calls = [*usage.calls(new.called_as)]
        if is_compiled(new.path):
            return bool(calls) and self._lacks_types(new, old, usage)
        known = [one.name for one in old.parameters] if old else []
        untold = [one for one in new.parameters if one.name not in known and not self._given.states_name(one.name)]
        for name in (one.name for one in untold if one.name in usage.keywords):
            is_passed = any(argument[:2] == [name, "="] for call in calls for argument in call)
            if name in missing or (old and is_passed) or not self._given.is_in_base(name):
                return True
        if not untold or not calls or self._shows_a_call(new):
            return False
        most = max(sum(argument[1:2] != ["="] for argument in call) for call in calls)
        if old:
            takes_any_number = bool(re.search(r"[(,] ?(\*\w|\.\.\.)", old.header))
            return most > sum(one.is_by_position for one in old.parameters) and not takes_any_number
        return most > 1 and not self._may_override(new)

    def _lacks_types(self, new: Definition, old: Definition | None, usage: Usage) -> bool:
        """In a compiled language a test fixes every type. Only the declaration, or a convention, gives them all."""
        if self._given.states_text(tokens_of(_from_name(new).partition(")")[0] + ")")):
            return False
        if old:
            return bool(old.function) and _types(old) != _types(new)
        if _has_only_its_own_type(new) or (self._shows_a_call(new) and not new.result_type):
            return False
        is_of_a_hidden_type = new.owner and new.owner not in usage.names and not self._given.is_in_base(new.owner)
        if is_of_a_hidden_type or _STANDARD_METHOD.fullmatch(new.name) or self._given.is_in_base(_from_name(new)):
            return False
        change = next(change for change in self._code if change.target == new.path)
        siblings = definitions_on(set(range(len(change.before.lines))), new.path, change.before)
        return not any(one.function and one.owner == new.owner and _is_modelled_on(new, one) for one in siblings)

    def _lacks_shape(self, new: Definition, old: Definition | None, usage: Usage) -> bool:
        shape = None if is_compiled(new.path) else shape_of(new)
        if not shape or new.name not in usage.names or re.search(shape.stated_by, self._given.statement):
            return False
        if old:
            earlier = shape_of(old)
            return earlier is not None and earlier.words != shape.words and "tuple" in shape.words + earlier.words
        return not self._may_override(new)

    def _may_override(self, new: Definition) -> bool:
        """An override has the arguments and the result of its parent's method."""
        return bool(new.owner) and self._given.is_in_base(new.called_as)

    def _shows_a_call(self, definition: Definition) -> bool:
        return bool(re.search(rf"\b{re.escape(definition.called_as)}\([^)]", self._given.statement))

    def _module_needs(self, change: FileChange, usage: Usage) -> Iterator[Need]:
        """A new module that a test imports or lies in."""
        path = change.target or change.path
        module = _module_of(path)
        imports = "\n".join(line.text for line in usage.lines if is_import(line))
        is_new = change.source != change.target and is_code(path) and module
        is_used = re.search(rf"\b{re.escape(module)}\b", imports) or any(line.path == path for line in usage.lines)
        if is_new and is_used and not self._given.states_name(module):
            yield Need("name", f"the module {path}")

    def _import_needs(self, change: FileChange, usage: Usage) -> Iterator[Need]:
        """A name that a Python module now imports, if a test replaces it there or uses the same new library."""
        path = change.target or change.path
        if not language_of(path).syntax.pythonic:
            return
        dotted_names = [text for text, _ in usage.strings if " " not in text]
        imported = (found[1] for found in map(_PYTHON_IMPORT.match, change.added_lines) if found)
        for name in (part.split()[-1] for names in imported for part in names.split(",") if part.strip()):
            if re.search(rf"\b{re.escape(name)}\b", change.before.joined) or self._given.states_name(name):
                continue
            is_replaced = any(f"{_module_of(path)}.{name}." in f"{text}." for text in dotted_names)
            is_library = f"import {name}" in change.added_lines and name not in sys.stdlib_module_names
            if is_replaced or (is_library and name in usage.names and not self._given.is_in_base(name)):
                yield Need("name", f"`{name}`, as a name that {path} imports")

    def _option_needs(self, change: FileChange, usage: Usage) -> Iterator[Need]:
        """JavaScript reads an option without declaring it."""
        code = "\n".join(change.added_lines)
        unpacked = (name for names in _UNPACKED_OPTIONS.findall(code) for name in re.findall(r"(?:^|,)\s*(\w+)", names))
        for name in dict.fromkeys([*_OPTION.findall(code), *unpacked]):
            is_passed = name in usage.keywords and name not in self.declared
            if is_passed and self._is_untold(name):
                yield Need("name", f"the option `{name}`, in {change.path}")


def names_missed_in(failure: str) -> frozenset[str]:
    return frozenset(name for names in _MISSING.findall(failure) for name in names if name)


def _module_of(path: str) -> str:
    folder, file = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if file in ("__init__", "index", "mod") else file


def _is_named(definition: Definition, usage: Usage) -> bool:
    name = definition.called_as
    if definition.owner and name != definition.owner:
        return name in usage.members or name in usage.keywords or _is_patched(name, usage)
    return name in usage.names or _is_patched(name, usage)


def _takes_a_keyword(new: Definition, old: Definition | None, usage: Usage) -> bool:
    """Whether a test may reach a public function through a subclass or a wrapper, with an argument by name."""
    is_reachable = (old or new.called_as != new.name) and not (new.called_as.startswith("_") or is_compiled(new.path))
    return bool(is_reachable) and any(parameter.name in usage.keywords for parameter in new.parameters)


def _old_definitions(change: FileChange, names: set[str]) -> list[Definition]:
    """Those that may have one of the names."""
    rows = {row for row, line in enumerate(change.before.lines) if not names.isdisjoint(_WORD.findall(line))}
    return definitions_on(rows, change.path, change.before)


def _is_patched(name: str, usage: Usage) -> bool:
    """Whether a test names it in a string, as `mock.patch` and `getattr` do."""
    lines = (line for text, line in usage.strings if text.rpartition(".")[2] == name)
    return any(re.search(r"patch|[gs]etattr|hasattr|spyOn|stub", line.text) for line in lines)


def _from_name(definition: Definition) -> str:
    header = definition.header
    found = re.search(rf"\b{re.escape(definition.name)}[(<\[]", header)
    return header[found.start() :] if found else header


def _types(definition: Definition) -> list[str]:
    names = {"mut", definition.name, *(parameter.name for parameter in definition.parameters)}
    return [token for token in tokens_of(_from_name(definition)) if token not in names]


def _has_only_its_own_type(method: Definition) -> bool:
    """As a comparison has, or a method that makes another object of its kind."""
    own = {method.owner, "Self", "self"}
    taken = {token for token in _parameter_types(method) if token.isidentifier()}
    result = method.result_type.lstrip("*&")
    return bool(method.owner) and taken <= own and (result in own or (result == "bool" and bool(method.parameters)))


def _is_modelled_on(new: Definition, sibling: Definition) -> bool:
    """It has the same types, or the same arguments and nearly the same name."""
    is_namesake = SequenceMatcher(None, new.name, sibling.name).ratio() >= _NEARLY_THE_SAME
    takes_the_same = bool(new.parameters) and _parameter_types(new) == _parameter_types(sibling)
    return _types(new) == _types(sibling) or (is_namesake and takes_the_same)


def _parameter_types(definition: Definition) -> list[str]:
    types = _types(definition)
    return types[: types.index(")")] if ")" in types else types


def _described(kind: Kind, definition: Definition, *, is_new: bool) -> Need:
    """The whole declaration, whichever part of it is needed."""
    place = f"`{definition.owner}` in {definition.path}" if definition.owner else definition.path
    line = f"`{definition.header}`, in {place}"
    if definition.function and not (definition.result_type or is_compiled(definition.path)):
        shape = shape_of(definition)
        line += f", which returns {shape.words}" if shape else ""
    return Need(kind, line, _details(definition) if is_new else "")


def _details(definition: Definition) -> str:
    """Its documentation, up to the first paragraph that repeats a line of its body or makes it too long."""
    code = {line.strip().removeprefix("return ") for line in definition.code.split("\n")}
    telling = [line for line in code if len(line) >= _TELLING_CHARS and re.search(r"[=(\[]", line)]
    kept: list[str] = []
    for paragraph in re.split(r"\n\s*\n", definition.documentation):
        if any(line in paragraph for line in telling) or sum(map(len, [*kept, paragraph])) > _MOST_DETAIL_CHARS:
            break
        kept.append(paragraph)
    return "\n\n".join(kept)
