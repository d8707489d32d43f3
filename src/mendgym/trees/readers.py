"""Who reads a data file, the source or the tests, as far as its path and the code that names it can tell."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain

from mendgym.filekinds import Kind, is_code, kind_of
from mendgym.languages import LANGUAGES, any_of, language_of
from mendgym.languages.python import PYTHON
from mendgym.patch.paths import parents
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import grep
from mendgym.trees.imports import imports_of, is_imported, is_in_package

_EXPECTED_FILE = re.compile(
    r"(^|[._-])(expected|golden)([._-]|$)|\.(snap|snapshot|ambr|want|stdout|stderr|approved\.\w+)$", re.I
)
_FIXTURE_FOLDER = re.compile(r"_*(fixtures?|goldens?|expected)([_-]\w+)?_*", re.I)
_DATA_FOLDER = re.compile(rf"{_FIXTURE_FOLDER.pattern}|[._]*(snapshots?|baselines?|cassettes)([_-]\w+)?_*", re.I)
_PROJECT_FILE = re.compile(
    r"(^|/)(\.|(README|CHANGE|NEWS|HISTORY|LICEN[CS]E)[^/]*$|[^/]*(\.config\.\w+|requirements[^/]*)$)"
    rf"|(^|/)(Makefile|Dockerfile)$|{any_of(language.project_files for language in LANGUAGES)}"
)
_COMMENT = re.compile(r"\s*(#(?!\[|include)|//(?!go:embed)|/?\*\s)")
_BEFORE_A_COMMENT = r"""((?:[^"'`]|"[^"]*"|'[^']*'|`[^`]*`)*?)\s{}\s"""
_PYTHON_TEXT = re.compile(r"#[^\n]*|(?P<docstring>^[ \t]*[rRuU]?)?(\"{3}|'{3}).*?\2", re.M | re.S)
_NAMED_AS_A_TOOL = re.compile(r"(^|/)(s?bin|scripts?)/|(^|/)[A-Z]\w*file$|^[A-Z]+$")
_MAKES_A_PATH = re.compile(r"(?i)/|path|join|dir|folder|open|glob|files|resource|__file__")
_INLINE_TESTS = re.compile(r"(?m)^\s*(#\[cfg\(test\)\]\s*mod \w+ \{|if \(import\.meta\.vitest\))")
_QUOTE = "[\"'`]"
_LITERAL_STEP = rf"(/|{_QUOTE}\)?\s*[/,]\s*{_QUOTE})[\w.-]+({_QUOTE}|/)"  # as in `/a.json"` or `" / "a.json"`
_SURELY_A_TEST = re.compile(rf"(?i:(^|/)_*tests_*/)|{any_of(language.sure_test_files for language in LANGUAGES)}")
_HIDDEN_TESTS = "tests/hidden"  # a path for their text


class Readers:
    """Judges the files of a base tree.

    `fix` holds the new text of each file that the real fix changes, and `tests` the text of the hidden tests.
    """

    def __init__(self, tree: Mapping[str, str], fix: Mapping[str, str], tests: str) -> None:
        self._tree, self._fix, self._tests = tree, fix, tests

    def tests_in_fix(self) -> set[str]:
        """The files of the fix that belong to the tests.

        Where no source code would be left, as in a project that is data, only the plainest of them count.
        """
        found = {path for path in self._fix if self.is_test_data(path) or self._is_test_code(path)}
        if any(is_in_package(path) and not _PROJECT_FILE.search(path) for path in self._fix.keys() - found):
            return found
        return {path for path in found if not is_code(path) and looks_like_test_data(path)}

    def is_test_data(self, path: str) -> bool:
        """Whether it is input or an expected value for the tests, and the source does not read it."""
        name = posixpath.basename(path)
        if _PROJECT_FILE.search(path) and not _data_folders(path):
            return False
        if is_code(path):
            return self._is_fixture_code(path)
        is_unused_prose = kind_of(path) is Kind.DOC and not name.endswith(".txt") and name not in self._tests
        if (self._is_program(path) or is_unused_prose) and not looks_like_test_data(path):
            return False
        if self._names_file(path, by_source=True):
            return False
        if kind_of(path) is Kind.TEST:
            return True
        if marker := _EXPECTED_FILE.search(name):
            return not self._source_builds_name(path, marker[0])
        if self._names_folder(path, by_source=True) or self._is_globbed_by_neighbour(path):
            return False
        if looks_like_test_data(path):
            return True
        is_package_data = self._is_shipped(path) and not self._holds_modules(posixpath.dirname(path))
        return not is_package_data and self._is_named(path, by_source=False)

    def is_read(self, path: str) -> bool:
        """Whether the source or the tests may read it."""
        if looks_like_test_data(path) or is_code(path):
            return True
        return self._is_named(path, by_source=True) or self._is_named(path, by_source=False)

    def _is_program(self, path: str) -> bool:
        """Whether it has no ending, and is run or belongs to a tool."""
        if "." in posixpath.basename(path):
            return False
        is_executable = isinstance(self._tree, CommitTree) and self._tree.is_executable(path)
        return is_executable or self._text(path).startswith("#!") or bool(_NAMED_AS_A_TOOL.search(path))

    def _is_shipped(self, path: str) -> bool:
        """Whether it lies in a Python package or among the main resources of a JVM project."""
        markers = (f"{folder}/__init__.py" for folder in parents(path) if not _data_folders(f"{folder}/"))
        return "/src/main/" in f"/{path}" or any(is_in_package(file) and file in self._paths for file in markers)

    def _source_builds_name(self, path: str, marker: str) -> bool:
        """Whether the source reads a file that has a marker such as `expected_` in its name."""
        in_named_folder = self._names_folder(path, by_source=True)
        if in_named_folder and self._is_shipped(path):
            return True
        if not (in_named_folder or self._is_globbed_by_neighbour(path)):
            return False
        return any(self._lines(marker, rf"({_QUOTE}|[/*}}]|%s){re.escape(marker)}", by_source=True))

    def _is_test_code(self, path: str) -> bool:
        """A name alone does not show it: Django ships django/test/ and a command called test.py to its users."""
        if not is_code(path) or _PROJECT_FILE.search(path):
            return False
        is_in_top_folder = kind_of(path.partition("/")[0] + "/") is Kind.TEST
        if not (is_in_top_folder or _SURELY_A_TEST.search(path)):
            return False
        fixed_sources = filter(is_in_package, self._fix)
        is_imported_by_fix = any(path in imports_of(user, self._fix[user]) for user in fixed_sources)
        return not (is_imported_by_fix or is_imported(self._tree, path))

    def _is_fixture_code(self, path: str) -> bool:
        """Whether it lies in a folder of fixtures that the source outside it never mentions."""
        folder = next((step for step in parents(path) if _FIXTURE_FOLDER.fullmatch(posixpath.basename(step))), "")
        if not folder:
            return False
        outside = (other for other in self._paths if not other.startswith(f"{folder}/"))
        if not any(is_code(other) and is_in_package(other) for other in outside):  # the project itself has that name
            return False
        users = self._lines(posixpath.basename(folder), "", by_source=True)
        return all(user.startswith(f"{folder}/") for user, _ in users)

    def _is_named(self, path: str, *, by_source: bool) -> bool:
        return self._names_file(path, by_source=by_source) or self._names_folder(path, by_source=by_source)

    def _names_file(self, path: str, *, by_source: bool) -> bool:
        """Where another file may be meant than a fixture, the source must name the fixture's folder too."""
        folder, name = posixpath.split(path)
        quoted = rf"({_QUOTE}|go:embed|#include).*(?<![\w.-]){re.escape(name)}(?![\w.-])"
        lines = [*self._lines(name, quoted, by_source=by_source)]
        if not (lines and by_source):
            return bool(lines)
        if looks_like_test_data(path) and self._may_be_confused(path):
            return any(posixpath.basename(folder) in line or posixpath.dirname(user) == folder for user, line in lines)
        return self._is_shipped(path) or not all(_names_a_namesake(line, path) for _, line in lines)

    def _names_folder(self, path: str, *, by_source: bool) -> bool:
        """Whether code builds paths into a folder of data above the file, other than the paths of other files."""
        folders = _data_folders(path) or [folder for folder in parents(path) if not self._holds_code(folder)]
        for name in map(posixpath.basename, folders):
            in_a_path = rf"({_QUOTE}([\w.]*\.)?|/|go:embed ){re.escape(name)}(?={_QUOTE}|/|$)(?!{_LITERAL_STEP})"
            for _, line in self._lines(name, in_a_path, by_source=by_source):
                if _MAKES_A_PATH.search(line) or self._sets_part_of_a_path(line, by_source=by_source):
                    return True
        return False

    def _sets_part_of_a_path(self, line: str, *, by_source: bool) -> bool:
        """Whether it sets a variable, as in `RATES = "rates"`, from which code builds a path."""
        if not (variable := re.search(rf"(\w+)\s*(:[^=]*)?=\s*{_QUOTE}", line)):
            return False
        uses = self._lines(variable[1], rf"\b{variable[1]}\b", by_source=by_source)
        return any(_MAKES_A_PATH.search(use) for _, use in uses)

    def _is_globbed_by_neighbour(self, path: str) -> bool:
        """Whether source code in its folder builds names with its ending, as in "*.json" or f"{name}.json"."""
        folder, ending = posixpath.dirname(path), posixpath.splitext(path)[1]
        if not (ending and self._holds_code(folder)):
            return False
        lines = self._lines(ending, rf"({_QUOTE}|[*}}]|%s){re.escape(ending)}\b", by_source=True)
        return any(posixpath.dirname(user) == folder for user, _ in lines)

    def _lines(self, text: str, pattern: str, *, by_source: bool) -> Iterator[tuple[str, str]]:
        """The paths and lines of the fixed source, or else of the tests, that hold the text and match the pattern."""
        in_base = (found for found in lines_with(self._tree, text) if found[0] not in self._fix)
        in_hidden_tests = lines_with({_HIDDEN_TESTS: self._tests}, text)
        for path, line in chain(in_hidden_tests, lines_with(self._fix, text), in_base):
            if _COMMENT.match(line) or not re.search(pattern, line):
                continue
            is_test = kind_of(path) is Kind.TEST or self._is_in_inline_test(path, line)
            is_source = not is_test and self._is_source(path)
            if is_source and by_source:
                code = self._code_in(path, line)
                if re.search(pattern, code) and text in code:
                    yield path, code
            elif is_test and not by_source:
                yield path, line

    def _code_in(self, path: str, line: str) -> str:
        """A line of source without its prose: docstrings, a closing comment, and backticks that are no quotes."""
        language = language_of(path)
        is_python = language is PYTHON
        if is_python and line not in _without_docstrings(self._text(path)):
            return ""
        if commented := re.match(_BEFORE_A_COMMENT.format("#" if is_python else "(#|//)"), line):
            line = commented[1]
        return line if language.has_backtick_strings else line.replace("`", " ")

    def _text(self, path: str) -> str:
        return self._fix[path] if path in self._fix else self._tree.get(path, "")

    def _is_source(self, path: str) -> bool:
        if _PROJECT_FILE.search(path):
            return False
        return is_in_package(path) or (path in self._fix and is_code(path))

    def _is_in_inline_test(self, path: str, line: str) -> bool:
        if line.lstrip().startswith(">>>"):
            return True
        if not path.endswith((".rs", ".js", ".ts")):
            return False
        return line not in _INLINE_TESTS.split(self._text(path))[0]

    def _may_be_confused(self, path: str) -> bool:
        """Tests often hold a sample of a file that the source reads elsewhere, under the same name."""
        name = posixpath.basename(path)
        if kind_of(path) is Kind.TEST or (_data_folders(path) and not self._is_shipped(path)):
            return True
        return any(other != path and posixpath.basename(other) == name for other in self._paths)

    def _holds_code(self, folder: str) -> bool:
        """Whether there is code in it or below it. A folder of data may have an `__init__.py`."""
        inside = (path for path in self._paths if path.startswith(f"{folder}/") or not folder)
        return self._is_top_package(folder) or any(is_code(p) and not p.endswith("/__init__.py") for p in inside)

    def _holds_modules(self, folder: str) -> bool:
        """Whether Python modules lie right in it. The scripts among a theme's templates do not count."""
        names = (name for above, name in map(posixpath.split, self._paths) if above == folder)
        return self._is_top_package(folder) or any(name.endswith(".py") and name != "__init__.py" for name in names)

    def _is_top_package(self, folder: str) -> bool:
        return f"{folder}/__init__.py" in self._paths and "/" not in folder.removeprefix("src/")

    @cached_property
    def _paths(self) -> frozenset[str]:
        return frozenset((*self._tree, *self._fix))


def looks_like_test_data(path: str) -> bool:
    """By its path alone."""
    return kind_of(path) is Kind.TEST or bool(_EXPECTED_FILE.search(posixpath.basename(path)) or _data_folders(path))


def tests_that_name(tree: Mapping[str, str], data: Sequence[str]) -> list[str]:
    """The code among the tests that names one of these files, or else the nearest of their folders."""
    folders = (folder for path in data for folder in reversed(parents(path)) if "/" in folder)
    for name in dict.fromkeys(map(posixpath.basename, (*data, *folders))):
        in_a_path = re.compile(rf"({_QUOTE}|/){re.escape(name)}({_QUOTE}|/)")
        users = {path for path, line in lines_with(tree, name) if in_a_path.search(line)}
        if tests := sorted(path for path in users if is_code(path) and kind_of(path) is Kind.TEST):
            return tests
    return []


def _data_folders(path: str) -> list[str]:
    """The folders above it that are named for the data of tests."""
    return [folder for folder in parents(path) if _DATA_FOLDER.fullmatch(posixpath.basename(folder))]


def _names_a_namesake(line: str, path: str) -> bool:
    """Whether the line puts the file's name in the user's home or a system folder, as in "~/.shop/config.json"."""
    elsewhere = re.search(rf"{_QUOTE}(~|/etc|/var|/tmp)/([\w.-]+/)*{re.escape(posixpath.basename(path))}", line)
    return elsewhere is not None and "/" in path and not elsewhere[0].endswith("/".join(path.split("/")[-2:]))


@lru_cache(maxsize=64)
def _without_docstrings(python: str) -> str:
    return _PYTHON_TEXT.sub(lambda text: text[0] if text["docstring"] is None else "", python)


def lines_with(files: Mapping[str, str], text: str) -> Iterator[tuple[str, str]]:
    """Each line that holds the text, after its file's path."""
    if isinstance(files, CommitTree):
        yield from (found for found in _grep(files.clone, files.commit, text) if found[0] not in files.overlay)
        files = files.overlay
    for path, content in files.items():
        if text in content:
            yield from ((path, line) for line in content.split("\n") if text in line)


@lru_cache(maxsize=64)
def _grep(clone: str, commit: str, text: str) -> list[tuple[str, str]]:
    printed = grep(clone, "-z", "-I", "-F", "--no-color", "--no-line-number", "--no-column", "-e", text, commit)
    records = (record.removeprefix(f"{commit}:").partition("\0") for record in printed.split("\n")[:-1])
    return [(path, line) for path, _, line in records]
