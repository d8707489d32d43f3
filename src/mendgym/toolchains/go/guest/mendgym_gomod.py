"""Find a tree's Go modules, and let those build whose go.mod or go.sum is incomplete, without rewriting either."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Dict, Iterable, List

from mendgym_external import read, source_files

NOT_PACKAGES = r"[._].*|testdata|vendor|node_modules"  # the folders that Go leaves out of `./...`
_COPIES = ".mendgym/go/manifests"
_AMENDMENTS = ".mendgym/go/amendments"
_MANIFESTS = ("go.mod", "go.sum")
_BEFORE_OVERLAYS = re.compile(r"go1\.1[456]\b")
_TESTBED = "/testbed"  # the second name that a workspace has for the tree
_GO_LINE = re.compile(r"(?m)^\s*go\s+(\d+\.\d+)")
_ASSUMED_VERSION = "1.16"  # what Go takes a module without a `go` line for


def module_folders() -> List[str]:
    manifests = (path for path in source_files("go.mod", NOT_PACKAGES) if path.endswith("/go.mod"))
    return [os.path.normpath(os.path.dirname(path)) for path in manifests]


def module_path(folder: str) -> str:
    named = re.search(r'(?m)^\s*module\s+"?([^\s"]+)', read(os.path.join(folder, "go.mod")))
    return named.group(1) if named else ""


def amendment_to(folder: str) -> str:
    """The lines that the task adds to a module's go.mod."""
    return read(os.path.join(_AMENDMENTS, folder, "go.mod.lines"))


def complete_manifests(folders: Iterable[str]) -> None:
    """Set GOFLAGS so that Go reads completed copies in place of the incomplete manifests in these folders.

    `-mod=mod` would complete them too, but in the tree, and would change the language's version while at it.
    """
    folders = [folder for folder in folders if os.path.isfile(os.path.join(folder, "go.mod"))]
    if not shutil.which("go"):  # which the command that needs it will say
        return
    version = subprocess.check_output(["go", "version"], encoding="utf-8")
    flags = _modfile_flags(folders) if _BEFORE_OVERLAYS.search(version) else _overlay_flags(folders)
    if flags:
        os.environ["GOFLAGS"] = " ".join([*flags, os.environ.get("GOFLAGS", "")]).strip()


def _overlay_flags(folders: List[str]) -> List[str]:
    copies: Dict[str, str] = {}
    flags = []
    for number, folder in enumerate(folders):
        is_complete = not amendment_to(folder) and _lists_packages(folder)
        found = {} if is_complete else _completed_copies(folder, os.path.abspath(f"{_COPIES}/{number}"))
        if found:
            copies.update(found)
            flags.append(f"-gcflags={module_path(folder)}/...=-lang=go{_language_version(folder)}")
    if not copies:
        return []
    overlay = os.path.abspath(f"{_COPIES}/overlay.json")
    replaced = {os.path.join(root, path): copy for path, copy in copies.items() for root in (os.getcwd(), _TESTBED)}
    Path(overlay).write_text(json.dumps({"Replace": replaced}))
    return [f"-overlay={overlay}", *flags]


def _modfile_flags(folders: List[str]) -> List[str]:
    """An older Go can be given the copies of only one module. With several, it completes the originals."""
    if os.path.exists("vendor/modules.txt"):
        return []
    if len(folders) != 1:
        return ["-mod=mod"]
    place = os.path.abspath(_COPIES)
    texts = {name: read(os.path.join(folders[0], name)) for name in _MANIFESTS}
    _write_copies(dict(texts, **{"go.mod": texts["go.mod"] + amendment_to(folders[0])}), place)
    return ["-mod=mod", f"-modfile={place}/go.mod"]


def _lists_packages(folder: str, *options: str) -> bool:
    command = ["go", "list", *options, "-deps", "-test", "./..."]
    return subprocess.call(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0


def _completed_copies(folder: str, place: str) -> Dict[str, str]:
    """Each of the module's two manifests that Go has to change, with the path of its changed copy in `place`."""
    originals = {name: read(os.path.join(folder, name)) for name in _MANIFESTS}
    if not _GO_LINE.search(originals["go.mod"]):
        originals["go.mod"] += f"\ngo {_ASSUMED_VERSION}\n"
    _write_copies(dict(originals, **{"go.mod": originals["go.mod"] + amendment_to(folder)}), place)
    if not _lists_packages(folder, "-e", "-mod=mod", f"-modfile={place}/go.mod"):
        return {}
    changed = [name for name, text in originals.items() if read(os.path.join(place, name)) != text]
    return {os.path.normpath(os.path.join(folder, name)): os.path.join(place, name) for name in changed}


def _write_copies(texts: Dict[str, str], place: str) -> None:
    os.makedirs(place, exist_ok=True)
    for name, text in texts.items():
        Path(place, name).write_text(text, encoding="utf-8")


def _language_version(folder: str) -> str:
    named = _GO_LINE.search(read(os.path.join(folder, "go.mod")))
    return named.group(1) if named else _ASSUMED_VERSION
