"""Choose and vendor the crates that a Rust project depends on. Neither step runs any of their code."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from mendgym.sandbox.executor import SandboxSettings
from mendgym.store.cache import hand_over_all, key_of, staging
from mendgym.store.sharing import share_files
from mendgym.toolchains.building import Build, built, require_may_follow_manifests, without_logins
from mendgym.toolchains.dates import shared_day
from mendgym.toolchains.external import files_like, write_tree
from mendgym.toolchains.installed import Tools
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.rust.manifests import MANIFEST, has_dependencies, locked_in, siblings_by_version, table_of
from mendgym.toolchains.rust.releases import VENDOR, releases_in, without_releases

_SETTINGS = re.compile(r"(.*/)?\.cargo/config(\.toml)?")
_SOURCES = ".mendgym/cargo/sources.toml"
_EXTRA = ".mendgym/extra"  # a crate that asks for the task's further packages


def vendored(project: Project, tools: Tools, settings: SandboxSettings) -> list[Path]:
    """A layer with the lock file and Cargo's settings, and one with the crates. None if the project needs none.

    Commits share the second for as long as they lock the same crates.
    """
    if not _needs_crates(project):
        return []
    require_may_follow_manifests(settings)
    lock, extra = lock_of(project, tools, settings), _extra_manifest(project)

    def vendor(build: Build, layer: Path) -> None:
        (layer / ".mendgym/cargo").mkdir(parents=True)
        with _cargo_in_a_copy(project, tools, build, lock) as cargo:
            further = [f"--sync={cargo.lock_extra(extra, project.runtime.as_of)}"] if extra else []
            sources = cargo.run(
                "vendor", "--respect-source-config", "--versioned-dirs", *further, at=layer / ".mendgym"
            )
            if 'source = "git+' in lock:
                _refuse_outward_links(build, json.loads(cargo.run("metadata", "--format-version=1", "--all-features")))
        write_tree(layer, {_SOURCES: without_logins(sources)})
        hand_over_all(layer)
        share_files(layer)

    def write_settings(build: Build, layer: Path) -> None:
        config = (crates / _SOURCES).read_text(encoding="utf-8") + patches
        write_tree(layer, {project.at_root("Cargo.lock"): without_logins(lock), ".mendgym/cargo/config.toml": config})
        hand_over_all(layer)

    label = f"the crates of {project.repo or 'the project'}"
    published = [crate for crate in locked_in(lock) if "source" in crate]
    crates = built("layers", key_of(VENDOR, published, extra, extra and project.runtime.as_of), label, vendor)
    siblings = siblings_by_version(project).items()
    patches = "".join(f"\n[patch.crates-io.{name}]\npath = {json.dumps(f'../{folder}')}" for name, folder in siblings)
    own = built("layers", key_of(crates.name, lock, patches, project.runtime.root), label, write_settings)
    return [own, without_releases(project, crates, lock)]


def lock_of(project: Project, tools: Tools, settings: SandboxSettings) -> str:
    """The task's lock file, or the project's, brought up to date. Without either, the crates of the commit's day."""
    if project.runtime.lock or not _needs_crates(project):
        return "".join(f"{line}\n" for line in project.runtime.lock)
    require_may_follow_manifests(settings)
    own = project.tree.get(project.at_root("Cargo.lock"), "")
    day = "" if own else shared_day(project.runtime.as_of)

    def resolve(build: Build, folder: Path) -> None:
        with _cargo_in_a_copy(project, tools, build, own) as cargo:
            if own:
                cargo.run("update", "--workspace")
            else:
                cargo.lock_as_of(day, cargo.manifest)
            for name, place in cargo.siblings.items():  # Cargo would keep to a newer or a locked release
                with suppress(BuildError, LookupError):
                    version = table_of(project.tree[posixpath.join(place, "Cargo.toml")])["package"]["version"]
                    cargo.run("update", f"--precise={version}", name)
            # A later release of the project itself may have the fix, so ask for the commit's own version.
            for release in () if own else releases_in(cargo.lock):
                with suppress(BuildError):
                    published = f"{release.source}#{release.name}@{release.version}"
                    cargo.run("update", f"--precise={release.own_version}", published)
            (folder / "Cargo.lock").write_text(cargo.lock, encoding="utf-8")

    name = key_of(files_like(project, MANIFEST), project.runtime.root, own, day, tools.version)
    stored = built("locks", f"cargo-{name}", f"the list of crates of {project.repo or 'the project'}", resolve)
    return (stored / "Cargo.lock").read_text(encoding="utf-8")


def _needs_crates(project: Project) -> bool:
    """Not if it has vendored them itself."""
    has_vendored = any(re.search(r"(?m)^directory\s*=", text) for text in files_like(project, _SETTINGS).values())
    return not has_vendored and bool(has_dependencies(project) or _extra_manifest(project))


def _extra_manifest(project: Project) -> str:
    tables = []
    for number, wanted in enumerate((*project.runtime.packages, *project.runtime.added_packages)):
        name, version, features = (*re.split("[@/]", wanted), "", "")[:3]
        values = {"package": name, "version": version or "*", "features": [*filter(None, features.split(","))]}
        tables += [f"[dependencies.extra{number}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    return "\n".join(['[package]\nname = "extra"\nversion = "0.0.0"\n[workspace]', *tables]) if tables else ""


@dataclass(frozen=True)
class _Cargo:
    """Cargo on the host, in a copy that has the project's manifests and no code."""

    build: Build
    tools: Tools
    copy: Path
    manifest: Path
    siblings: Mapping[str, str]
    """They are taken from their folders, though the registry is asked for them."""

    @property
    def lock(self) -> str:
        return self.manifest.with_suffix(".lock").read_text(encoding="utf-8")

    def run(self, *arguments: str, at: Path | None = None, manifest: Path | None = None, **variables: str) -> str:
        env = {"RUSTC": str(self.tools.programs / "rustc"), "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}
        command = [str(self.tools.programs / "cargo"), *arguments, f"--manifest-path={manifest or self.manifest}"]
        for name, folder in () if manifest and manifest != self.manifest else self.siblings.items():
            command.append(f"--config=patch.crates-io.{name}.path={json.dumps(str(self.copy / folder))}")
        return self.build.fetch(command, at, env | variables)

    def lock_as_of(self, day: str, manifest: Path) -> None:
        """An older Cargo cannot go by a date, and a crate that was there then may be yanked. It takes today's then."""
        if day and day < date.today().isoformat():
            with suppress(BuildError):
                dated = "-Zunstable-options", f"--publish-time={day}T23:59:59Z"
                self.run("generate-lockfile", *dated, manifest=manifest, RUSTC_BOOTSTRAP="1")
                return
        self.run("generate-lockfile", manifest=manifest)

    def lock_extra(self, text: str, day: str) -> Path:
        write_tree(self.copy / _EXTRA, {"Cargo.toml": text, "src/lib.rs": ""})
        self.lock_as_of(day, manifest := self.copy / _EXTRA / "Cargo.toml")
        return manifest


@contextmanager
def _cargo_in_a_copy(project: Project, tools: Tools, build: Build, lock: str) -> Iterator[_Cargo]:
    """The copy lacks the project's .cargo folder, which can name programs to run."""
    with staging() as copy:
        write_tree(copy, dict.fromkeys(_source_paths(project), "") | files_like(project, MANIFEST))
        write_tree(copy, {project.at_root("Cargo.lock"): lock} if lock else {})
        yield _Cargo(build, tools, copy, copy / project.at_root("Cargo.toml"), siblings_by_version(project))


def _refuse_outward_links(build: Build, metadata: Mapping[str, Any]) -> None:
    """Cargo vendors whatever a link in a git dependency leads to, which could be the user's credentials."""
    for crate in metadata["packages"]:
        if (crate["source"] or "").startswith("git+"):
            folder = Path(crate["manifest_path"]).parent
            checkout = next(above for above in folder.parents if above.parent.name == "checkouts").resolve()
            for link in filter(Path.is_symlink, checkout.rglob("*")):
                if os.path.exists(link) and not link.resolve().is_relative_to(checkout):
                    raise build.failure(f"{link.name} in the crate {crate['name']} is a link out of its repository.")


@lru_cache(maxsize=8)
def _source_paths(project: Project) -> list[str]:
    """Cargo finds targets by which files there are."""
    return [path for path in project.tree if path.endswith(".rs")]
