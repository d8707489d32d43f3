"""The languages and formats of which little more is known than their suffixes, comments and strings."""

import json
import tomllib
from dataclasses import replace
from typing import Any

from mendgym.languages.c import CHARACTER, SLASHES, STARS, C
from mendgym.languages.java import JAVA
from mendgym.languages.javascript import JAVASCRIPT
from mendgym.languages.model import Language, Syntax
from mendgym.languages.python import PYTHON

TEXT = Syntax("text", quotes="")

_SPACED_HASH = (r"(?<!\S)#",)
_TRIPLE_QUOTES = ('"""', "'''")
_PYTHON_LIKE = replace(PYTHON.syntax, name="Python-like", runs_on_import=False)
_GROOVY = Syntax("Groovy", SLASHES, STARS, long_quotes=_TRIPLE_QUOTES, blocks="braces")
_PHP = Syntax("PHP", ("//", r"#(?!\[)"), STARS, blocks="braces")
_RUBY = Syntax("Ruby", ("#",), (("=begin", "=end"),), blocks="keywords")
_MARKUP = Syntax("markup", (), (("<!--", "-->"),), quotes="")


def _code(suffixes: str, syntax: Syntax, **facts: Any) -> Language:
    return Language(syntax.name, tuple(suffixes.split()), syntax, **facts)


def _data(suffixes: str, syntax: Syntax) -> Language:
    return _code(suffixes, syntax, is_code=False)


LANGUAGES = (
    _code("pyi pyw", PYTHON.syntax),
    _code("pyx", _PYTHON_LIKE, is_library_code=True),
    _code("pxd", _PYTHON_LIKE),
    _code("cc cpp hpp", C.syntax, is_library_code=True),
    _code("cxx hh cu m mm", C.syntax),
    _code("kt cs", JAVA.syntax, is_library_code=True, referred_to_by="stem", test_files=r"Tests?\.(kt|cs)$"),
    _code("kts scala", JAVA.syntax, test_files=r"Tests?\.scala$"),
    _code("swift", JAVA.syntax, is_library_code=True),
    _code("dart groovy", _GROOVY),
    _code("php", _PHP, is_library_code=True, test_files=r"Tests?\.php$"),
    _code("rb", _RUBY, is_library_code=True),
    _code("sh bash zsh pl pm r", Syntax("shell", _SPACED_HASH, blocks="keywords")),
    _code("jl", Syntax("Julia", ("#",), (("#=", "=#"),), '"', ('"""',), CHARACTER, "keywords")),
    _code("ex exs", Syntax("Elixir", ("#",), long_quotes=('"""',), blocks="keywords")),
    _code("lua", Syntax("Lua", ("--",), (("--[[", "]]"),), blocks="keywords")),
    _code("hs", Syntax("Haskell", ("--",), (("{-", "-}"),), '"', (), CHARACTER, "indent")),
    _code("vue svelte", _MARKUP, has_backtick_strings=True),
    _code("fs erl ml clj zig s f ps1 bat", TEXT),
    # These rare spellings belong to a JavaScript project, but are read as plain text.
    replace(
        JAVASCRIPT,
        suffixes=("mjsx", "cjsx", "mtsx", "ctsx"),
        syntax=TEXT,
        grammar=None,
        imports=None,
        tests_have_titles=False,
    ),
    _data("bzl", _PYTHON_LIKE),
    _data("cuh proto", C.syntax),
    _data("gradle", _GROOVY),
    _data("rake gemspec gemfile rakefile", _RUBY),
    _data("css", Syntax("CSS", (), STARS, blocks="braces")),
    _data("scss less", Syntax("SCSS", (r"(?<!:)//",), STARS, blocks="braces")),
    _data("sql", Syntax("SQL", ("--",), STARS)),
    _data("tf hcl", Syntax("HCL", ("#", "//"), STARS, '"')),
    _data("yaml yml mk makefile", Syntax("YAML", _SPACED_HASH, blocks="indent")),
    _data("toml", Syntax("TOML", ("#",), long_quotes=_TRIPLE_QUOTES, load=tomllib.loads)),
    _data("ini cfg conf properties env", Syntax("INI", (r"(?<!\S)[#;]",), quotes="")),
    _data("dockerfile cmake cmakelists.txt requirements.txt gitignore", Syntax("build file", _SPACED_HASH)),
    _data("json ipynb", Syntax("JSON", SLASHES, quotes='"', load=json.loads)),
    _data("html htm xml svg", _MARKUP),
)
