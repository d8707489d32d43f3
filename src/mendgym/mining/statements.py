"""Whether a statement is fair: it tells all that the hidden tests need, and does not spell the change out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from mendgym.filekinds import is_source
from mendgym.languages import syntax_of
from mendgym.mining.changes import leaks_fix
from mendgym.similarity.lexer import STRING, lex
from mendgym.sources.sketch import changed_lines
from mendgym.task import Task
from mendgym.trees.git import git, grep

_DEFINES = re.compile(
    r"\b(?:def|class|fn|func(?: \([^)]*\))?|function\*?|struct|enum|trait|type|interface"
    r"|const|let|var|static|get) +(\w+)"
    r"|^\s*(?:pub +|async +|self\.|this\.|exports\.|[\w.]+\.prototype\.)?(\w+)\??\s*(?:[:=](?!=)|\([^()]*\)\s*[:{])"
    r"""|^\s*["']?([A-Z]\w+)\b"""
)
_PARAMETER = re.compile(r"[(,]\s*(\w+)\s*[:=]")
_DIRECTS = re.compile(
    r"(?i)\b(us(e|es|ing)|replac\w+|swap\w*|switch\w*|chang\w+|instead of|rather than|call(s|ing)?|wrap\w*|pass(ing)?"
    r"|check(s|ing)?|guard\w*|mov(e|es|ing)|set(s|ting)?|return(s|ing)?|by \w+ing)\b"
)
_MEANS = re.compile(r"(?i)\b(us(e[sd]?|ing)|replac\w+|instead of)\b")
_CODE = re.compile(r"(?<=[`.])\w{3,}|\w+(?:_|[a-z][A-Z])\w+|\w{3,}(?=\()")
_QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1).){,400})\1""")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[-+#.\d]*[a-zA-Z]")
_IS_ADDED_CODE = re.compile(r"\+(?!\s*(//|#|\*))")
_IMPORTS = re.compile(r"\b(import|require|from)\b|^\s*(//|#|\*)")
_KEYWORDS = frozenset({
    "if", "else", "elif", "for", "in", "is", "not", "and", "or", "return", "self", "this", "const", "let", "var", "def",
    "func", "fn", "function", "nil", "None", "true", "false", "True", "False", "import", "from", "as", "new", "err",
})  # fmt: skip
_MESSAGE_WORDS, _SMALL_CHANGE_LINES, _MOST_LOOKUPS, _TELLING_CHARS = 3, 16, 40, 12
_MOSTLY_NAMED, _MANY_NAMES = 0.5, 3
_WRITTEN_BLIND = ("tests", "model")  # by `inject`, which never looks at the fix, so shared names tell nothing
_INTERFACE_HEADING = "\n\nThe change must provide:"


def flagged(task: Task) -> Task:
    flags = {"needs_interface": missing_interface(task), "spells_out_fix": spells_out_fix(task)}
    return replace(task, extra={**task.extra, **flags})


def with_interface(task: Task) -> Task:
    """With a statement that ends with all that `missing_interface` finds."""
    if not (missing := missing_interface(task, most_lookups=None)):
        return task
    listed = "".join(f"\n- {item}" for item in missing)
    return replace(task, statement=f"{task.statement.rstrip()}{_INTERFACE_HEADING}{listed}")


def _without_interface(task: Task) -> str:
    """The statement without the lines that `with_interface` writes, which tell what is needed and not how."""
    own_words, heading, rest = task.statement.partition(_INTERFACE_HEADING)
    if not heading:
        return own_words
    written = {_INTERFACE_HEADING.strip(), *(f"- {item}" for item in _interface(task).values())}
    return "\n".join([own_words, *(line for line in rest.split("\n") if line not in written)])


def missing_interface(task: Task, most_lookups: int | None = _MOST_LOOKUPS) -> list[str]:
    """The names and messages that the fix brings, the tests use, and neither the statement nor the base tree holds."""
    told, candidates = " ".join(task.statement.split()), _interface(task)
    untold = [text for text in candidates if not _as_word(" ".join(text.split())).search(told)]
    return list(dict.fromkeys(candidates[text] for text in untold[:most_lookups] if not _is_in_base(task, text)))


def _interface(task: Task) -> dict[str, str]:
    """Each name and message that the fix writes and the tests use, with how a statement would tell it."""
    tests = [(path, line[1:]) for path, line in changed_lines(task.test_patch) if _IS_ADDED_CODE.match(line)]
    fix = [(path, line[1:]) for path, line in changed_lines(task.gold) if line[0] == "+" and is_source(path)]
    return dict(_new_names(fix, "\n".join(line for _, line in tests))) | dict(_new_messages(fix, tests))


def _as_word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")


def _signature(header: str) -> str:
    """The line that starts a function, without any of the body that follows on it."""
    opener = ":" if re.match(r"\s*(async )?def ", header) else r"(?<!interface)(?<!struct)\{"
    for found in re.finditer(opener, header):
        start = header[: found.start()]
        if start.count("(") == start.count(")"):
            return start.strip()
    return header.strip()


def _new_names(fix: list[tuple[str, str]], tests: str) -> Iterator[tuple[str, str]]:
    for path, line in fix:
        is_header = re.match(r"\s*(async |pub )?(def|fn|func|function) ", line)
        signature = _signature(line) if is_header else ""
        for name in (name for groups in _DEFINES.findall(line) for name in groups if len(name) > 2):
            is_the_tests_own = re.search(rf"\b(def|let|const|var|func|fn|class) {name}\b|^\s*{name} :?= ", tests, re.M)
            is_used = re.search(rf"\.{name}\b|\b{name} ?[(=:,}}]|import .*\b{name}\b|['\"]{name}['\"]", tests)
            if is_used and not is_the_tests_own:
                shown = signature if _as_word(name).search(signature) else name
                yield name, f"`{shown}`, in {path}"
        for name in _PARAMETER.findall(signature):
            if re.search(rf"[(,]\s*{name}=", tests):
                yield name, f"`{signature}`, in {path}"


def _new_messages(fix: list[tuple[str, str]], tests: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    expected = [text.split() for text in _strings(tests)]
    for words in (text.split() for text in _strings(fix)):
        for other in expected:
            start, _, size = SequenceMatcher(None, _bare(words), _bare(other), autojunk=False).find_longest_match()
            if size >= min(_MESSAGE_WORDS, max(2, len(other))):
                shared = " ".join(words[start : start + size]).strip("'\"`.,:;!")
                yield shared, f'a message with the words "{shared}"'
    written = "\n".join(line for _, line in tests)
    quoted = (text for _, line in fix if not _IMPORTS.search(line) for _, text in _QUOTED.findall(line))
    for piece in (piece.strip(" .,:;") for text in quoted for piece in _PLACEHOLDER.split(text)):
        if len(piece) >= _TELLING_CHARS and " " in piece and piece in written:
            yield piece, f'a message with the words "{piece}"'


def _bare(words: list[str]) -> list[str]:
    return [word.strip("'\"`.,:;!^$\\") for word in words]


def _strings(lines: list[tuple[str, str]]) -> set[str]:
    """Without the titles of tests."""
    code = ((path, line) for path, line in lines if not re.match(r"\s*(it|test|describe|t\.Run)\(", line))
    tokens = (token for path, line in code for token in lex(syntax_of(path), line, "")[0])
    texts = {token[1:] for token in tokens if token[0] == STRING and token[1:2] != STRING and " " in token.strip()}
    return texts | {found for _, line in lines for found in re.findall(r"[( ]/(\w[\w ]+\w)", line) if " " in found}


def _is_in_base(task: Task, text: str) -> bool:
    word = _as_word(text)
    old_lines = (
        line for diff in (task.gold, task.test_patch) for line in diff.split("\n") if line[:1] in (" ", "-", "@")
    )
    if any(map(word.search, (*task.files.values(), *old_lines))):
        return True
    if task.clone:
        commit = git(task.clone, "rev-parse", "--verify", "--end-of-options", task.base_commit).strip()
        return bool(grep(task.clone, "-lIFw", "-e", text, commit))
    return False


def spells_out_fix(task: Task) -> bool:
    """It quotes a line of the fix, speaks in the names of the changed lines, or dictates most of a small change."""
    statement = _without_interface(task)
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
