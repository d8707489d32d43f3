"""Remove what an image has built from files that a run replaces. A task's bug may be written over the right code."""

import errno
import glob
import os
import re
import subprocess
import tempfile
from typing import Any, Dict, List, Set

_OUTPUT_FOLDER = re.compile(
    r"(.*/)?(build|dist|target|out|lib|esm|cjs|htmlcov|coverage|\.tox|\.nox|\.\w*_?(cache|output))/"
)
_SCRIPT_CACHES = ("node_modules/.cache", "node_modules/.vite")


def remove_stale(root: str, request: Dict[str, Any]) -> None:
    """Every run loses the old files' bytecode. A workspace also loses build output, which graded tests may need."""
    replaced = [path for path, text, _ in request["files"] if _is_replaced(os.path.join(root, path), text)]
    stale = []
    for path in replaced:
        folder, name = os.path.split(os.path.join(root, os.path.splitext(path)[0]))
        stale += glob.glob(f"{glob.escape(folder)}/__pycache__/{glob.escape(name)}.*.pyc")
    if replaced and not request["argv"]:
        stale += [os.path.join(root, path) for path in (*_build_output(root, replaced), *_SCRIPT_CACHES)]
    for path in filter(os.path.lexists, stale):
        _remove(path.rstrip("/"))


def _remove(path: str) -> None:
    """A copy of the project inside it may be covered by a mount. That stays, and so do the folders above it."""
    try:
        if os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):
                _remove(os.path.join(path, name))
            os.rmdir(path)
        else:
            os.unlink(path)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY):
            raise


def _is_replaced(path: str, text: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read().decode("latin-1") != text


def _build_output(root: str, replaced: List[str]) -> List[str]:
    """Among what git ignores: the folders that builds write to, and files that are named after a replaced one."""
    with tempfile.TemporaryDirectory() as empty:
        subprocess.check_call(["git", "init", "--quiet", "--bare", empty], stdout=subprocess.DEVNULL)
        asked = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        listed = subprocess.check_output(["git", f"--git-dir={empty}", f"--work-tree={root}", *asked], cwd=root)
    stems = {_stem(path) for path in replaced}
    ignored = os.fsdecode(listed).split("\0")[:-1]
    return [path for path in ignored if _OUTPUT_FOLDER.fullmatch(path) or _is_named_after(path, stems)]


def _is_named_after(path: str, stems: Set[str]) -> bool:
    """A compiled extension stays, since nothing would build it again."""
    return _stem(path) in stems and not path.endswith((".so", "/"))


def _stem(path: str) -> str:
    return re.split(r"(?<=.)[.$]", os.path.basename(path))[0]
