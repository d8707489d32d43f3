"""Download the modules that a Go project requires. `go mod download` runs none of their code."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.languages.go import GO
from mendgym.store.cache import hand_over_all, key_of, remove, staging
from mendgym.store.sharing import share_files
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.external import files_like, write_tree
from mendgym.toolchains.installed import Tools
from mendgym.toolchains.model import Project
from mendgym.toolchains.releases import changed_layer, package_files
from mendgym.toolchains.roots import folders_above

MANIFESTS = re.compile(r"(?!(.*/)?vendor/)(.*/)?go\.(mod|sum|work|work\.sum)|(.*/)?vendor/modules\.txt")
_MODULES, _AMENDMENTS = ".mendgym/go/modules", ".mendgym/go/amendments"
_REQUIREMENTS = re.compile(r"(?m)^require\s*(\([^)]*\)|.*)")
_MAJOR_VERSION = re.compile(r"[/.]v\d+$")


class _Release(NamedTuple):
    """A published version of one of the project's own modules."""

    archive: Path
    unpacked: Path
    module: str
    own_module: str  # which differs if the major versions do
    own_folder: str


def required_in(manifest: str) -> list[tuple[str, str]]:
    """Each module's path and version."""
    lists = _REQUIREMENTS.findall(re.sub(r"//.*", "", manifest))
    return re.findall(r'"?([^\s"()]+)"?[ \t]+(v\d\S*)', "\n".join(lists))


def extra_packages(project: Project) -> tuple[str, ...]:
    return *project.runtime.packages, *project.runtime.added_packages


def downloaded(project: Project, folders: Sequence[str], tools: Tools) -> list[Path]:
    """A layer with what the modules in these folders require, unless they require nothing or have it vendored."""
    manifests = files_like(project, MANIFESTS)
    folders = [one for one in folders if not {f"{one}vendor/modules.txt", "vendor/modules.txt"} & manifests.keys()]
    amendments = {f"{folder}go.mod": lines for folder in folders if (lines := _amendment(project, folder))}
    amended = manifests | {path: manifests[path] + lines for path, lines in amendments.items()}
    # Inside a workspace Go takes no amended copy, so there the lines serve only the download.
    amendments = {path: lines for path, lines in amendments.items() if not _is_in_a_workspace(path, manifests)}
    if not (needy := [folder for folder in folders if required_in(amended[f"{folder}go.mod"])]):
        return []

    def download(build: Build, layer: Path) -> None:
        env = {"GOMODCACHE": str(layer / _MODULES), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
        with staging() as scratch:
            write_tree(scratch, amended)
            for folder in needy:
                # With amendments, a module's own list may no longer have all that is needed.
                everything = ["all"] if amended[path := f"{folder}go.mod"] != manifests[path] else []
                flags = {"GOFLAGS": "-modcacherw -mod=mod"} if path in amendments else {}
                build.fetch([str(tools.programs / "go"), "mod", "download", *everything], scratch / folder, env | flags)
        remove(layer / _MODULES / "cache/vcs")  # whole clones, with their later commits and their remotes' addresses
        write_tree(layer / _AMENDMENTS, {f"{path}.lines": lines for path, lines in amendments.items()})
        hand_over_all(layer)
        share_files(layer)

    layer = built(
        "layers", key_of(_MODULES, needy, amended), f"the modules of {project.repo or 'the project'}", download
    )
    # A commit can require only what was published before it. Such a release has the fix only if a bug is laid on.
    if project.may_have_a_written_bug and _releases(project, layer):
        return [changed_layer(layer, project, partial(_replace_releases, project, layer))]
    return [layer]


def _is_in_a_workspace(path: str, manifests: Mapping[str, str]) -> bool:
    return any(posixpath.join(above, "go.work") in manifests for above in folders_above(path))


def _amendment(project: Project, folder: str) -> str:
    """Lines for a module's go.mod: the task's further packages, and its siblings' folders in place of their releases.

    A workspace has the siblings already.
    """
    manifests = files_like(project, MANIFESTS)
    manifest, own = manifests[f"{folder}go.mod"], dict(_own_modules(manifests))
    wanted = dict(package.rpartition("@")[::2] for package in extra_packages(project))
    wanted.pop(GO.published_name(manifest), None)
    lines = [f"require {module} {version}" for module, version in wanted.items()]
    required = () if _is_in_a_workspace(f"{folder}go.mod", manifests) else [*dict(required_in(manifest)), *wanted]
    for module in dict.fromkeys(required):
        if module in own and not re.search(rf"{re.escape(module)}( v\S+)? +=>", manifest):
            lines.append(f'replace {module} => "./{posixpath.relpath(own[module] or ".", folder or ".")}"')
    return "".join(f"\n{line}" for line in lines)


def _replace_releases(project: Project, layer: Path, copy: Path) -> None:
    for release in _releases(project, layer):
        own = package_files(project, release.own_folder, "go.mod")
        imports = re.compile(rf'"{re.escape(release.own_module)}(?=["/])')
        files = {path: imports.sub(f'"{release.module}', text) for path, text in own.items()}
        files["go.mod"] = decode((copy / release.archive).with_suffix(".mod").read_bytes())
        (copy / release.archive).unlink()  # Go checks only the hash that it has noted beside the archive
        remove(copy / release.unpacked)
        write_tree(copy / release.unpacked, files)


@lru_cache(maxsize=64)
def _releases(project: Project, layer: Path) -> list[_Release]:
    """With paths inside the layer."""
    own = dict(_own_modules(files_like(project, MANIFESTS)))
    by_family = {_MAJOR_VERSION.sub("", module).lower(): module for module in own}
    downloads, found = layer / _MODULES / "cache/download", []
    for archive in sorted(downloads.rglob("@v/*.zip")):
        escaped = archive.parent.parent.relative_to(downloads).as_posix()
        module = re.sub(r"!(.)", lambda letter: letter[1].upper(), escaped)
        if own_module := module if module in own else by_family.get(_MAJOR_VERSION.sub("", module).lower()):
            unpacked = Path(_MODULES, f"{escaped}@{archive.stem}")
            found.append(_Release(archive.relative_to(layer), unpacked, module, own_module, own[own_module]))
    return found


def _own_modules(manifests: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each one's path and folder. Those in `testdata` only pose as modules."""
    for path, text in manifests.items():
        if path.endswith("go.mod") and "testdata/" not in path and (module := GO.published_name(text)):
            yield module, posixpath.dirname(path)
