"""Download the modules that a Go project requires. `go mod download` runs none of their code."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.languages.go import GO
from mendgym.store.cache import hand_over_all, key_of, remove, staging
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.external import Tools, files_like, write_tree
from mendgym.toolchains.model import Project
from mendgym.toolchains.releases import changed_layer, package_files

MANIFESTS = re.compile(r"(.*/)?go\.(mod|sum|work|work\.sum)|vendor/modules\.txt")
_MODULES = ".mendgym/go/modules"
_MAJOR_VERSION = re.compile(r"[/.]v\d+$")


class _Release(NamedTuple):
    """A published version of one of the project's own modules."""

    archive: Path
    unpacked: Path
    module: str
    own_module: str  # which differs if the major versions do
    own_folder: str


def downloaded(project: Project, folders: Sequence[str], tools: Tools) -> Path | None:
    """A layer with what the modules in these folders require, unless they require nothing or have it vendored."""
    manifests = files_like(project, MANIFESTS)
    needy = [folder for folder in folders if re.search(r"(?m)^require\b", manifests[f"{folder}go.mod"])]
    if not needy or "vendor/modules.txt" in manifests:
        return None

    def download(build: Build, layer: Path) -> None:
        env = {"GOMODCACHE": str(layer / _MODULES), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
        with staging() as scratch:
            write_tree(scratch, manifests)
            for folder in needy:
                build.fetch([str(tools.programs / "go"), "mod", "download"], scratch / folder, env)
        remove(layer / _MODULES / "cache/vcs")  # whole clones, with their later commits and their remotes' addresses
        hand_over_all(layer)

    name = key_of(_MODULES, needy, manifests)
    layer = built("layers", name, f"the modules of {project.repo or 'the project'}", download)
    # A commit can require only what was published before it. Such a release has the fix only if a bug is laid on.
    if project.may_have_a_written_bug and _releases(project, layer):
        return changed_layer(layer, project, partial(_replace_releases, project, layer))
    return layer


def _replace_releases(project: Project, layer: Path, copy: Path) -> None:
    for release in _releases(project, layer):
        own = package_files(project, release.own_folder, "go.mod")
        imports = re.compile(rf'"{re.escape(release.own_module)}(?=["/])')
        files = {path: imports.sub(f'"{release.module}', text) for path, text in own.items()}
        files["go.mod"] = decode((copy / release.archive).with_suffix(".mod").read_bytes())
        (copy / release.archive).unlink()  # Go checks only the hash that it has noted beside the archive
        remove(copy / release.unpacked)
        write_tree(copy / release.unpacked, files)


@lru_cache(maxsize=64)
def _releases(project: Project, layer: Path) -> list[_Release]:
    """With paths inside the layer."""
    own = dict(_own_modules(files_like(project, MANIFESTS)))
    by_family = {_MAJOR_VERSION.sub("", module).lower(): module for module in own}
    downloads, found = layer / _MODULES / "cache/download", []
    for archive in sorted(downloads.rglob("@v/*.zip")):
        escaped = archive.parent.parent.relative_to(downloads).as_posix()
        module = re.sub(r"!(.)", lambda letter: letter[1].upper(), escaped)
        if own_module := module if module in own else by_family.get(_MAJOR_VERSION.sub("", module).lower()):
            unpacked = Path(_MODULES, f"{escaped}@{archive.stem}")
            found.append(_Release(archive.relative_to(layer), unpacked, module, own_module, own[own_module]))
    return found


def _own_modules(manifests: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each one's path and folder. Those in `testdata` only pose as modules."""
    for path, text in manifests.items():
        if path.endswith("go.mod") and "testdata/" not in path and (module := GO.published_name(text)):
            yield module, posixpath.dirname(path)
