"""Compile the files named on standard input, where they have no bytecode. This runs none of them."""

import os
import py_compile
import sys
from importlib.util import cache_from_source

for path in sys.stdin.buffer.read().split(b"\0"):
    source = os.fsdecode(path)
    target = cache_from_source(source)
    folder = os.path.dirname(target)
    if not (os.path.lexists(target) or os.path.islink(folder)):
        try:
            py_compile.compile(source, doraise=True)
            owner = os.stat(source)
            for made in (folder, target):
                os.chown(made, owner.st_uid, owner.st_gid)
        except (OSError, py_compile.PyCompileError, RecursionError):
            continue
