"""Tests that are made from the source, so that their ids quote the gold. Another right fix gives them other ids."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from mendgym.filekinds import Kind, kind_of
from mendgym.kinds.repository.fairness.edits import Edits
from mendgym.kinds.repository.fairness.given import spaced
from mendgym.languages import syntax_of
from mendgym.similarity.lexer import STRING, lex
from mendgym.trees.readers import lines_with

_TELLING_CHARS = 3


def quoting_the_gold(tests: Iterable[str], edits: Edits, statement: str, tree: Mapping[str, str]) -> list[str]:
    """Those whose id holds a string, a name or a number that the gold adds, and no test file or statement has."""
    lines = ((change.path, line) for change in edits.code for line in change.added_lines)
    added = {token.lstrip(STRING) for path, line in lines for token in lex(syntax_of(path), line, "")[0]}
    old_code = (change.before.joined for change in edits.code)
    known = _plain("\n".join([statement, *old_code, *(change.after.joined for change in edits.tests)]))
    new = {
        text: plain for text in added if len((plain := _plain(text)).strip()) >= _TELLING_CHARS and plain not in known
    }

    def quotes_it(test: str) -> bool:
        made = _plain(_made_part(test))
        return any(plain in made and not _is_in_other_tests(text, tree) for text, plain in new.items())

    return [*filter(quotes_it, tests)]


def _is_in_other_tests(text: str, tree: Mapping[str, str]) -> bool:
    return any(kind_of(path) is Kind.TEST for path, _ in lines_with(tree, text))


def _made_part(test_id: str) -> str:
    """What a program may have put into an id: parameters, a subtest's name, a title, or a doctest's subject."""
    name = test_id.partition("::")[2] or test_id
    if found := re.fullmatch(r"(?s)[\w:.]+[\[/](.*)", name):
        return unquote(found[1])
    is_written_out = re.fullmatch(r"([\w.]+(::|\.))*[tT]est\w*( \(.*\))?|\w+(::\w+)+", name)
    return "" if is_written_out else name


def _plain(text: str) -> str:
    """Only the words, since runners replace or escape the rest."""
    return spaced(re.findall(r"[^\W_]+", text))
