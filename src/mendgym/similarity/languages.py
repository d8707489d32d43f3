"""Comments, strings and block structure of the common languages, as data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    line_comments: tuple[str, ...] = ()  # regular expressions
    block_comments: tuple[tuple[str, str], ...] = ()
    quotes: str = "\"'"
    long_quotes: tuple[str, ...] = ()  # these strings may span lines
    literal: str = ""  # a regular expression for further literals that can hold quotes or brackets
    blocks: Literal["indent", "braces", "keywords", "none"] = "none"
    pythonic: bool = False  # has Python's statements


_SLASHES, _STARS = ("//",), (("/*", "*/"),)
_SPACED_HASH = (r"(?<!\S)#",)
_CHARACTER = r"'(?:[^'\\]|\\.[^']{0,8})'"
_REGEX = (
    r"(?:(?<=[=(,:!&|?\[])|(?<=[=(,:&|?] )|(?<=return )|(?<==> ))/(?![/*>])(?:\\.|\[(?:\\.|[^\]\\])*+\]|[^/\\\[])++/"
)

PYTHON = Language("Python", ("#",), long_quotes=('"""', "'''"), blocks="indent", pythonic=True)
TEXT = Language("text", quotes="")

_BY_NAME = {
    "py pyi pyw": PYTHON,
    "pyx pxd bzl": Language("Python-like", ("#",), long_quotes=('"""', "'''"), blocks="indent", pythonic=True),
    "c h cc cpp cxx hpp hh cu cuh m mm proto": Language("C", _SLASHES, _STARS, '"', (), _CHARACTER, "braces"),
    "java kt kts scala cs swift": Language("Java", _SLASHES, _STARS, '"', ('"""',), _CHARACTER, "braces"),
    "dart groovy gradle": Language("Groovy", _SLASHES, _STARS, long_quotes=('"""', "'''"), blocks="braces"),
    "js jsx mjs cjs ts tsx mts cts": Language("JavaScript", _SLASHES, _STARS, "\"'", ("`",), _REGEX, "braces"),
    "go": Language("Go", _SLASHES, _STARS, '"', ("`",), _CHARACTER, "braces"),
    "rs": Language("Rust", _SLASHES, _STARS, "", ('"',), _CHARACTER, "braces"),
    "php": Language("PHP", ("//", r"#(?!\[)"), _STARS, blocks="braces"),
    "css": Language("CSS", (), _STARS, blocks="braces"),
    "scss less": Language("SCSS", (r"(?<!:)//",), _STARS, blocks="braces"),
    "rb rake gemspec gemfile rakefile": Language("Ruby", ("#",), (("=begin", "=end"),), blocks="keywords"),
    "sh bash zsh pl pm r": Language("shell", _SPACED_HASH, blocks="keywords"),
    "jl": Language("Julia", ("#",), (("#=", "=#"),), '"', ('"""',), _CHARACTER, "keywords"),
    "ex exs": Language("Elixir", ("#",), long_quotes=('"""',), blocks="keywords"),
    "lua": Language("Lua", ("--",), (("--[[", "]]"),), blocks="keywords"),
    "hs": Language("Haskell", ("--",), (("{-", "-}"),), '"', (), _CHARACTER, "indent"),
    "sql": Language("SQL", ("--",), _STARS),
    "tf hcl": Language("HCL", ("#", "//"), _STARS, '"'),
    "yaml yml mk makefile": Language("YAML", _SPACED_HASH, blocks="indent"),
    "toml": Language("TOML", ("#",), long_quotes=('"""', "'''")),
    "ini cfg conf properties env": Language("INI", (r"(?<!\S)[#;]",), quotes=""),
    "dockerfile cmake cmakelists.txt requirements.txt gitignore": Language("build file", _SPACED_HASH),
    "json ipynb": Language("JSON", _SLASHES, quotes='"'),
    "html htm xml svg vue svelte": Language("markup", (), (("<!--", "-->"),), quotes=""),
}
_LANGUAGES = {name: language for names, language in _BY_NAME.items() for name in names.split()}


def language_of(path: str) -> Language:
    name = path.rpartition("/")[2].lower()
    return _LANGUAGES.get(name) or _LANGUAGES.get(name.rpartition(".")[2], TEXT)
