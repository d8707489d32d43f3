"""Local variables that a Python function reads before it sets them, or after it deletes them."""

import ast
import re
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.similarity.scopes import is_used, places_of, scope_around
from mendgym.similarity.syntax import as_module, parse_python

_ASSIGNED = re.compile(r"\n[ \t]++(?:(?:from \S++ )?import |del |(?=[\w, ]++[-+*/|&]?= ))(\w++(?:, \w++)*+)")
_BINDS = re.compile(r"\b(?:for (?:[\w()]++, )*+\(?|as \(?|(?:import|def|lambda|global|nonlocal) .*+)$")
_INDENTED_CODE = re.compile(r"\n([ \t]++)[^#\s]")
_DECLARED_SHARED = re.compile(r"(?:global|nonlocal) ([\w, ]++)")
_DELETES = re.compile(r"\n[ \t]++del ")
_HEADER = re.compile(r'''(?s)(.*?:)(?: *+#[^\n]*+)?\r?(?=\n)(?:\s*+r?""".*?""")?''')  # with its docstring
_NEARBY_LINES = 15
_MOST_BLOCKS, _MOST_PARSED = 20, 4
_LONGEST_LINES, _LONGEST_CHARS = 300, 20_000
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_BLOCK_FIELDS = ("body", "orelse", "finalbody")
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def newly_unbound(change: FileChange) -> Iterator[str]:
    """Parsing a function costs more than the rest of a score, so it is done only in a doubt."""
    old = change.before.lines
    for function, block, depth in islice(_doubtful_functions(change), _MOST_PARSED):
        if unbound := _unbound_in(function):
            before = scope_around(old, block.old_start, block.old_end, depth)
            yield from sorted(unbound - _unbound_in("\n".join(old[before.start : before.stop])))


def _doubtful_functions(change: FileChange) -> Iterator[tuple[str, Block, int]]:
    """Each one's new text, with the changed block that raises the doubt and that block's depth."""
    old, new = change.before.lines, change.after.lines
    for block in change.blocks[:_MOST_BLOCKS]:
        changed = "\n".join(["", *new[block.new_start : block.new_end], *old[block.old_start : block.old_end], ""])
        if not (margin := _INDENTED_CODE.search(changed)):
            continue
        below = "\n".join(["", *new[block.new_end : block.new_end + _NEARBY_LINES], ""])
        names = _assigned(changed) | {name for name in _assigned(below) if name in changed}
        if not names or not (scope := scope_around(new, block.new_start, block.new_end, len(margin[1]))):
            continue
        function = "\n".join([*new[scope.start : scope.stop], ""])
        is_too_long = len(scope) > _LONGEST_LINES or len(function) > _LONGEST_CHARS
        if not is_too_long and (_DELETES.search(changed) or _is_doubtful(function, names)):
            yield function, block, len(margin[1])


def _assigned(text: str) -> set[str]:
    return {name for targets in _ASSIGNED.findall(text) for name in targets.split(", ")}


def _is_doubtful(function: str, names: set[str]) -> bool:
    """Whether any of the names is no parameter, and is first mentioned in a line that does not plainly set it."""
    header = _HEADER.match(function)
    if not header:
        return True
    signature, body = header[1], function[header.end() :]
    for name in names:
        if not is_used(name, signature):
            first = next(_variables(name, body), None)
            if first and not _sets(name, *first):
                return True
    return False


def _variables(name: str, text: str) -> Iterator[tuple[str, str]]:
    """The line before and after each mention of the name, but for those in comments, strings and keyword arguments."""
    for at in places_of(name, text):
        lead, rest = text[text.rfind("\n", 0, at) + 1 : at], text[at + len(name) : text.find("\n", at)]
        is_in_string = (lead.count('"') % 2 or lead.count("'") % 2) and not lead.endswith("{")
        if not (is_in_string or "#" in lead or rest.startswith("=")):
            yield lead, rest


def _sets(name: str, lead: str, rest: str) -> bool:
    targets, equals, value = rest.partition(" = ")
    if equals and targets[:1] in ("", ",", ":", ")"):
        return next(_variables(name, value + "\n"), None) is None
    return bool(_BINDS.search(lead)) or (" for " in rest and name in rest)


def _unbound_in(source: str) -> set[str]:
    """The variables of this function that are certain to have no value at some line that reads them."""
    if "NameError" in source or "UnboundLocalError" in source:  # it may be asking whether one is set
        return set()
    module = parse_python(as_module(source))
    functions = (node for node in ast.walk(module) if isinstance(node, _OWN_SCOPES)) if module else iter(())
    function = next(functions, None)
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return set()
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    shared = {name.strip() for names in _DECLARED_SHARED.findall(source) for name in names.split(",")}
    return set(_read_unset(function.body, _bound_by(function.body) - parameters, set())) - shared


def _bound_by(nodes: Iterable[ast.AST], skipping: Container[ast.AST] = ()) -> set[str]:
    """The names that the nodes set or delete in their own scope."""
    names: set[str] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if node in skipping:
            continue
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):  # a definition, handler or pattern
            names.add(name)
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, _OWN_SCOPES):
            waiting += ast.iter_child_nodes(node)
    return names


def _read_by(node: ast.AST) -> set[str]:
    """The names that a statement or an expression reads at once."""
    names: set[str] = set()
    inner: set[str] = set()  # those that its comprehensions and `:=` set
    waiting = [node]
    while waiting:
        part = waiting.pop()
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            names.add(part.target.id)
        elif isinstance(part, ast.comprehension | ast.NamedExpr):
            inner |= _bound_by([part.target])
        if not isinstance(part, _OWN_SCOPES):
            waiting += ast.iter_child_nodes(part)
    return names - inner


def _read_unset(body: list[ast.stmt], unset: set[str], carried: set[str]) -> Iterator[str]:
    """The names that these statements read while no way there can have set them.

    `carried` are those that an earlier round of a loop may have set. They excuse a read that has a condition.
    """
    for statement in body:
        head = _head(statement)
        has_condition = carried and any(isinstance(part, ast.IfExp | ast.BoolOp) for part in ast.walk(head))
        yield from _read_by(head) & (unset - carried if has_condition else unset)
        for inner in _blocks(statement):
            carried_inside = _bound_by(inner) if isinstance(statement, _LOOPS) else set()
            yield from _read_unset(inner, unset - carried - _bound_beside(inner, statement), carried_inside)
        unset = unset | _bound_by([statement]) if isinstance(statement, ast.Delete) else unset - _bound_by([statement])


def _head(statement: ast.stmt) -> ast.AST:
    """The part of a statement that runs before any of its blocks."""
    match statement:
        case ast.If(first) | ast.While(first) | ast.For(_, first) | ast.AsyncFor(_, first) | ast.Match(first):
            return first
        case ast.With(items) | ast.AsyncWith(items):
            return items[0].context_expr
        case ast.Try() | ast.TryStar():
            return ast.Pass()
    return statement


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(statement, _OWN_SCOPES):
        return []
    clauses = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [block for clause in clauses for part in _BLOCK_FIELDS if (block := getattr(clause, part, None))]


def _bound_beside(block: list[ast.stmt], statement: ast.stmt) -> set[str]:
    """What the rest of a statement may have set when one of its blocks starts."""
    if isinstance(statement, ast.If):
        return _bound_by([statement.test])
    return _bound_by([statement], skipping=block)
