"""Read a Rust project's manifests and lock file."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from mendgym.languages.rust import RUST
from mendgym.toolchains.external import files_like
from mendgym.toolchains.model import Project
from mendgym.toolchains.roots import folders_above, is_among_tests, is_inside, nearest

MANIFEST = re.compile(r"(?!(.*/)?vendor/)(.*/)?Cargo\.toml")

_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")


def workspace_of(tree: Mapping[str, str], path: str) -> str | None:
    """The folder in which Cargo keeps the lock file for this source file."""

    def manifest(folder: str) -> dict[str, Any]:
        return table_of(tree.get(posixpath.join(folder, "Cargo.toml"), ""))

    holders = [folder for folder in folders_above(path) if posixpath.join(folder, "Cargo.toml") in tree]
    for folder in holders:
        if (workspace := manifest(folder).get("workspace")) is not None:
            package = posixpath.relpath(holders[0] or ".", folder or ".")
            is_excluded = any(is_inside(f"{package}/", posixpath.normpath(one)) for one in workspace.get("exclude", ()))
            is_named = any(fnmatchcase(package, posixpath.normpath(one)) for one in workspace.get("members", ()))
            if (is_named or not is_excluded) and not (is_among_tests(folder) and folder != holders[-1]):
                return folder
    return nearest(path, holders.__contains__)


def of_workspace(project: Project) -> dict[str, str]:
    """The manifests in the project's folder, by their paths."""
    return {path: text for path, text in files_like(project, MANIFEST).items() if is_inside(path, project.runtime.root)}


def has_dependencies(project: Project) -> bool:
    """On crates from elsewhere. A crate that it names by a path may have those too."""
    declared = (one for text in files_like(project, MANIFEST).values() for _, one in _declared(table_of(text)))
    return any("path" not in one for one in declared)


def dependencies(manifest: str) -> dict[str, str]:
    """Those from the registry, each as NAME@VERSION, and then its features as /ONE,OTHER."""
    found = {}
    for name, one in _declared(table_of(manifest)):
        if isinstance(version := one.get("version"), str) and not {"path", "git", "registry"} & one.keys():
            features = ",".join(feature for feature in one.get("features", ()) if "/" not in feature)
            found[name] = f"{name}@{version}/{features}".removesuffix("/")
    return found


def siblings_by_version(project: Project) -> dict[str, str]:
    """By name, the folder of each crate of the repository that another one here asks the registry for."""
    own = {RUST.published_name(text): posixpath.dirname(path) for path, text in files_like(project, MANIFEST).items()}
    texts = of_workspace(project).values()
    wanted = {name for text in texts for name in dependencies(text) if name != RUST.published_name(text)}
    return {name: own[name] for name in sorted(wanted & own.keys()) if not is_among_tests(own[name])}


def deciding_parts(project: Project) -> list[object]:
    """What decides how the dependencies are compiled. The project's own version, for one, does not."""
    parts: list[object] = []
    for text in files_like(project, MANIFEST).values():
        tables = table_of(text)
        declared = [(name, {key: one[key] for key in one if key != "version"}) for name, one in _declared(tables)]
        parts += [declared, tables.get("features"), tables.get("profile")]
    return parts


def locked_in(lock: str) -> list[Mapping[str, str]]:
    return list(table_of(lock).get("package", ()))


def table_of(text: str) -> dict[str, Any]:
    """Empty if the text is broken."""
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}


def _declared(tables: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each dependency's name in the registry, with its table."""
    with suppress(AttributeError):  # a table is something else
        for holder in (tables, tables.get("workspace", {}), *tables.get("target", {}).values()):
            for name, one in (pair for kind in _KINDS for pair in holder.get(kind, {}).items()):
                table = one if isinstance(one, dict) else {"version": one}
                yield str(table.get("package", name)), table
