"""Ask Cargo about a project's packages and test targets, and build its dependencies without its own code."""

import json
import os
import pathlib
import re
import subprocess
import sys
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Set

from mendgym_external import folder_with, read, source_files


class Target(NamedTuple):
    root: str  # its first source file
    manifest: str
    package: str  # the option of `cargo test` that selects its package
    choice: str  # and the one that selects it there


def tested_targets(workspace: str) -> List[Target]:
    found = []
    for package in _metadata(workspace, "--no-deps")["packages"]:
        manifest = package["manifest_path"]
        # The name alone is ambiguous if the crate depends on a published version of itself.
        exact = f"{pathlib.Path(manifest).parent.as_uri()}#{package['name']}:{package['version']}"
        for target in package["targets"]:
            kind, root = target["kind"][0], os.path.relpath(target["src_path"])
            choice = f"--{kind}={target['name']}" if kind in ("test", "bin", "example", "bench") else "--lib"
            if target["test"]:
                found.append(Target(root, os.path.relpath(manifest), f"--package={exact}", choice))
    return found


def holders_of(path: str, targets: List[Target]) -> List[Target]:
    """The targets that a file is, or may be part of: those of its package whose folders hold it most closely."""
    manifest = os.path.normpath(os.path.join(folder_with("Cargo.toml", path), "Cargo.toml"))
    of_package = [target for target in targets if target.manifest == manifest]
    exact = [target for target in of_package if target.root == path]
    around = [target for target in of_package if path.startswith(os.path.join(os.path.dirname(target.root), ""))]
    deepest = max((os.path.dirname(target.root) for target in around), key=len, default=None)
    return exact or [target for target in around if os.path.dirname(target.root) == deepest] or of_package


def files_declaring(functions: Set[str]) -> Iterator[str]:
    """The source files that have a function of one of these names."""
    for path in source_files(".rs", r"\..*|target"):
        if not functions.isdisjoint(re.findall(r"\bfn\s+(\w+)", read(path))):
            yield os.path.normpath(path)


def offer_to_tests(added: Iterable[str], manifest: str) -> None:
    """Let a package's tests use the crates that the real fix adds. A right patch need not add those of the tests."""
    text = read(manifest)
    for wanted in added:
        name, version, features = re.split(r"[@/]", wanted + "/")[:3]
        if not re.search(rf"(?m)^{name}\s*[=.]|dependencies\.{name}\]", text):
            listed = json.dumps(features.split(",") if features else [])
            with open(manifest, "a", encoding="utf-8") as file:
                file.write(f'\n[dev-dependencies.{name}]\nversion = "{version}"\nfeatures = {listed}\n')


def blank_own_code(workspace: str) -> Set[str]:
    """Empty each target in the tree, so that a build compiles only dependencies.

    Returns the names of the packages that must not be kept from that build: those in the tree, their published
    versions, and whatever depends on either.
    """
    metadata = _metadata(workspace, "--all-features")
    in_tree = [one for one in metadata["packages"] if not one["source"]]
    for package in in_tree:
        for target in package["targets"]:
            if os.path.isfile(target["src_path"]):
                pathlib.Path(target["src_path"]).write_text("fn main() {}\n")
    names: Dict[str, str] = {package["id"]: package["name"] for package in metadata["packages"]}
    own_names = {package["name"] for package in in_tree}
    tainted = {package for package, name in names.items() if name in own_names}
    while True:
        users = {node["id"] for node in metadata["resolve"]["nodes"] if not tainted.isdisjoint(node["dependencies"])}
        if users <= tainted:
            return {names[package] for package in tainted}
        tainted |= users


def _metadata(workspace: str, *options: str) -> Any:
    done = subprocess.run(["cargo", "metadata", "--format-version=1", *options], cwd=workspace, stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.returncode == 0 else sys.exit("Cargo cannot read the project.")
