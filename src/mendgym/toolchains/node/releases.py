"""Decide when a published release of the project itself may stay among its dependencies.

Whatever needs the project normally gets the project's own folder. That cannot serve if it has to be built first, or if
an older major version is wanted. The release then stays, but only if it cannot hold the fix.
"""

import posixpath
import re
from typing import Any, NamedTuple

from mendgym.languages.javascript import read_manifest
from mendgym.toolchains.model import Project
from mendgym.toolchains.node.manifests import manifests_of
from mendgym.toolchains.node.workspaces import has_entry_point


class Release(NamedTuple):
    name: str
    version: str


def own_folder_serves(project: Project, release: Release) -> bool:
    folder, manifest = _own_package(project, release)
    if _major(release.version) < _major(manifest.get("version")):
        return False
    return has_entry_point(folder, manifest, project.tree)


def is_older(project: Project, release: Release) -> bool:
    """Whether the commit's lock file pins it or, without one, whether its number is not beyond the commit's."""
    if lock := manifests_of(project).lock:
        name, version = map(re.escape, release)
        return bool(
            re.search(rf'(?<![\w-])(?<!"name": "){name}([@/]|[@"].*\n\s*"?version\W+){version}(?![\w.-])', lock)
        )
    own = _numbers(_own_package(project, release)[1].get("version"))
    is_set_on_release = not any(own)
    return is_set_on_release or _numbers(release.version) <= own


def _own_package(project: Project, release: Release) -> tuple[str, dict[str, Any]]:
    folder = str(manifests_of(project).own[release.name]["folder"])
    return folder, read_manifest(project.tree[posixpath.normpath(f"{folder}/package.json")]) or {}


def _numbers(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))[:3]]


def _major(version: object) -> list[int]:
    """Before 1.0, each minor version counts as one."""
    numbers = _numbers(version)
    return numbers[:2] if numbers[:1] == [0] else numbers[:1]
