"""Other copies of a project that a shell could find on this machine. A later one would hold the fix."""

import glob
import os
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.pythons import find_python

_PACKAGE = Path(__file__).parent.parent
_OWN_ANSWERS = (str(_PACKAGE), str(_PACKAGE.with_name("mendgym_examples")))


@lru_cache(maxsize=64)
def other_copies(python: str, modules: tuple[str, ...]) -> tuple[str, ...]:
    """Those of every interpreter in view, with their bytecode and pip's own. mendgym's bundled tasks count too."""
    libraries = ["/usr/lib", "/usr/local/lib", *(path for path in find_python(python).reads if path.endswith("/lib"))]
    folders = [found for library in libraries for found in glob.glob(f"{glob.escape(library)}/python3*/*-packages")]
    shapes = ("{}", "{}.py", "{}.*.so", "{}-*.egg", "__pycache__/{}.*.pyc", "pip/_vendor/{}", "pip/_vendor/{}.py")
    patterns = (
        f"{glob.escape(folder)}/{shape.format(name)}" for folder in folders for name in modules for shape in shapes
    )
    return (*(os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)), *_OWN_ANSWERS)
