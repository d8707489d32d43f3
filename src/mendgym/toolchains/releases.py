"""Put the project's own code in place of a published release of it, which may hold the fix."""

import os
import posixpath
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from mendgym.encoding import decode
from mendgym.store.cache import cache_folder, hand_over_all, key_of
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import Project


def changed_layer(layer: Path, project: Project, change: Callable[[Path], None]) -> Path:
    """A copy of the layer for this tree alone. The two share their files, so `change` must write to none of them."""

    def fill(build: Build, copy: Path) -> None:
        shutil.copytree(layer, copy, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        change(copy)
        hand_over_all(copy)

    name = key_of(layer.name, project.snapshot, project.laid_files if project.clone else project.files)
    return built("layers", name, f"the dependencies of {project.repo or 'the project'}", fill)


def package_files(project: Project, folder: str, manifest: str) -> Mapping[str, str]:
    """The files of the package in a folder, by their paths in it, without its `manifest` and the packages inside it."""
    root = cache_folder("snapshots") / project.snapshot / folder
    stored = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink()) if project.clone else ()
    files = {path.relative_to(root).as_posix(): decode(path.read_bytes()) for path in stored}
    prefix = posixpath.join(folder, "")
    files |= {path.removeprefix(prefix): text or "" for path, text, _ in project.files if path.startswith(prefix)}
    inner = tuple(path.removesuffix(manifest) for path in files if path.endswith(f"/{manifest}"))
    return {path: text for path, text in files.items() if path != manifest and not path.startswith(inner)}
