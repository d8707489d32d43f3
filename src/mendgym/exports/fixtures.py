"""Find the data that tests read and a patch could rewrite, so that an exported verifier can put it back."""

import posixpath
import re
from collections.abc import Iterator

from mendgym.filekinds import Kind, is_code, kind_of
from mendgym.patch.paths import parents
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.inline import readers_of
from mendgym.toolchains.model import Purpose, Suite
from mendgym.trees.readers import looks_like_test_data

_STEP_OF_A_PATH = re.compile(r"""["'`/]([\w.-]+)(?=["'`/])""")


def data_of_tests(suite: Suite) -> list[str]:
    """The base files that only tests read, apart from those that the hidden tests or the real fix write."""
    readers, named = readers_of(suite, {}), set(_STEP_OF_A_PATH.findall("\n".join(_running_code(suite))))

    def is_test_data(path: str) -> bool:
        """Asking `readers` costs a search of the repository, so the path decides where it can."""
        if kind_of(path) is Kind.TEST and not is_code(path):
            return True
        is_likely = looks_like_test_data(path) or not named.isdisjoint(path.split("/"))
        return is_likely and readers.is_test_data(path)

    written = {*suite.trusted, *(file.path for file in suite.tests)}
    return sorted(filter(is_test_data, {*suite.project.tree} - written))


def _running_code(suite: Suite) -> Iterator[str]:
    """The text of the tests that run, and of the helpers in their folders and above."""
    tree, toolchain = suite.project.tree, toolchain_for(suite.project.runtime)
    modules = {f"{name.replace('.', '/')}.py" for name in suite.named_modules}  # as unittest names them
    tests = {*suite.named_modules, *modules, *(file.path for file in suite.tests)}
    folders = {"", *(folder for path in tests for folder in parents(path))}
    yield from (file.text or "" for file in suite.tests)
    for path in filter(is_code, tree):
        is_helper = kind_of(path) is Kind.TEST and Purpose.RUNNABLE not in toolchain.purposes(path)
        if path in tests or (is_helper and posixpath.dirname(path) in folders):
            yield tree[path]
