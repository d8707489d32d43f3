"""The records in which a language states its facts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Literal

import tree_sitter

from mendgym.encoding import encode
from mendgym.languages.assertions import Falsehood
from mendgym.languages.shapes import Shapes


@dataclass(frozen=True, eq=False)
class Syntax:
    """What it takes to read a file line by line. Related languages share one, as Kotlin shares Java's."""

    name: str
    line_comments: tuple[str, ...] = ()  # regular expressions
    block_comments: tuple[tuple[str, str], ...] = ()
    quotes: str = "\"'"
    long_quotes: tuple[str, ...] = ()  # these strings may span lines
    literal: str = ""  # a regular expression for further literals that can hold quotes or brackets
    blocks: Literal["indent", "braces", "keywords", "none"] = "none"
    pythonic: bool = False  # has Python's statements
    runs_on_import: bool = False  # statements outside any function run as the file is loaded
    load: Callable[[str], object] | None = None  # reads a data format, and raises `ValueError` if the text is broken


@dataclass(frozen=True)
class Grammar:
    """A tree-sitter grammar. Its package must be one of our dependencies, and is imported at first use."""

    package: str
    entry_point: str = "language"
    functions: tuple[str, ...] = ()  # the types of the nodes that define a named function or method
    branches: tuple[str, ...] = ()  # the types of the nodes whose code runs only under some condition
    has_macros: bool = False  # if so, the grammar rejects much code that is valid

    def parse(self, text: str) -> tree_sitter.Node:
        """The root of the text's tree. Broken code gives a tree with error nodes."""
        return tree_sitter.Parser(_loaded(self.package, self.entry_point)).parse(encode(text)).root_node


@dataclass(frozen=True, eq=False)
class Language:
    """What is known of a language without running anything. A fact that is left out turns its feature off.

    A pattern is a regular expression that is searched for in a whole path. An empty one matches nothing.
    """

    name: str
    suffixes: tuple[str, ...]
    """In lower case, without the dot."""
    syntax: Syntax
    is_code: bool = True
    """As against data, markup and settings."""
    is_library_code: bool = False
    """Whether projects ship such files, so that a mined fix is taken to need every one that its commit changes."""
    grammar: Grammar | None = None
    """Finds syntax errors, and gives `falsify` its nodes."""
    has_backtick_strings: bool = False
    has_exceptions: bool = False
    """Whether a test's message starts with the name of what was raised."""
    shapes: Shapes | None = None
    """Lets `inject` write bugs into it."""
    shapes_grammar: Grammar | None = None
    """The grammar that `shapes` speaks of, if that is not `grammar`."""

    # How one file comes to use another
    imports: Callable[[str, str], Iterator[str]] | None = None
    """Given a file's path and text, yields every path that its imports could mean."""
    referred_to_by: Literal["import", "stem", "file name"] = "file name"
    """How other code reaches a file: by importing its module, by its bare stem as in `mod cart;`, or by its name."""
    is_always_loaded: Callable[[str, str], bool] | None = None
    """Given a source file's path and text, says whether the tools load it though nothing refers to it."""
    folder_file: str = ""
    """The name of a file that is loaded along with the others in its folder."""

    # Tests
    test_files: str = ""
    """A pattern for what tests are usually called, beyond the names that `filekinds` knows for every language."""
    sure_test_files: str = ""
    """A pattern for names that only tests have, even inside a package."""
    shared_test_files: str = ""
    """A pattern for the test files whose definitions the tests beside them can use with no import."""
    inline_tests: re.Pattern[str] | None = None
    """Matches a line that opens a block of tests inside a source file."""
    tests_have_titles: bool = False
    """Whether a test is named by a string, as in `it("adds up")`, and not by a function."""
    ids_name_the_file: bool = True
    """Whether a path in a test's id is the file that holds the test. In Rust it is the root file of its target."""
    falsify: Callable[[tree_sitter.Node], Falsehood | None] | None = None
    """Given any node of a test file, returns the edit that makes it false if it is an assertion. The audit uses it."""

    # Projects
    toolchain: str = ""
    """The package under `toolchains/` that runs its tests."""
    runners: tuple[str, ...] = ()
    """The test runners that this toolchain can start."""
    manifests: tuple[str, ...] = ()
    """The names, or globs, of the files that mark a project's root."""
    read_name: Callable[[str], object] | None = None
    """Given a manifest's text, returns the name of its package. It may raise if the text is broken or names none."""
    lock_files: Mapping[str, str] = field(default_factory=dict)
    """The name of each file that a tool keeps in step with a manifest, with that manifest's name."""
    project_files: str = ""
    """A pattern for the files that configure a project, and so are neither its source nor data for its tests."""
    generated_files: str = ""
    """A pattern for files that a tool writes and a project commits. A mined fix leaves them out."""
    leftovers: str = ""
    """A pattern for what installing, building and testing leave behind. It never counts as part of a patch."""

    def published_name(self, manifest: str) -> str:
        """The name under which the package with this manifest is published. Empty if the text gives none."""
        try:
            name = self.read_name(manifest) if self.read_name else ""
        except (ValueError, LookupError, TypeError):
            return ""
        return name if isinstance(name, str) else ""


@cache
def _loaded(package: str, entry_point: str) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(import_module(package), entry_point)())
