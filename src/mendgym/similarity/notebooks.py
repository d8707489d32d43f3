"""Read a change to a Jupyter notebook as changes to a source file and to a document.

`a/totals.ipynb` becomes `a/totals.ipynb/totals.py`, with its code cells, and `a/totals.ipynb/totals.md`, with its
other cells. Outputs, execution counts, ids and metadata are in neither.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from mendgym.patch.change import FileChange
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import EMPTY, Text, as_unicode
from mendgym.similarity.fragments import Fragment
from mendgym.similarity.ipython import IMPLICIT_IMPORTS, as_python
from mendgym.similarity.reading import Reading

_ENDING = ".ipynb"
# A kernel's language, where the ending of its files is another word.
_FILE_ENDINGS = {
    "python": "py", "julia": "jl", "javascript": "js", "typescript": "ts", "rust": "rs", "ruby": "rb", "c++": "cpp",
    "c#": "cs", "kotlin": "kt", "haskell": "hs", "elixir": "ex",
}  # fmt: skip
# Jupyter indents a line of a cell's source by 4 and Colab by 8. Outputs and tags lie deeper.
_SOURCE_LINE = re.compile(r'(?: {4}| {8})(".*"),?\s*')
_CELL_TYPE = re.compile(r'\s*"cell_type": "(\w+)"')


class _Notebook(NamedTuple):
    code: Text = EMPTY
    prose: Text = EMPTY
    ending: str = "py"


def is_notebook(path: str) -> bool:
    return path.endswith(_ENDING)


def by_cells(reading: Reading) -> Reading:
    """The same changes, with each notebook's cells in place of its JSON."""
    if not any(map(is_notebook, reading.paths)):
        return reading
    files = [part for file in reading.files for part in _cell_changes(file)]
    fragments = [part for fragment in reading.fragments for part in _cell_fragments(fragment)]
    return replace(reading, files=files, fragments=fragments)


def _cell_changes(change: FileChange) -> Iterator[FileChange]:
    """A notebook that cannot be read stays JSON, so that breaking one is a syntax error."""
    if not all(map(is_notebook, change.paths)):
        yield change
        return
    before = _read(change.before) if change.source else _Notebook()
    after = _read(change.after) if change.target else _Notebook()
    if not before or not after:
        yield change
        return
    ending = before.ending if change.source else after.ending
    old, new = before.code, after.code
    if ending == "py" and change.source and change.target:
        old, new = (Text([*side.lines, IMPLICIT_IMPORTS]) for side in (old, new))
    source, target = (path and _part_name(path, ending) for path in (change.source, change.target))
    if old != new or source != target:
        yield FileChange(source, target, old, new)
    if before.prose != after.prose:
        name = _part_name(change.path, "md")
        yield FileChange(name, name, before.prose, after.prose)


def _part_name(path: str, ending: str) -> str:
    """It keeps the notebook's folders and name, which say whether it is source, a test or a doc."""
    return f"{path}/{posixpath.basename(path).removesuffix(_ENDING)}.{ending}"


@lru_cache(maxsize=16)
def _read(text: Text) -> _Notebook | None:
    """None unless it is a notebook, in format 4 or in format 3 with its worksheets."""
    try:
        notebook = json.loads(as_unicode(text.joined).removeprefix("\ufeff"))
        cells = [cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]]
        sources = [(cell["cell_type"], "".join(cell.get("source", cell.get("input", "")))) for cell in cells]
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        return None
    ending = _file_ending(notebook)
    code = [as_unicode(source) for kind, source in sources if kind == "code"]
    prose = [as_unicode(source) for kind, source in sources if kind != "code"]
    return _Notebook(_joined([*map(as_python, code)] if ending == "py" else code), _joined(prose), ending)


def _file_ending(notebook: Any) -> str:
    for table, key in (("kernelspec", "language"), ("language_info", "name")):
        with suppress(KeyError, TypeError, AttributeError):
            if language := re.match(r"[a-z+#]+", notebook["metadata"][table][key].lower()):
                return _FILE_ENDINGS.get(language[0], language[0])
    return "py"


def _joined(cells: Sequence[str]) -> Text:
    return Text([line for cell in cells for line in Text.split(cell).lines])


def _cell_fragments(fragment: Fragment) -> Iterator[Fragment]:
    """A hunk is only a piece of the JSON, so its lines are told apart by their depth."""
    if not is_notebook(fragment.path):
        yield fragment
        return
    for ending in ("py", "md"):
        before, after = (_quoted_source(side, ending) for side in (fragment.old, fragment.new))
        old, new = [*before.values()], [*after.values()]
        if blocks := changed_blocks(old, new):
            start = fragment.start + min(before or after)
            yield Fragment(_part_name(fragment.path, ending), start, old, new, blocks)


def _quoted_source(lines: Sequence[str], wanted: str) -> dict[int, str]:
    """The lines of code ("py") or of prose ("md"), by index. A cell whose type is not quoted is taken for Python."""
    found, ending = {}, "py"
    for index, line in enumerate(lines):
        if kind := _CELL_TYPE.match(line):
            ending = "py" if kind[1] == "code" else "md"
        elif ending == wanted and (source := _SOURCE_LINE.fullmatch(line)):
            with suppress(ValueError):  # a key with its value is no single string
                found[index] = as_unicode(json.loads(source[1])).removesuffix("\n")
    return found
