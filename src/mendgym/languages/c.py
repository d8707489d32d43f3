"""C, whose comments and character literals many other languages have too."""

from mendgym.languages.model import Grammar, Language, Syntax

SLASHES, STARS = ("//",), (("/*", "*/"),)
CHARACTER = r"'(?:[^'\\]|\\.[^']{0,8})'"

C = Language(
    name="C",
    suffixes=("c", "h"),
    syntax=Syntax("C", SLASHES, STARS, quotes='"', literal=CHARACTER, blocks="braces"),
    is_library_code=True,
    grammar=Grammar("tree_sitter_c", has_macros=True),
    project_files=r"(^|/)CMakeLists\.txt$",
)
