"""What mendgym knows of each language without running anything. Whatever builds or runs code is in `toolchains/`.

To add a language, write a module here that defines its `Language`, and list that in `LANGUAGES`.
"""

from collections.abc import Iterable

from mendgym.languages import c, go, java, javascript, others, python, rust, typescript
from mendgym.languages.model import Language, Syntax

# Where a task names no runner, the toolchains are asked for it in this order.
LANGUAGES = (
    python.PYTHON,
    javascript.JAVASCRIPT,
    typescript.TYPESCRIPT,
    typescript.TSX,
    go.GO,
    rust.RUST,
    java.JAVA,
    c.C,
    *others.LANGUAGES,
)
_UNKNOWN = Language("unknown", (), others.TEXT, is_code=False)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}


def language_of(path: str) -> Language:
    """By the exact suffix, as compilers and test runners choose. An unknown suffix gives a language with no facts."""
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix, _UNKNOWN) if dot else _UNKNOWN


def syntax_of(path: str) -> Syntax:
    """The best guess at how to read a file: by its whole name, such as `Makefile`, or by its suffix in any case."""
    name = path.rpartition("/")[2].lower()
    language = _BY_SUFFIX.get(name) or _BY_SUFFIX.get(name.rpartition(".")[2], _UNKNOWN)
    return language.syntax


def any_of(patterns: Iterable[str]) -> str:
    """One pattern that matches wherever one of the languages' own does."""
    return "|".join(dict.fromkeys(filter(None, patterns)))
