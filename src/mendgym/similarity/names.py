"""Python names that a change leaves undefined."""

import builtins
import keyword
import re
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse
from symtable import SymbolTable

from mendgym.patch.change import FileChange
from mendgym.patch.text import depth_of
from mendgym.similarity.conditions import Tokens
from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import STRING
from mendgym.similarity.scopes import bound_in, is_used, places_of, scope_around
from mendgym.similarity.syntax import as_module, symbols_of

# `site` adds some to `builtins`, a test runner or a shell may add others, and old or other Pythons have more.
_ALWAYS_DEFINED = frozenset({
    *(name for name in dir(builtins) if name.isidentifier() and name != "_"), *keyword.kwlist, *keyword.softkwlist,
    "__file__", "__path__", "__builtins__", "__class__", "__module__", "__qualname__", "__annotations__", "__cached__",
    "exit", "quit", "help", "copyright", "credits", "license", "WindowsError", "PythonFinalizationError",
    "unicode", "basestring", "long", "xrange", "unichr", "raw_input",
})  # fmt: skip
_OUTER = re.compile(r"\n()(?:def|class) .*+(?:\n++[ )].*+)*+")
_METHOD = re.compile(r"\n( {1,4})def .*+(?:\n++\1[ )].*+)*+")
_OPEN_ENDED = ("import *", "globals()[", "globals().update")
_MOST_NAMES, _MOST_BLOCKS = 200, 20
_LONGEST_IMPORT = 2_000


def newly_undefined(change: FileChange, sites: Sequence[Site]) -> set[str]:
    """Reading a whole file costs many times what the rest of a score does, so it is done only in a doubt."""
    doubtful = _doubtful(change, sites)
    if not doubtful or not (doubtful := doubtful - _settled_in_functions(doubtful, change)):
        return set()
    undefined = _undefined(change.after.joined, doubtful)
    return undefined - _undefined(change.before.joined, {n for n in undefined if is_used(n, change.before.joined)})


def _doubtful(change: FileChange, sites: Sequence[Site]) -> set[str]:
    """The names that the change starts to read, or ceases to define, and that nothing plainly defines."""
    rows, old_rows = [row for s in sites for row in s.rows], [row for s in sites for row in s.old_rows]
    come = set(filter(str.isidentifier, chain(*rows))).difference(_ALWAYS_DEFINED, *old_rows)
    gone = {token for site in sites for token in site.removed if token.isidentifier()} - _ALWAYS_DEFINED
    read = {name for row in filterfalse(come.isdisjoint, rows) for name in come.intersection(row) if _reads(row, name)}
    lost = gone.intersection(name for row in old_rows if not gone.isdisjoint(row) for name in _defined_in(row))
    lost |= gone.intersection(chain(*filter(_is_list_of_names, old_rows)))
    names = read | lost
    if len(names) > _MOST_NAMES:
        return names
    names -= {name for row in rows if not names.isdisjoint(row) for name in _defined_in(row)}
    names -= _known_locally(names - lost, change)
    names -= {name for name in names - lost if _is_defined(name, change.before.joined, anywhere=False)}
    text = change.after.joined if names else ""
    return {name for name in names if is_used(name, text) and not _is_defined(name, text, anywhere=name in lost)}


def _reads(row: Tokens, name: str) -> bool:
    at = row.index(name)
    after = row[at + 1] if at + 1 < len(row) else " "
    return row[0] not in ("import", "from") and row[at - 1 : at] != (".",) and after != "=" and after[0] != STRING


def _defined_in(row: Tokens) -> Iterator[str]:
    if row[0] in ("import", "from"):
        yield from filter(str.isidentifier, row[row.index("import") :] if "import" in row else ())
    elif row[0] in ("def", "async"):
        yield from filter(str.isidentifier, row)
    else:
        yield from row[1:2] if row[0] == "class" else bound_in(row)


def _is_list_of_names(row: Tokens) -> bool:
    """As a line inside the brackets of an import is."""
    return row[-1] == "," and all(token == "," or token.isidentifier() for token in row)


def _known_locally(names: set[str], change: FileChange) -> set[str]:
    """Those that each function in which new lines name them did so before."""
    old, new, known = change.before.lines, change.after.lines, set(names)
    for i, j, k, m in change.blocks if names else ():
        lines = [line for line in new[k:m] if line.strip()]
        written = "\n".join(lines)
        if named := [name for name in known if name in written]:
            scope = scope_around(old, i, j, len(lines[0]) - len(lines[0].lstrip()))
            around = "\n".join(old[scope.start : scope.stop])
            known.difference_update(name for name in named if not is_used(name, around))
    return known


def _settled_in_functions(names: set[str], change: FileChange) -> set[str]:
    """Those that the change names only inside functions, none of which looks for them outside itself."""
    if len(change.blocks) > _MOST_BLOCKS or len(names) > _MOST_NAMES:
        return set()
    old, new, settled = change.before.lines, change.after.lines, set(names)
    for i, j, k, m in change.blocks:
        changed = [*new[k:m], *old[i:j]]
        if named := {name for name in settled if is_used(name, "\n".join(changed))}:
            depth = min(depth_of(line) for line in changed if line.strip())
            function = "\n".join([new[at] for at in scope_around(new, k, m, depth)])
            table = symbols_of(as_module(function)) if function else None
            settled -= _global_names(table, named)[0] if table else named
    return settled


def _is_defined(name: str, text: str, *, anywhere: bool) -> bool:
    """At the top of the module, by an import or, with `anywhere`, in any function."""
    for at in places_of(name, text):
        lead, end = text[text.rfind("\n", 0, at) + 1 : at], at + len(name)
        if lead in ("def ", "class ", "async def ") or "import " in lead:
            return True
        if (anywhere or not lead) and (text.startswith((" = ", "="), end) or "def " in lead or "for " in lead):
            return True
        start = max(0, at - _LONGEST_IMPORT)
        if lead[-1:] == " " and "(" not in lead and text.rfind("import (", start, at) > text.rfind(")", start, at):
            return True
    return False


def _undefined(source: str, names: set[str]) -> set[str]:
    """Nothing is known of a module that imports `*`, or writes to its own globals."""
    if not names or any(sign in source for sign in _OPEN_ENDED):
        return set()

    def emptied(definition: re.Match[str]) -> str:
        is_needed = any(is_used(name, definition[0]) for name in names)
        return definition[0] if is_needed else f"\n{definition[1]}def _(): pass\n"

    if not (module := symbols_of(_METHOD.sub(emptied, _OUTER.sub(emptied, source))) or symbols_of(source)):
        return set()
    read, defined = _global_names(module, names)
    return read - defined


def _global_names(module: SymbolTable, names: set[str]) -> tuple[set[str], set[str]]:
    """Those of the names that are read as the module's, and those that are defined as such."""
    read: set[str] = set()
    defined: set[str] = set()
    waiting = [module]
    while waiting:
        table = waiting.pop()
        waiting += table.get_children()
        for symbol in map(table.lookup, names.intersection(table.get_identifiers())):
            if table is module or symbol.is_global():
                (defined if symbol.is_assigned() or symbol.is_imported() else read).add(symbol.get_name())
    return read, defined
