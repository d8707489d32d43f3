"""Decide which doctests a patch may not change. A file's code is the patch's, and its doctests are the task's."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from mendgym.filekinds import Kind, kind_of
from mendgym.sandbox.model import File
from mendgym.toolchains.guest.mendgym_doctests import (
    PROMPT,
    ModuleDoctests,
    TextDoctests,
    docstrings_by_owner,
    doctests_in,
    examples_in,
)
from mendgym.toolchains.model import Suite
from mendgym.trees.readers import lines_with

Doctests = ModuleDoctests | TextDoctests

_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", "conftest.py")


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
    paths = {*suite.dotted_modules, *suite.named_modules}
    texts = [*(file.text or "" for file in suite.tests), *(tree.get(path, "") for path in paths)]
    if any(re.search(r"\b(import|from) doctest\b|--doctest|-m.{1,4}doctest", text) for text in texts):
        return True
    if runtime.runner == "pytest" and any("::" in test for test in suite.listed):
        return False
    return any("doctest" in text for text in (*runtime.command, *(tree.get(path, "") for path in _SETTINGS)))


def with_tasks_doctests(suite: Suite, files: Sequence[File]) -> list[File]:
    """The files, and after them each one again whose doctests must be put back."""
    tree, written = suite.project.tree, {file.path: file for file in files}
    sources = _sources(suite, written)
    patched = {path: written.get(path) or File(path, tree.get(path)) for path in sources}
    differing = {path: source for path, source in sources.items() if patched[path].text != source}
    restored = []
    for path, doctests in _doctests_by_path(suite, differing):
        if (text := doctests.restored(patched[path].text)) != patched[path].text:
            restored.append(patched[path]._replace(text=text))
    return [*files, *restored]


def all_doctests(suite: Suite) -> dict[str, Doctests]:
    """By path, what to put back after any patch. Hidden test files, which are written whole, are left out."""
    if _may_run_any_doctest(suite):
        paths = {path for path, _ in lines_with(suite.project.tree, PROMPT)}
    else:
        paths = {test.partition("::")[0] for test in suite.listed}
    return dict(_doctests_by_path(suite, _sources(suite, paths - {file.path for file in suite.tests})))


def _sources(suite: Suite, paths: Iterable[str]) -> dict[str, str]:
    """The texts whose doctests count: all of `suite.doctests`, and these other files as they were before a patch."""
    tree, hidden = suite.project.tree, {file.path: file.text for file in suite.tests}
    others = filter(may_hold_doctests, {*paths} - {file.path for file in suite.doctests} - {*suite.trusted})
    before = [File(path, hidden[path] if path in hidden else tree.get(path)) for path in others]
    files = sorted((*graded_doctests(suite, before), *suite.doctests), key=lambda file: file.path)
    return {file.path: file.text for file in files if file.text and PROMPT in file.text}


def _doctests_by_path(suite: Suite, sources: Mapping[str, str]) -> Iterator[tuple[str, Doctests]]:
    if not sources:
        return
    may_any_run, is_any_a_target = _may_run_any_doctest(suite), _may_a_target_call_doctest(suite)
    for path, source in sources.items():
        yield path, _doctests_of(suite, path, source, may_any_run=may_any_run, is_any_a_target=is_any_a_target)


def _doctests_of(suite: Suite, path: str, source: str, *, may_any_run: bool, is_any_a_target: bool) -> Doctests:
    """What to put back in one file. A patch may leave alone a doctest that the fix changes, if no target can run it."""
    base = suite.project.tree.get(path, "")
    may_stay = path in suite.trusted and not is_any_a_target
    if not path.endswith(".py"):
        is_target = any(test.partition("::")[0] == path for test in suite.fail_to_pass)
        return TextDoctests(source, base if may_stay and not is_target and PROMPT in base else None)
    doctests, old = doctests_in(source), examples_in(base)
    needed = sorted(doctests.keys() & old.keys()) if may_any_run else []
    if not is_any_a_target:  # then a private helper may be renamed or removed
        needed = [owner for owner in needed if _is_public(owner) or _is_named(path, owner, suite.listed)]
    # A listed doctest that the base lacks can come only from the real fix.
    telling = {o for o in doctests if _is_named(path, o, suite.fail_to_pass if any(old.get(o, ())) else suite.listed)}
    return ModuleDoctests(
        docstrings={owner: texts for owner, texts in docstrings_by_owner(source).items() if owner in doctests},
        may_stay={owner: old[owner] for owner in doctests if may_stay and owner in old and owner not in telling},
        needed={owner: doctests[owner] for owner in needed},
        table=_test_table(source),
    )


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
