"""Doctests, which live in files that a patch may change. The code is the patch's, and the doctests are the task's."""

import ast
import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePosixPath
from typing import NamedTuple

from mendgym.filekinds import Kind, kind_of
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Suite

PROMPT = ">>> "
_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", "conftest.py")
_LAYOUT = (tokenize.NL, tokenize.COMMENT)


class Docstring(NamedTuple):
    """Its place in a module, in characters. Where there is none, the empty place at which it would start."""

    owner: str
    """The dotted name of its class or function, and empty for the module's own."""
    start: int
    end: int
    separator: str = ""
    """What must follow a docstring that is put in the empty place."""


def may_hold_doctests(path: str) -> bool:
    return path.endswith(".py") or kind_of(path) is Kind.DOC


def graded_doctests(suite: Suite, fixed: Sequence[File]) -> tuple[File, ...]:
    """Of the files as the real fix leaves them, those whose doctests the suite may run."""
    holders = [file for file in fixed if may_hold_doctests(file.path) and PROMPT in (file.text or "")]
    if holders and _may_run_any_doctest(suite):
        return tuple(holders)
    named = {test.partition("::")[0] for test in suite.listed}
    return tuple(file for file in holders if file.path in named)


def _may_run_any_doctest(suite: Suite) -> bool:
    """Whether a test calls doctest itself, or the runner is told to and no test id says for which files."""
    runtime, tree = suite.project.runtime, suite.project.tree
    modules = (target.replace(".", "/") + ".py" for target in suite.targets if runtime.runner == "unittest")
    paths = {*modules, *(name.partition("::")[0] for name in (*suite.targets, *suite.listed))}
    texts = [*(file.text or "" for file in suite.tests), *(tree.get(path, "") for path in paths)]
    if any(re.search(r"\b(import|from) doctest\b|--doctest|-m.{1,4}doctest", text) for text in texts):
        return True
    if runtime.runner == "pytest" and any("::" in test for test in suite.listed):
        return False
    return any("doctest" in text for text in (*runtime.command, *(tree.get(path, "") for path in _SETTINGS)))


def with_tasks_doctests(suite: Suite, files: Sequence[File]) -> list[File]:
    """The files, and after them each one again whose doctests must be put back.

    A file that the real fix changes gets those of `suite.doctests`, and any other keeps those that it had.
    """
    tree, written = suite.project.tree, {file.path: file for file in files}
    hidden = {file.path: file.text for file in suite.tests}
    others = filter(may_hold_doctests, written.keys() - {file.path for file in suite.doctests} - {*suite.trusted})
    before = [File(path, hidden[path] if path in hidden else tree.get(path)) for path in others]
    sources = {file.path: file.text for file in (*graded_doctests(suite, before), *suite.doctests)}
    restored = []
    for path, source in sorted(sources.items()):
        if not source or PROMPT not in source:
            continue
        file = written.get(path) or File(path, tree.get(path))
        text = (_restored_module if path.endswith(".py") else _restored_text)(suite, file, source)
        if text != file.text:
            restored.append(file._replace(text=text))
    return [*files, *restored]


def _restored_text(suite: Suite, file: File, source: str) -> str:
    """The source, unless the patch leaves alone a text whose doctests tell nothing of the fix."""
    is_target = any(test.partition("::")[0] == file.path for test in suite.fail_to_pass)
    if file.path not in suite.trusted or is_target or _may_a_target_call_doctest(suite):
        return source
    is_left_alone = file.text == suite.project.tree.get(file.path)
    return file.text if file.text and PROMPT in file.text and is_left_alone else source


def _restored_module(suite: Suite, module: File, source: str) -> str | None:
    """With the source's doctests. Those whose function the patch took away go into doctest's own `__test__`."""
    if module.text in (None, source):
        return module.text
    kept = _left_alone(suite, module)
    text, doctests = with_doctests_of(module.text or "", source, kept), doctests_in(source)
    in_base = {found.owner for found in docstrings(suite.project.tree.get(module.path, ""))}
    lost = (doctests.keys() & in_base) - doctests_in(text).keys() - kept
    needed = sorted(lost)
    if lost and not _may_a_target_call_doctest(suite):  # then a private helper may be renamed or removed
        needed = [owner for owner in needed if _is_public(owner) or _is_named(module.path, owner, suite.listed)]
    table = {owner: doctests[owner] for owner in needed if _may_run_any_doctest(suite)} | _test_table(source)
    if not table:
        return text
    entries = ", ".join(f"{name!r}: {literal}" for name, literal in table.items())
    return f"{text}\n__test__ = dict(globals().get('__test__') or {{}}, **{{{entries}}})\n"


def _left_alone(suite: Suite, module: File) -> set[str]:
    """The owners whose examples the patch leaves as the base has them, and that tell nothing of the fix."""
    if module.path not in suite.trusted or _may_a_target_call_doctest(suite):
        return set()
    base, code = suite.project.tree.get(module.path, ""), module.text or ""
    old, new = _examples(base), _examples(code)
    same = (owner for owner in new if new[owner] == old.get(owner))
    # A listed doctest that the base lacks can come only from the real fix.
    return {
        owner
        for owner in same
        if not _is_named(module.path, owner, suite.fail_to_pass if any(old[owner]) else suite.listed)
    }


def _examples(module: str) -> dict[str, list[str]]:
    """By owner, each docstring from its first example on."""
    examples = defaultdict(list)
    for found in docstrings(module):
        examples[found.owner].append(module[found.start : found.end].partition(PROMPT)[2])
    return dict(examples)


def _may_a_target_call_doctest(suite: Suite) -> bool:
    """False only if each target is a definition of a test module that leads to no use of doctest."""
    texts = {file.path: file.text or "" for file in suite.tests}
    for test in suite.fail_to_pass:
        path, _, name = test.partition("::")
        paths = {path, *texts, *(str(folder / "conftest.py") for folder in PurePosixPath(path).parents)}
        text = "\n".join(texts.get(file) or suite.project.tree.get(file, "") for file in paths if file.endswith(".py"))
        if not name or re.split(r"\W", name)[0] in _names_that_use_doctest(text):
            return True
    return not suite.fail_to_pass


def _names_that_use_doctest(module: str) -> set[str]:
    """The top-level names that mention doctest, or mention one that does."""
    blocks = re.findall(r"(?m)^((?:@.*\n(?:[ \t)].*\n)*)*(?:async )?(?:def |class )?(\w+).*(?:\n(?![\w@]).*)*)", module)
    found: set[str] = set()
    while more := {
        name
        for block, name in blocks
        if name not in {*found, "import", "from"}
        and (re.search(r"(?i)doc_?test|testmod|testfile", block) or found & {*re.findall(r"\w+", block)})
    }:
        found |= more
    return found


def _is_public(owner: str) -> bool:
    return not any(name.startswith("_") and not name.endswith("__") for name in owner.split("."))


def _is_named(path: str, owner: str, tests: Sequence[str]) -> bool:
    """Whether one of the tests is this doctest. Runners name it by its module and its owner."""
    module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    name = re.escape(f"{module}.{owner}".rstrip("."))
    return any(re.search(rf"(^|[.: ]){name}$", test) for test in tests)


def _test_table(module: str) -> dict[str, str]:
    """By its key, a literal of each doctest that the module writes out for `__test__`, there or in a constant."""
    if "__test__" not in module:
        return {}
    try:
        statements = ast.parse(module.lstrip("\ufeff")).body
    except (SyntaxError, ValueError):
        return {}
    constants: dict[str, ast.expr] = {}
    table: dict[str, str] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                constants[name] = value
        for key, value in _test_entries(statement):
            match constants.get(value.id) if isinstance(value, ast.Name) else value:
                case ast.Constant(str(text)) if PROMPT in text:
                    table[key] = ascii(text)
    return table


def _test_entries(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """What a statement puts into `__test__`, by assigning to it, to one of its keys, or by `update`."""
    if not re.match(r"__test__\b", ast.unparse(statement)):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
            case ast.keyword(str(name), value) | ast.Assign([ast.Subscript(_, ast.Constant(str(name)))], value):
                yield name, value


def doctests_in(module: str) -> dict[str, str]:
    """By its owner, the source text of each docstring that holds a doctest."""
    texts = {found: module[found.start : found.end] for found in docstrings(module)}
    return {found.owner: text for found, text in texts.items() if PROMPT in text}


def with_doctests_of(code: str, source: str, kept: Collection[str] = ()) -> str:
    """The module `code`, with each docstring of the module `source` that holds a doctest. Owners in `kept` get none."""
    theirs: dict[str, list[str]] = defaultdict(list)
    for found in docstrings(source):
        theirs[found.owner].append(source[found.start : found.end])
    ours: dict[str, list[Docstring]] = defaultdict(list)
    for found in docstrings(code):
        ours[found.owner].append(found)
    edits = [edit for owner, places in ours.items() if owner not in kept for edit in _paired(places, theirs[owner])]
    for place, text in sorted(edits, key=lambda edit: edit[0].start, reverse=True):
        code = code[: place.start] + text + place.separator + code[place.end :]
    return code


def _paired(places: list[Docstring], texts: list[str]) -> list[tuple[Docstring, str]]:
    """Namesakes are paired in order. If a patch has added or removed one, each gets the last doctest."""
    with_doctests = [text for text in texts if PROMPT in text]
    if len(places) == len(texts):
        return [(place, text) for place, text in zip(places, texts, strict=True) if text in with_doctests]
    return [(place, with_doctests[-1]) for place in places] if with_doctests else []


def docstrings(module: str) -> Iterator[Docstring]:
    """One for the module, and one for each class and function. Tokens suffice, so any Python's syntax will do."""
    line_starts = [*accumulate((len(line) + 1 for line in module.split("\n")), initial=0)]
    owners: list[tuple[int, str]] = []  # each enclosing definition's column and name
    awaited: str | None = ""  # the owner whose body starts with the next statement

    def offset(position: tuple[int, int]) -> int:
        return line_starts[position[0] - 1] + position[1]

    def opening(owner: str, statement: list[tokenize.TokenInfo], separator: str) -> Docstring:
        start = offset(statement[0].start)
        if all(token.type == tokenize.STRING for token in statement):
            return Docstring(owner, start, offset(statement[-1].end))
        return Docstring(owner, start, start, separator)

    for statement in _statements(module):
        first, words = statement[0], [token.string for token in statement]
        if awaited is not None:
            yield opening(awaited, statement, "\n" + first.line[: first.start[1]].lstrip("\ufeff"))
        awaited = None
        owners = [(column, name) for column, name in owners if column < first.start[1]]
        if not (header := re.match(r"(?:async def|def|class) (\w+)", " ".join(words[:3]))):
            continue
        owners.append((first.start[1], header[1]))
        owner = ".".join(name for _, name in owners)
        if body := statement[_header_length(words) :]:
            yield opening(owner, body, "; ")
        else:
            awaited = owner


def _statements(module: str) -> Iterator[list[tokenize.TokenInfo]]:
    """The tokens of each logical line, as far as the module can be read. Python would not load the rest."""
    statement: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(module, newline="\n").readline):
            if token.type == tokenize.NEWLINE and statement:
                yield statement
                statement = []
            elif token.type not in _LAYOUT and token.string.strip("\ufeff \t\r\n\f"):
                statement.append(token)


def _header_length(words: list[str]) -> int:
    """How many tokens a definition has up to the colon that starts its body."""
    depth = 0
    for count, word in enumerate(words, 1):
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if word == ":" and not depth:
            return count
    return len(words)
