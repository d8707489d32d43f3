"""Download the modules that a Go project requires."""

import re
from collections.abc import Sequence
from pathlib import Path

from mendgym.sandbox.cache import key_of, staging
from mendgym.toolchains.building import Build, built, hand_over_all
from mendgym.toolchains.external import Tools, files_like, write_tree
from mendgym.toolchains.model import Project

MANIFESTS = re.compile(r"(.*/)?go\.(mod|sum|work|work\.sum)|vendor/modules\.txt")


def downloaded(project: Project, folders: Sequence[str], tools: Tools) -> Path | None:
    """A layer with what the modules in these folders require, unless they require nothing or have it vendored."""
    manifests = files_like(project, MANIFESTS)
    needy = [folder for folder in folders if re.search(r"(?m)^require\b", manifests[f"{folder}go.mod"])]
    if not needy or "vendor/modules.txt" in manifests:
        return None

    def download(build: Build, layer: Path) -> None:
        env = {"GOMODCACHE": str(layer / ".mendgym/go/modules"), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
        with staging() as scratch:
            write_tree(scratch, manifests)
            for folder in needy:
                build.fetch([str(tools.programs / "go"), "mod", "download"], scratch / folder, env)
        hand_over_all(layer)

    return built("layers", key_of(needy, manifests), f"the modules of {project.repo or 'the project'}", download)
