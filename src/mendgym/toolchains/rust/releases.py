"""Find the releases of a project's own crates among its dependencies, and replace any that may have the fix."""

import json
import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.languages.rust import RUST
from mendgym.store.cache import remove
from mendgym.toolchains.external import files_like, write_tree
from mendgym.toolchains.model import Project
from mendgym.toolchains.releases import changed_layer, package_files
from mendgym.toolchains.rust.manifests import locked_in, table_of
from mendgym.trees.git import git

VENDOR = ".mendgym/vendor"
_MANIFEST = re.compile(r"(.*/)?Cargo\.toml")
_CHECKSUMS = ".cargo-checksum.json"


class Release(NamedTuple):
    name: str
    version: str
    source: str
    own_version: str

    @property
    def place(self) -> str:
        """In the layer."""
        return f"{VENDOR}/{self.name}-{self.version}"


def releases_in(lock: str) -> list[Release]:
    """The locked crates that are named like one of the project's, which the lock file lists without a source."""
    own = {crate["name"]: crate["version"] for crate in locked_in(lock) if "source" not in crate}
    published = (crate for crate in locked_in(lock) if "source" in crate and crate["name"] in own)
    return [Release(crate["name"], crate["version"], crate["source"], own[crate["name"]]) for crate in published]


def without_releases(project: Project, layer: Path, lock: str) -> Path:
    """The layer, or a copy in which each release that may have the fix has the project's own sources."""

    def replace_releases(copy: Path) -> None:
        for release in _unsafe_releases(project, layer, lock):
            _replace(project, release, copy / release.place)

    return changed_layer(layer, project, replace_releases) if _unsafe_releases(project, layer, lock) else layer


@lru_cache(maxsize=64)
def _unsafe_releases(project: Project, layer: Path, lock: str) -> list[Release]:
    releases = releases_in(lock)
    if project.may_have_a_written_bug:
        return releases
    return [release for release in releases if not _is_older(project, release, layer)]


def _is_older(project: Project, release: Release, layer: Path) -> bool:
    """Whether the commit's own lock file has it, or it was published from the commit or from one before."""
    pinned = (crate for crate in locked_in(project.tree.get(project.at_root("Cargo.lock"), "")) if "source" in crate)
    if (release.name, release.version) in {(crate["name"], crate["version"]) for crate in pinned}:
        return True
    with suppress(OSError, ValueError, LookupError, TypeError, DataError):
        origin = json.loads((layer / release.place / ".cargo_vcs_info.json").read_bytes())["git"]
        git(project.clone, "merge-base", "--is-ancestor", "--end-of-options", origin["sha1"], project.commit)
        return not origin.get("dirty")
    return False


def _replace(project: Project, release: Release, place: Path) -> None:
    """The release's manifest stays, since the lock file goes by it."""
    manifests = files_like(project, _MANIFEST)
    named = (path for path, text in manifests.items() if RUST.published_name(text) == release.name)
    if not (path := min(named, key=len, default="")):  # a crate that is named by a path outside the project
        return
    files = dict(package_files(project, posixpath.dirname(path), "Cargo.toml"))
    manifest = (place / "Cargo.toml").read_text(encoding="utf-8")
    if isinstance(edition := table_of(manifests[path])["package"].get("edition", "2015"), str):
        manifest = re.sub(r"(?m)^edition = .*\n", "", manifest)
        manifest = manifest.replace("[package]\n", f'[package]\nedition = "{edition}"\n', 1)
    if "build.rs" not in files:
        manifest = manifest.replace('\nbuild = "build.rs"\n', "\n")
    checksums = json.loads((place / _CHECKSUMS).read_bytes()) | {"files": {}}
    remove(place)
    write_tree(place, files | {"Cargo.toml": manifest, _CHECKSUMS: json.dumps(checksums)})
