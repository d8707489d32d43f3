"""Whether a statement is fair: it tells all that the hidden tests need, and does not spell the change out."""

import re
from dataclasses import replace

from mendgym.filekinds import Kind, is_source, kind_of
from mendgym.kinds.repository.fairness import mending
from mendgym.kinds.repository.fairness.section import own_words, with_sections_of
from mendgym.languages import syntax_of
from mendgym.mining.changes import leaks_fix
from mendgym.similarity.lexer import lex
from mendgym.sources.sketch import changed_lines
from mendgym.task import Task

_DIRECTS = re.compile(
    r"(?i)\b(us(e|es|ing)|replac\w+|swap\w*|switch\w*|chang\w+|instead of|rather than|call(s|ing)?|wrap\w*|pass(ing)?"
    r"|check(s|ing)?|guard\w*|mov(e|es|ing)|set(s|ting)?|return(s|ing)?|by \w+ing)\b"
)
_MEANS = re.compile(r"(?i)\b(us(e[sd]?|ing)|replac\w+|instead of)\b")
_CODE = re.compile(r"(?<=[`.])\w{3,}|\w+(?:_|[a-z][A-Z])\w+|\w{3,}(?=\()")
_KEYWORDS = frozenset({
    "if", "else", "elif", "for", "in", "is", "not", "and", "or", "return", "self", "this", "const", "let", "var", "def",
    "func", "fn", "function", "nil", "None", "true", "false", "True", "False", "import", "from", "as", "new", "err",
})  # fmt: skip
_SMALL_CHANGE_LINES = 16
_MOSTLY_NAMED, _MANY_NAMES = 0.5, 3
_WRITTEN_BLIND = ("tests", "model")  # by `inject`, which never looks at the fix, so shared names tell nothing


def flagged(task: Task, *, add_interface: bool = False) -> Task:
    """With the columns that say what is wrong with its statement. `add_interface` first appends what the tests need."""
    task = mending.with_interface(task) if add_interface else mending.flagged(task)
    return replace(task, extra={**task.extra, "spells_out_fix": spells_out_fix(task)})


def quickly_flagged(task: Task) -> Task:
    """The same for a whole history. Files are parsed only if the fix and the tests share something new."""
    if _shares_new_words(task):
        return flagged(task)
    return replace(task, extra={**task.extra, "needs_interface": [], "spells_out_fix": spells_out_fix(task)})


def _shares_new_words(task: Task) -> bool:
    """Whether both patches add a word, or two in a row, that the fixed files did not have."""

    def added(diff: str) -> set[str]:
        lines = (line for path, line in changed_lines(diff) if line[0] == "+" and kind_of(path) is not Kind.DOC)
        return {
            text for line in lines for text in (*re.findall(r"\w{3,}", line), *re.findall(r"\b(?=(\w+ \w+))", line))
        }

    in_tests = added(task.test_patch)
    shared = in_tests & added(task.gold) if in_tests else ()
    old_code = "\n".join(text for path, text in task.files.items() if is_source(path))
    return any(text not in old_code for text in shared)


def with_statement(task: Task, statement: str) -> Task:
    """With other words in its statement. A task that validation made fair stays so, whatever those leave out."""
    reworded = replace(task, statement=with_sections_of(task.statement, statement))
    return mending.with_interface(reworded) if mending.is_our_own(task) and task.fail_to_pass else reworded


def spells_out_fix(task: Task) -> bool:
    """It quotes a line of the fix, speaks in the names of the changed lines, or dictates most of a small change."""
    statement = own_words(task.statement)
    if leaks_fix(statement, task.gold):
        return True
    if task.extra.get("statement_source") in _WRITTEN_BLIND:
        return False
    changed = [(path, line) for path, line in changed_lines(task.gold) if is_source(path)]
    sides: dict[str, set[str]] = {"+": set(), "-": set()}
    rows = [(line[0], row) for path, line in changed if (row := lex(syntax_of(path), line[1:], "")[0])]
    for sign, row in rows:
        sides[sign].update(token for token in row if token.isidentifier() and len(token) > 2)
    new = (sides["+"] - sides["-"] or sides["-"] - sides["+"]) - _KEYWORDS
    named = new.intersection(re.findall(r"\w+", statement))
    quoted = {*_CODE.findall(statement)} & {word for _, line in changed for word in re.findall(r"\w+", line)}
    if len(quoted) >= (1 if _MEANS.search(statement) else _MANY_NAMES):
        return True
    is_directed = bool(_DIRECTS.search(statement))
    return is_directed and len(rows) <= _SMALL_CHANGE_LINES and bool(new) and len(named) >= _MOSTLY_NAMED * len(new)
