"""Show the user's Hugging Face caches, which are mounted read-only, in a home that the libraries can write to."""

import json
import os
import shlex
import sys


def link_caches() -> None:
    """Data sets get real folders, since the library writes locks and mapped data beside them."""
    for name, source in json.loads(os.environ.get("MENDGYM_HUB", "{}")).items():
        target = os.path.join(os.environ["HF_HOME"], name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if name.startswith("hub/"):
            _link(source, target)
            continue
        for folder, _, files in os.walk(source):
            below = os.path.join(target, os.path.relpath(folder, source))
            os.makedirs(below, exist_ok=True)
            for file in files:
                if not file.endswith(".lock"):
                    _link(os.path.join(folder, file), os.path.join(below, file))


def _link(source: str, target: str) -> None:
    if not os.path.lexists(target):
        os.symlink(source, target)


def activate() -> None:
    """For a workspace, whose `short-run` needs to know where the guest programs are."""
    link_caches()
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mendgym_script.py")
    os.environ["MENDGYM_SCRIPT"] = f"{shlex.quote(sys.executable)} {shlex.quote(program)}"
