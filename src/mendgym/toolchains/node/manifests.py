"""What a package manager is shown of a project: no source code, so that commits can share what it installs."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mendgym.languages.javascript import read_manifest
from mendgym.toolchains.external import files_like
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.node.workspaces import MANIFEST, is_member, member_patterns, packages_by_name, top_of
from mendgym.toolchains.roots import is_inside

LEFT_OUT = "none"
"""As a version, it takes a package out of the project's manifests."""
LOCKS = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
_SETTINGS = re.compile(
    rf"{'|'.join(map(re.escape, LOCKS))}|pnpm-workspace\.yaml|\.npmrc|(\.yarn/)?patches/[^/]*\.patch"
)
_KEYS = re.compile(r"name|version|private|bin|workspaces|overrides|resolutions|pnpm|\w*[dD]ependencies(Meta)?")
_LAYOUT_SETTING = re.compile(r"(?m)^[\w-]*(hoist|peer|node-linker|workspace)[\w\[\]-]*\s*=[^$\n]*$")
_IN_PACKAGES = re.compile(r"packages/[^/]+")
_LOCAL_PATH = re.compile(r"(?:file:|link:|portal:|(?=\.{0,2}/))(.*)")


@dataclass
class Manifests:
    top: str
    """The folder in which the package manager works."""
    files: dict[str, str] = field(default_factory=dict)
    """By their paths in the repository."""
    folders: list[str] = field(default_factory=list)
    """The project's folders that are packages. The repository's own is "."."""
    own: dict[str, dict[str, object]] = field(default_factory=dict)
    """By name, the `folder` of each package that the project may have published, and whether it is `private`."""
    absent: list[str] = field(default_factory=list)
    """The paths that dependencies name, and that the project does not have."""

    @property
    def lock(self) -> str:
        return "\n".join(filter(None, map(self.at_top, LOCKS)))

    def at_top(self, name: str) -> str:
        return self.files.get(posixpath.join(self.top, name), "")


@lru_cache(maxsize=64)
def manifests_of(project: Project) -> Manifests:
    tree, top = project.tree, top_of(project)
    texts = {posixpath.dirname(path): text for path, text in files_like(project, MANIFEST).items()}
    if (root := read_manifest(texts.get(top, ""))) is None:
        raise BuildError("The project's package.json is not a JSON object.")
    found = Manifests(top, _settings_in(top, tree))
    inner = {folder: read_manifest(text) or {} for folder, text in texts.items() if is_inside(folder, top) and folder}
    for wanted in (*project.runtime.added_packages, *project.runtime.packages):
        rest, _, version = wanted[1:].partition("@")
        name = wanted[0] + rest
        for manifest in (root, *(member for member in inner.values() if _kinds_with(member, name))):
            if version == LEFT_OUT:
                _leave_out(manifest, name)
            else:
                _require(manifest, name, version or "*")
    if "workspaces" not in root and not found.at_top("pnpm-workspace.yaml") and top != project.runtime.root:
        root["workspaces"] = member_patterns(top, tree)  # Lerna's
    if "workspaces" in root or found.at_top("pnpm-workspace.yaml"):
        for folder, manifest in ({top or ".": root} | inner).items():
            _add(found, tree, folder, manifest)
    else:
        _add(found, tree, top or ".", _with_siblings(root, project) | {"version": "0.0.0"})
    members = {
        folder: inner[folder] for folder in inner if is_member(folder, top, tree) or _IN_PACKAGES.fullmatch(folder)
    }
    for folder, manifest in ({top or ".": root} | members).items():
        if isinstance(own_name := manifest.get("name"), str):
            found.own[own_name] = {"folder": folder, "private": bool(manifest.get("private"))}
    found.folders += [folder for folder in members if folder not in found.folders]
    return found


def _settings_in(top: str, tree: Mapping[str, str]) -> dict[str, str]:
    """The lock file, and the settings that decide what is installed. None that could hold a login."""
    prefix = posixpath.join(top, "")
    files = {path: tree[path] for path in tree if path.startswith(prefix) and _SETTINGS.fullmatch(path[len(prefix) :])}
    layout = _LAYOUT_SETTING.finditer(files.get(f"{prefix}.npmrc", ""))
    files[f"{prefix}.npmrc"] = "".join(f"{line[0]}\n" for line in layout)
    if (path := f"{prefix}pnpm-workspace.yaml") in files:  # the variables that it names are not set in the sandbox
        files[path] = re.sub(r"(?m)^.*\$\{.*", "", files[path])
    return files


def _kinds_with(manifest: Mapping[str, Any], name: str) -> list[str]:
    return [kind for kind in ("dependencies", "devDependencies") if name in (manifest.get(kind) or ())]


def _require(manifest: dict[str, Any], name: str, version: str) -> None:
    for kind in _kinds_with(manifest, name) or ["devDependencies"]:
        manifest[kind] = (manifest.get(kind) or {}) | {name: version}


def _leave_out(manifest: dict[str, Any], name: str) -> None:
    for kind in _kinds_with(manifest, name):
        del manifest[kind][name]


def _with_siblings(manifest: dict[str, Any], project: Project) -> dict[str, Any]:
    """Where there is no workspace, a package asks the registry for another of its repository. It gets that folder."""
    root = project.runtime.root
    for name, folder in packages_by_name(project).items() if root else ():
        stated = (str((manifest.get(kind) or {}).get(name, ":")) for kind in ("dependencies", "devDependencies"))
        if folder != root and any(not _LOCAL_PATH.fullmatch(version) and ":" not in version for version in stated):
            _require(manifest, name, f"file:{posixpath.relpath(folder or '.', root)}")
    return manifest


def _add(found: Manifests, tree: Mapping[str, str], folder: str, manifest: Mapping[str, Any]) -> None:
    """Add a package's manifest, and whatever of the project its dependencies name by path."""
    if folder in found.folders:
        return
    found.folders.append(folder)
    kept = {key: value for key, value in manifest.items() if _KEYS.fullmatch(key) and value}
    # By the mark, a copy of this folder can be told from any other package.
    found.files[_inside(folder, "package.json")] = json.dumps(kept | {"mendgymFolder": folder})
    for path in _local_paths(folder, kept):
        if path in tree:  # an archive
            found.files[path] = tree[path]
        elif path == "." or any(other.startswith(f"{path}/") for other in tree):
            named = {"name": posixpath.basename(path), "version": "0.0.0"}
            theirs = named | (read_manifest(tree.get(_inside(path, "package.json"), "")) or {})
            _add(found, tree, path, theirs)
            # A command is linked only if its file is there.
            commands = [_inside(path, file) for file in _strings(theirs.get("bin"))]
            found.files |= {file: "#!/usr/bin/env node\n" for file in commands if file in tree}
        else:
            found.absent.append(path)


def _local_paths(folder: str, manifest: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted(manifest.keys() - {"bin", "workspaces"}):
        for text in _strings(manifest[key]):
            if local := _LOCAL_PATH.fullmatch(text):
                yield _inside(folder, local[1])


def _strings(value: object) -> list[str]:
    """Those in a JSON value, at any depth of objects."""
    if isinstance(value, dict):
        return [text for inner in value.values() for text in _strings(inner)]
    return [value] if isinstance(value, str) else []


def _inside(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
