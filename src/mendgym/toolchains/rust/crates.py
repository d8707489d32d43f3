"""Vendor the crates that a Rust project depends on."""

import re
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.cache import key_of, staging
from mendgym.toolchains.building import Build, built, hand_over_all
from mendgym.toolchains.external import Tools, files_like, write_tree
from mendgym.toolchains.model import Project

MANIFESTS = re.compile(r"(.*/)?Cargo\.toml|Cargo\.lock")
_HAS_DEPENDENCIES = re.compile(r"(?m)^\s*\[.*dependencies(\.|\]\s*(#.*\s+)*[^\s\[#])")


def vendored(project: Project, tools: Tools) -> Path | None:
    """A layer with the crates and their lock file, unless the project needs none."""
    manifests = files_like(project, MANIFESTS)
    if not any(map(_HAS_DEPENDENCIES.search, manifests.values())):
        return None
    if project.runtime.lock:
        manifests = manifests | {"Cargo.lock": "\n".join(project.runtime.lock) + "\n"}

    def vendor(build: Build, layer: Path) -> None:
        env = {"RUSTC": str(tools.programs / "rustc"), "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}
        (layer / ".mendgym/cargo").mkdir(parents=True)
        with staging() as scratch:  # without the project's .cargo folder, which can name programs to run
            write_tree(scratch, dict.fromkeys(_source_paths(project), "") | manifests)
            command = "vendor", "--respect-source-config", f"--manifest-path={scratch}/Cargo.toml"
            settings = build.fetch([str(tools.programs / "cargo"), *command], layer / ".mendgym", env)
            (scratch / "Cargo.lock").rename(layer / "Cargo.lock")
        (layer / ".mendgym/cargo/config.toml").write_text(settings)
        hand_over_all(layer)

    return built("layers", key_of(manifests), f"the crates of {project.repo or 'the project'}", vendor)


@lru_cache(maxsize=8)
def _source_paths(project: Project) -> list[str]:
    """Cargo finds targets by which files there are."""
    return [path for path in project.tree if path.endswith(".rs")]
