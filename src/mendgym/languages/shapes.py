"""The node types by which a language's code is taken apart, to write a bug into it or to quote one of its tests."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Shapes:
    """Each tuple holds types of nodes in the language's tree-sitter grammar."""

    functions: tuple[str, ...]
    """With a field `body`. One without a field `name` takes the name that it is assigned to, if any."""
    owners: tuple[str, ...] = ()
    """What holds methods, with a field `name` or `type`."""
    blocks: tuple[str, ...]
    """What holds statements."""
    operations: tuple[str, ...]
    """Two operands around an operator, assignments such as `+=` included."""
    negations: tuple[str, ...]
    numbers: tuple[str, ...]
    members: tuple[str, ...]
    """An object, a dot and a name."""
    calls: tuple[str, ...] = ("call_expression",)
    """With the fields `function` and `arguments`."""
    effects: tuple[str, ...]
    """Statements that declare nothing, and so can be left out."""
    branches: tuple[str, ...] = ("if_statement",)
    """With the field `condition`, and perhaps `alternative`."""
    tries: tuple[str, ...] = ()

    not_word: str = "!"
    opposites: tuple[tuple[str, str], ...] = ()
    """Names of functions or methods that take the same arguments, and are easily mixed up."""
    is_dynamic: bool = False
    """Whether code still runs with a value of another type, or with an argument less."""
    error_check: re.Pattern[str] | None = None
    """Matches a statement that handles an error, in a language without `try`."""
    stub: str
    """The statement that stands for a body that was never written."""
    assertion: re.Pattern[str]
    """Matches the start of a statement that checks something in a test."""
    fence: str
    """The language's name in a Markdown code block."""
