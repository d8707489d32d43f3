"""The node types by which a language's code is taken apart, to write a bug into it or to quote one of its tests."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Node


@dataclass(frozen=True, kw_only=True)
class Stubbing:
    """What it takes to write code that has an interface and no behaviour."""

    empty_body: Callable[[Node], str]
    """Given a function, returns a body that does nothing, and that compiles if any such body can."""
    interface: re.Pattern[str]
    """Matches the start of a statement that is all interface, such as a type or a list of exports."""
    private_import: re.Pattern[str] | None = None
    """Matches the start of a statement that brings names into its own file only."""
    groups: tuple[str, ...] = ()
    """The types of the nodes, apart from classes, whose parts each declare a name."""
    with_imports: Callable[[str, str], str] | None = None
    """Where an unused import is an error: a text with just the imports that it uses, its own or a second text's."""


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
    """With the field `arguments`, and `function` or `name`."""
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
    stubbing: Stubbing
    assertion: re.Pattern[str]
    """Matches the start of a statement that checks something in a test."""
    fence: str
    """The language's name in a Markdown code block."""
