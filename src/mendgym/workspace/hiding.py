"""Keep every other copy of the project out of an agent's reach, and the place of an injected bug out of its sight."""

import os
from dataclasses import replace
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment
from mendgym.sandbox.survey import survey
from mendgym.store.cache import cache_folder, entry, hand_over_all, key_of
from mendgym.store.snapshots import snapshot_without
from mendgym.toolchains.copies import Copies, Name, other_copies
from mendgym.toolchains.model import Project

_OWN_PACKAGES = ("mendgym", "mendgym_examples")  # they hold the answers to the bundled tasks
_STAND_INS = ".mendgym/node_modules"
_HOISTED = ("node_modules", "node_modules/.pnpm/node_modules")


def with_files_blended(environment: Environment, project: Project) -> Environment:
    """With a snapshot that is the same wherever the bug is, and that no run ever leaves bytecode in."""
    if not (project.hides_files and environment.snapshot):
        return environment
    files = project.blended_files
    snapshot = snapshot_without(project.commit_snapshot, [file.path for file in files], purpose="workspace")
    return replace(environment, snapshot=snapshot, files=files)


def without_other_copies(environment: Environment, project: Project, executor: Executor) -> Environment:
    """Covers installed and packed copies, other checkouts, download and build caches, and loose patches."""
    if not executor.capabilities.covers_paths:
        return environment
    copies = other_copies(project, environment.interpreter, executor)
    installed = survey(executor, environment.interpreter).packages
    own = [package for package in installed if package.language == "python" and package.name in _OWN_PACKAGES]
    paths = [package.path for package in (*copies.packages, *own)]
    covered = [*environment.covered, *paths, *copies.checkouts, *copies.records]
    return _with_stand_ins(replace(environment, covered=covered), copies)


def _with_stand_ins(environment: Environment, copies: Copies) -> Environment:
    """Let a Node program that requires a covered copy, as npm requires `semver`, find one that may be read."""
    names = {Name("node", package.name.lower()) for package in copies.packages if package.language == "node"}
    folders = {name.name: _installed(name.name, environment) or copies.names[name] for name in sorted(names)}
    if not folders:
        return environment

    def fill(layer: Path) -> None:
        for name, folder in folders.items():
            link = layer / _STAND_INS / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(layer / folder, link.parent))
        hand_over_all(layer)

    layer = entry("layers", f"stand-ins-{key_of(folders)}", fill)
    search_paths = {**environment.search_paths, "NODE_PATH": [_STAND_INS]}
    return replace(environment, layers=[*environment.layers, layer.name], search_paths=search_paths)


def _installed(name: str, environment: Environment) -> str:
    """Where the project's own dependencies have it. An old release stays there if the tree has to be built first."""
    layers = [cache_folder("layers") / layer for layer in environment.layers]
    paths = (f"{folder}/{name}" for folder in _HOISTED)
    return next((path for path in paths if any((layer / path / "package.json").is_file() for layer in layers)), "")
