"""Vendor the crates that a Rust project depends on. `cargo vendor` runs none of their code."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from mendgym.sandbox.executor import SandboxSettings
from mendgym.store.cache import hand_over_all, key_of, staging
from mendgym.toolchains.building import Build, built, require_may_follow_manifests, without_logins
from mendgym.toolchains.external import Tools, files_like, write_tree
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.rust.releases import VENDOR, releases_in, without_releases

MANIFESTS = re.compile(r"(.*/)?Cargo\.toml|Cargo\.lock")
_HAS_DEPENDENCIES = re.compile(r"(?m)^\s*\[.*dependencies(\.|\]\s*(#.*\s+)*[^\s\[#])")


def vendored(project: Project, tools: Tools, settings: SandboxSettings) -> Path | None:
    """A layer with the crates and their lock file, unless the project needs none."""
    manifests = files_like(project, MANIFESTS)
    if not any(map(_HAS_DEPENDENCIES.search, manifests.values())):
        return None
    require_may_follow_manifests(settings)
    if project.runtime.lock:
        manifests = manifests | {"Cargo.lock": "\n".join(project.runtime.lock) + "\n"}

    def vendor(build: Build, layer: Path) -> None:
        def cargo(*arguments: str) -> str:
            env = {"RUSTC": str(tools.programs / "rustc"), "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}
            command = [str(tools.programs / "cargo"), *arguments, f"--manifest-path={scratch}/Cargo.toml"]
            return build.fetch(command, layer / ".mendgym", env)

        def lock() -> str:
            return (scratch / "Cargo.lock").read_text(encoding="utf-8")

        (layer / ".mendgym/cargo").mkdir(parents=True)
        with staging() as scratch:  # without the project's .cargo folder, which can name programs to run
            write_tree(scratch, dict.fromkeys(_source_paths(project), "") | manifests)
            config = cargo("vendor", "--respect-source-config")
            # Today's release of the project itself may have the fix, so ask for the commit's own version.
            for release in releases_in(layer, lock()) if "Cargo.lock" not in manifests else ():
                with suppress(BuildError):
                    published = f"{release.source}#{release.name}@{release.version}"
                    cargo("update", f"--precise={release.own_version}", published)
                    config = cargo("vendor", "--respect-source-config")
            if 'source = "git+' in lock():
                _refuse_outward_links(build, json.loads(cargo("metadata", "--format-version=1", "--all-features")))
            write_tree(layer, {"Cargo.lock": without_logins(lock())})
        write_tree(layer, {".mendgym/cargo/config.toml": without_logins(config)})
        hand_over_all(layer)

    layer = built("layers", key_of(VENDOR, manifests), f"the crates of {project.repo or 'the project'}", vendor)
    return without_releases(project, layer)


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
