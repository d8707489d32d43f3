"""What a package manager is shown of a project: no source code, so that commits can share what it installs."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from mendgym.languages.javascript import read_manifest
from mendgym.toolchains.external import files_like
from mendgym.toolchains.model import BuildError, Project

LOCKS = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
_READ = re.compile(
    rf"{'|'.join(map(re.escape, LOCKS))}|pnpm-workspace\.yaml|\.npmrc|(\.yarn/)?patches/[^/]*\.patch"
    r"|(?!(.*/)?(node_modules|_*fixtures?_*)/)(.*/)?package\.json"
)
_KEYS = re.compile(r"name|version|private|bin|workspaces|overrides|resolutions|pnpm|\w*[dD]ependencies(Meta)?")
_LAYOUT_SETTING = re.compile(r"(?m)^[\w-]*(hoist|peer|node-linker|workspace)[\w\[\]-]*\s*=[^$\n]*$")
_LOCAL_PATH = re.compile(r"(?:file:|link:|portal:|(?=\.{0,2}/))(.*)")
_LISTED_IN_YAML = re.compile(r"""(?m)^\s*-\s*["']?([^\s"'#]+)""")


@dataclass
class Manifests:
    files: dict[str, str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """The project's folders that are packages. The root is "."."""
    own: dict[str, dict[str, object]] = field(default_factory=dict)
    """By name, the `folder` of each package that the project may have published, and whether it is `private`."""
    absent: list[str] = field(default_factory=list)
    """The paths that dependencies name, and that the project does not have."""

    @property
    def lock(self) -> str:
        return "\n".join(self.files[name] for name in LOCKS if name in self.files)


@lru_cache(maxsize=64)
def manifests_of(project: Project) -> Manifests:
    read = files_like(project, _READ)
    if (root := read_manifest(read.get("package.json", ""))) is None:
        raise BuildError("The project's package.json is not a JSON object.")
    found = Manifests({path: text for path, text in read.items() if posixpath.basename(path) != "package.json"})
    found.files[".npmrc"] = "".join(f"{line[0]}\n" for line in _LAYOUT_SETTING.finditer(read.get(".npmrc", "")))
    if "pnpm-workspace.yaml" in read:  # the variables that it names are not set in the sandbox
        found.files["pnpm-workspace.yaml"] = re.sub(r"(?m)^.*\$\{.*", "", read["pnpm-workspace.yaml"])
    for wanted in project.runtime.packages:
        name, _, version = wanted[1:].partition("@")
        root.setdefault("devDependencies", {})[wanted[0] + name] = version or "*"
    has_members = "workspaces" in root or "pnpm-workspace.yaml" in read
    inner = {
        posixpath.dirname(path): read_manifest(read[path]) or {} for path in read if path.endswith("/package.json")
    }
    tree = project.tree
    _add(found, tree, ".", root if has_members else root | {"version": "0.0.0"})
    for folder, manifest in inner.items() if has_members else ():
        _add(found, tree, folder, manifest)
    patterns = _member_patterns(root, read.get("pnpm-workspace.yaml", ""))
    members = {folder: inner[folder] for folder in inner if any(_is_member(folder, pattern) for pattern in patterns)}
    for folder, manifest in ({".": root} | members).items():
        if isinstance(own_name := manifest.get("name"), str):
            found.own[own_name] = {"folder": folder, "private": bool(manifest.get("private"))}
    found.folders += [folder for folder in members if folder not in found.folders]
    return found


def _member_patterns(root: Mapping[str, Any], pnpm_settings: str) -> list[str]:
    """Lerna's default is among them, since its projects need not name their members."""
    listed = root.get("workspaces") or []
    listed = listed.get("packages", []) if isinstance(listed, dict) else listed
    return [posixpath.normpath(str(one)) for one in (*listed, *_LISTED_IN_YAML.findall(pnpm_settings), "packages/*")]


def _is_member(folder: str, pattern: str) -> bool:
    return fnmatchcase(folder, pattern) and ("**" in pattern or folder.count("/") == pattern.count("/"))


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
