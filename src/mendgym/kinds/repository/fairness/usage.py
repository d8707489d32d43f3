"""What the new lines of a test use. The old lines are in the base tree, so they ask for nothing unseen."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from mendgym.filekinds import is_code
from mendgym.kinds.repository.fairness.edits import Edits, is_compiled
from mendgym.kinds.repository.isolating import IsolatedTests
from mendgym.kinds.repository.outline import import_lines
from mendgym.languages import language_of, syntax_of
from mendgym.patch.change import FileChange
from mendgym.sandbox.model import File
from mendgym.similarity.lexer import BRACKETS, LONG_STRING, STRING, lex
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite

_DEFINING_WORDS = ("def", "class", "fn", "func", "function", "let", "const", "var", "mut", "as", "type", "struct")
_TITLED = re.compile(r"\s*((it|test|describe|context|suite|specify)(\.\w+)*|\w+\.Run)\(")
_OWN_COMPLAINT = re.compile(r"\s*(t|b|tb)\.(Error|Fatal|Log|Skip)f?\(")
_DOCSTRING = re.compile(r"\s*r?(\"{3}|'{3})")


@dataclass(frozen=True)
class Line:
    path: str
    text: str
    tokens: tuple[str, ...]


@dataclass(frozen=True)
class Usage:
    lines: tuple[Line, ...]

    @cached_property
    def tokens(self) -> list[str]:
        return [token for line in self.lines for token in line.tokens]

    @cached_property
    def names(self) -> set[str]:
        """Without those that the tests make up themselves, such as their variables."""
        own = {name for before, name in pairwise(self.tokens) if before in _DEFINING_WORDS}
        own |= {line.tokens[0] for line in self.lines if re.match(r"\s*\w+ :?= ", line.text) and line.tokens}
        imported = {token for line in self.lines if is_import(line) for token in line.tokens}
        return {token for token in self.tokens if token.isidentifier() and token not in own} | self.members | imported

    @cached_property
    def members(self) -> set[str]:
        """The names that follow a dot or a path's colons."""
        return set(re.findall(r" (?:\.|: :) (\w+)", " ".join(["", *(t for t in self.tokens if t[0] != STRING)])))

    @cached_property
    def keywords(self) -> set[str]:
        """The names of keyword arguments, and the keys of objects."""
        triples = zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)
        in_brackets = {name for before, name, after in triples if before in ("(", ",", "{") and after in ("=", ":")}
        on_own_lines = (re.match(r"\s*(\w+)(=|: )", line.text) for line in self.lines if line.tokens)
        return in_brackets | {found[1] for found in on_own_lines if found}

    @cached_property
    def strings(self) -> list[tuple[str, Line]]:
        """Each with its line. Adjacent ones are joined, and a line of test data counts as one."""
        found: list[tuple[str, Line]] = []
        follows_a_string = False
        for line in self.lines:
            if not is_code(line.path):
                found.append((line.text, line))
            for token in _without_title(line) if is_code(line.path) else ():
                if token[0] == STRING and follows_a_string:
                    gap = "\n" if token.startswith(LONG_STRING) else ""
                    found[-1] = found[-1][0] + gap + token.lstrip(STRING), found[-1][1]
                elif token[0] == STRING:
                    found.append((token.lstrip(STRING), line))
                follows_a_string = token[0] == STRING or (follows_a_string and token in ("r", "f", "+"))
        return found

    def calls(self, name: str) -> Iterator[list[list[str]]]:
        """The arguments of each call, as tokens."""
        for at, (token, following) in enumerate(pairwise(self.tokens)):
            if token == name and following == "(":
                yield _arguments(self.tokens[at + 2 :])


def is_import(line: Line) -> bool:
    return bool(re.match(r"\s*((from \S+ +)?import|(pub )?use) |.*= require\(", line.text))


def _without_title(line: Line) -> Sequence[str]:
    """A test's title, or what it says when it fails, is nothing that it expects."""
    first = next((at for at, token in enumerate(line.tokens) if token[0] == STRING), None)
    if first is None or not (_TITLED.match(line.text) or _OWN_COMPLAINT.match(line.text)):
        return line.tokens
    return line.tokens[:first] + line.tokens[first + 1 :]


def _arguments(tokens: Iterable[str]) -> list[list[str]]:
    arguments: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += BRACKETS.get(token, 0)
        if depth < 0:
            break
        if token == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(token)
    return [argument for argument in arguments if argument]


class NewTests:
    """The lines that a task adds to its tests."""

    def __init__(self, task: Task, edits: Edits) -> None:
        self._task, self._changes = task, edits.tests
        self._imports = [*self._new_imports()]
        self._lines: list[Line] = []
        for change in self._changes:
            rows = change.added_rows
            self._lines += [line for row, line in enumerate(_lexed(change.path, change.after.lines)) if row in rows]
        self._doctests = [line for change in edits.code for line in _new_doctests(change)]
        self._texts = {(line.path, line.text) for line in self.whole.lines}

    @property
    def whole(self) -> Usage:
        return Usage((*self._imports, *self._lines))

    @property
    def to_load(self) -> Usage:
        """What must exist before any test can start."""
        return Usage((*self._imports, *(line for line in self._lines if is_compiled(line.path))))

    def by_test(self, tests: Sequence[str]) -> dict[str, Usage]:
        """A test whose definition cannot be found gets the lines that none of the others has. All get the new data."""
        found = {test: self.lines_of(test) for test in dict.fromkeys(map(_without_case, tests))}
        claimed = {line for lines in found.values() for line in lines}
        data = [line for line in self._lines if not is_code(line.path)]
        unclaimed = [line for line in self._lines if line not in claimed and is_code(line.path)]
        usages = {}
        for test, lines in found.items():
            lines = lines or [line for line in self._doctests if test.startswith(f"{line.path}::")]
            usages[test] = Usage((*(lines if lines or self._isolated.defines(test) else unclaimed), *data))
        return {test: usages[_without_case(test)] for test in tests}

    def lines_of(self, test: str) -> list[Line]:
        """The new lines of the test, and of the helpers that it uses."""
        parts = self._isolated.changed_code_of(_without_case(test))
        return [line for path, texts in parts for line in self._new_in(path, texts)]

    @cached_property
    def _isolated(self) -> IsolatedTests:
        files = tuple(File(change.target or change.path, change.after.joined) for change in self._changes)
        return IsolatedTests(Suite(Project.of(self._task), tests=files))

    def _new_in(self, path: str, texts: Sequence[str]) -> Iterator[Line]:
        """A line such as `}` is both old and new, so it goes by the line above it."""
        is_new = False
        for line in _lexed(path, texts):
            if line.tokens:
                is_new = (path, line.text) in self._texts and (is_new or bool(re.search(r"\w|[(\[{]$", line.text)))
                if is_new:
                    yield line

    def _new_imports(self) -> Iterator[Line]:
        """One line for each name, however the file lists them."""
        for change in self._changes:
            if is_code(change.path):
                old, new = (import_lines(text.joined) for text in (change.before, change.after))
                yield from _lexed(change.path, [text for text in new if text not in old])


def _without_case(test_id: str) -> str:
    """The id of the function that a subtest, or a test with parameters, belongs to."""
    if language_of(test_id.partition("::")[0]).tests_have_titles:
        return test_id
    return re.sub(r"(?s)(::[\w:.]+)[\[/].*", r"\1", test_id)


def _new_doctests(change: FileChange) -> Iterator[Line]:
    """The examples that a fix writes into its docstrings, with the errors that they expect."""
    for text in change.added_lines if syntax_of(change.path).pythonic else ():
        if example := re.match(r"\s*>>> (.*)", text):
            yield from _lexed(change.path, [example[1]])
        elif re.match(r"\s*[\w.]*(Error|Exception): ", text):
            yield Line(change.path, text, (STRING + text.strip(),))


def _lexed(path: str, texts: Sequence[str]) -> Iterator[Line]:
    """A docstring has no tokens."""
    syntax, closer, is_docstring, previous = syntax_of(path), "", False, ""
    for text in texts:
        if not closer:
            is_docstring = bool(_DOCSTRING.match(text)) and previous.rstrip().endswith(":")
        tokens, closer, _ = lex(syntax, text, closer)
        yield Line(path, text.rstrip("\r"), () if is_docstring else tokens)
        previous = text
