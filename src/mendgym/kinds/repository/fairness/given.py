"""What someone who repairs the code is given: the statement and the base tree."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from mendgym.kinds.repository.fairness.literals import with_quotes_spelled
from mendgym.patch.change import FileChange
from mendgym.trees.readers import lines_with

_ESCAPE = re.compile(r"\\[ntrsdwb][*+]?|[\\`]")
_JOINT = re.compile(r"""["']\s*\+?\s*\n\s*\+?\s*[fr]?["']""")  # between two halves of one text


def tokens_of(text: str) -> list[str]:
    """Words and marks, so that spacing, escapes and the kind of quote make no difference."""
    return re.findall(r"\w+|\S", _ESCAPE.sub(lambda found: " " * (len(found[0]) > 1), text).replace("'", '"'))


def spaced(tokens: Sequence[str]) -> str:
    """One run of tokens lies in another if the one's `spaced` text lies in the other's."""
    return f" {' '.join(tokens)} "


class Given:
    def __init__(self, statement: str, tree: Mapping[str, str], changes: Sequence[FileChange]) -> None:
        self.statement, self._tree = statement, tree
        self._old_text = "\n".join(change.before.joined for change in changes)
        self._in_base: dict[str, bool] = {}

    def states_name(self, name: str) -> bool:
        """In any case, and as a flag too: `--dry-run` gives `dry_run`."""
        pattern = "[-_]".join(map(re.escape, re.split(r"(?<=\w)[-_](?=\w)", name)))
        return bool(re.search(rf"(?i)(?<!\w){pattern}(?!\w)", self.statement))

    def states_text(self, tokens: Sequence[str]) -> bool:
        """A statement that quotes a message often leaves out its full stop."""
        inner = " ".join(tokens).strip('." ').split()
        return not inner or spaced(inner) in self._statement_tokens

    def was_in_changed_files(self, tokens: Sequence[str]) -> bool:
        return spaced(tokens) in self._old_tokens

    def shows(self, pattern: re.Pattern[str]) -> bool:
        """Whether the `spaced` tokens of the statement, or of the changed files before the fix, match."""
        return bool(pattern.search(self._statement_tokens) or pattern.search(self._old_tokens))

    def is_quoted_in_base(self, text: str) -> bool:
        """In a string or between tags. A comment or a manual may use the same few words by chance."""
        pattern = re.compile(rf"""["'>].*(?<!\w){re.escape(text)}(?!\w)""")
        return any(pattern.search(line) or line.strip() == text for _, line in lines_with(self._tree, text))

    def has_anywhere(self, part: str) -> bool:
        """Even as part of a longer word."""
        if part.lower() in self.statement.lower() or part in self._old_text:
            return True
        return any(lines_with(self._tree, part))

    def is_in_base(self, text: str) -> bool:
        """As whole words. The changed files are asked first, since a search of the tree takes a process."""
        if text not in self._in_base:
            pattern = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")
            lines = (line for _, line in lines_with(self._tree, text))
            self._in_base[text] = bool(pattern.search(self._old_text)) or any(map(pattern.search, lines))
        return self._in_base[text]

    @cached_property
    def _statement_tokens(self) -> str:
        return spaced(tokens_of(self.statement))

    @cached_property
    def _old_tokens(self) -> str:
        return spaced(tokens_of(with_quotes_spelled(_JOINT.sub("", self._old_text))))
