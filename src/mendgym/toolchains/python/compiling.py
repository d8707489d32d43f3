"""Build the project itself, in the sandbox: its metadata, its generated files and its compiled extensions."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from mendgym.errors import DataError
from mendgym.filekinds import is_source
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, Interpreter
from mendgym.store.cache import cache_folder, entry, key_of
from mendgym.store.snapshots import snapshot_of
from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import Project
from mendgym.toolchains.provisions import Provisions, with_settings
from mendgym.toolchains.python.declared import BUILD_FILES, Declared
from mendgym.toolchains.python.interpreters import interpreter_of
from mendgym.toolchains.python.packages import environment_of
from mendgym.toolchains.python.requirements import name_of
from mendgym.toolchains.roots import is_inside
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import git

_NATIVE = re.compile(r".*\.(c|cc|cpp|cxx|h|hh|hpp|pyx|pxd|pxi|f|f90|rs)(\.(tp|in|templ))?")
_BUILD_FILE = re.compile(r"(.*/)?(setup\w*\.py|meson\.build|CMakeLists\.txt|Cargo\.toml)|setup\.cfg|pyproject\.toml")
_VERSION_FILE = re.compile(
    r"(.*/)?(\w*version\w*(\.py|\.txt)?|__about__\.py|release\.py)|(\w+/){1,2}__init__\.py", re.I
)
_COMPILES = re.compile(r"Extension|ext[_-]modules|cythonize|meson|scikit.build|maturin|numpy\.distutils|cffi_modules")
_GENERATES = re.compile(r"""build_py|["']build["']|hatch\.build\.\S*hooks|hooks\.|build-script|pdm.backend""")
_ASKS_GIT = re.compile(
    r"setuptools.scm|use_scm_version|hatch.vcs|flit.scm|dynamic.versioning|\bpbr\b|source\s*=\s*.scm"
)
_VERSION_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS", "PBR_VERSION"),
    "UV_DYNAMIC_VERSIONING_BYPASS",
)
_PROJECT_NAME = re.compile(r"([A-Za-z0-9][A-Za-z0-9._ -]*)?")
_UNOPTIMISED = "-O0 -g0 -w"  # compiles several times as fast


@dataclass(frozen=True)
class Sources:
    """What a commit's build goes by."""

    folder: str
    declared: Declared
    compiles: bool
    inputs: str
    """A hash of the files that decide the result. Commits that agree in it share a build."""

    def is_input(self, path: str) -> bool:
        return _is_input(path, self.folder, self.compiles)


@dataclass(frozen=True)
class BuiltProject:
    """The project and its siblings."""

    layers: tuple[str, ...]
    requires: Mapping[str, Sequence[str]]
    """By each one's name, the project's own first."""
    roots: tuple[str, ...]
    """The folders that their packages lie in."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.requires)


def own_sources(project: Project) -> Sources:
    return _sources_of(project.clone, project.commit, project.runtime.root)


def members_of(project: Project) -> list[Sources]:
    """The project's own sources, and then its siblings'."""
    siblings = ("" if folder == "." else folder for folder in project.runtime.siblings)
    return [own_sources(project), *(_sources_of(project.clone, project.commit, folder) for folder in siblings)]


@lru_cache(maxsize=256)
def _sources_of(clone: str, commit: str, folder: str) -> Sources:
    declared = Declared(cache_folder("snapshots") / snapshot_of(clone, commit), folder)
    blobs = {path: blob for path, blob in CommitTree(clone, commit, {}).blob_ids().items() if is_source(path)}
    compiles = bool(_COMPILES.search(declared.build_text)) and any(map(_NATIVE.fullmatch, blobs))
    read = {path: blob for path, blob in blobs.items() if _is_input(path, folder, compiles)}
    return Sources(folder, declared, compiles, key_of(sorted(read.items())))


def _is_input(path: str, folder: str, compiles: bool) -> bool:
    """Whether a file decides the result of a build that generates no code. Native code may lie outside its folder."""
    if compiles and (_NATIVE.fullmatch(path) or _BUILD_FILE.fullmatch(path)):
        return True
    inner = path.removeprefix(posixpath.join(folder, ""))
    return is_inside(path, folder) and (inner in BUILD_FILES or bool(not compiles and _VERSION_FILE.fullmatch(inner)))


def _tree_key(project: Project) -> str:
    return key_of(project.commit_snapshot, project.laid_files)


def version_of(project: Project) -> str:
    """What setuptools-scm would make of the nearest tag, for a project that goes by its tags."""
    members = members_of(project)
    if not any(_ASKS_GIT.search(member.declared.build_text) for member in members):
        return ""
    with suppress(DataError, InvalidVersion):
        described = git(project.clone, "describe", "--tags", "--long", "--match=*[0-9].[0-9]*", project.commit)
        tag, distance, commit = described.strip().rsplit("-", 2)
        version = Version(re.sub(r"^\D*", "", tag))
        if distance == "0":
            return str(version)
        upcoming = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), version.public)
        upcoming = version.public.partition(".dev")[0] if version.is_devrelease else upcoming
        if any(member.compiles for member in members):  # or no two commits would share a build
            return f"{upcoming}.dev0"
        return f"{upcoming}.dev{distance}+{commit}"
    return "0.1.dev0"


def build_project(project: Project, executor: Executor, changes: Sequence[File] = ()) -> BuiltProject:
    """If the changes touch native code, that is compiled again. Nothing else that they make a build write is kept."""
    layers, roots = [], []
    requires: dict[str, Sequence[str]] = {}
    for sources in members_of(project):
        is_own = sources.folder == project.runtime.root
        if not (sources.declared.is_package or (is_own and project.runtime.setup)):
            continue
        member = _Member(project, sources, project.runtime.setup if is_own else (), executor)
        base = member.unpatched()
        native = [file for file in changes if sources.compiles and sources.is_input(file.path)]
        compiled = member.patched(base, native) if native else base
        layers += [f"{compiled.name}/native", f"{base.name}/generated"]
        about = _about(base)
        requires |= {name_of(about["name"]): about["requires"]} if about["name"] else {}
        roots += about["roots"]
    return BuiltProject(tuple(layers), requires, tuple(roots))


def build_tools(runtime: Runtime, executor: Executor) -> str:
    """The interpreter of the environment that the project is built in."""
    python, provisions = interpreter_of(runtime.python), Provisions.of(runtime)
    return environment_of(python, runtime.build_lock, runtime.as_of, executor, provisions)


def compiler_cache() -> Path | None:
    """The folder with ccache, if it can be had. Without it, every build compiles everything."""
    return conda.fetched("ccache") if conda.is_available("ccache") else None


@lru_cache(maxsize=256)
def _about(folder: Path) -> dict[str, Any]:
    about: dict[str, Any] = json.loads((folder / "about.json").read_bytes())
    return about


@dataclass(frozen=True)
class _Member:
    """Builds one of a repository's projects. Each build starts from the compiled objects of an earlier one."""

    project: Project
    sources: Sources
    setup: tuple[str, ...]
    executor: Executor

    def unpatched(self) -> Path:
        laid = [file for file in self.project.laid_files if self.sources.is_input(file.path)]
        base = self._built(key_of(self.sources.inputs, laid), (), self._latest_build())
        if not _about(base)["shareable"] and _about(base)["tree"] != _tree_key(self.project):
            return self._built(_tree_key(self.project), (), base.name)
        return base

    def patched(self, base: Path, changes: Sequence[File]) -> Path:
        """It sees only the objects of its own base, since another commit's may hold the fix."""
        return self._built(base.name, changes, base.name)

    def _latest_build(self) -> str:
        pointer = self._pointer()
        name = pointer.read_text() if self.sources.compiles and pointer.exists() else ""
        return name if name and (cache_folder("layers") / name).exists() else ""

    def _pointer(self) -> Path:
        family = self.project.repo or self.project.clone, self.sources.folder, self.project.runtime.python
        return entry("locks", f"compiled-{key_of(family)}") / "latest"

    def _built(self, inputs: str, changes: Sequence[File], earlier: str) -> Path:
        project, runtime = self.project, self.project.runtime

        def fill(build: Build, folder: Path) -> None:
            environment, job = self._environment(changes, earlier), json.dumps(self._job(is_patch=bool(changes)))
            done = build.in_sandbox(self.executor, environment, ["python", "mendgym_build.py"], folder, job)
            if any((folder / part).is_symlink() for part in ("native", "generated", "objects")):
                raise build.failure("It left a link where a folder belongs.")
            about = json.loads(done.report)
            if not _PROJECT_NAME.fullmatch(str(about["name"])):  # uv is told it on the host
                raise build.failure(f"It gives the project the name {about['name']!r}, which no package can have.")
            (folder / "about.json").unlink(missing_ok=True)
            (folder / "about.json").write_text(json.dumps(about | {"tree": _tree_key(project)}))
            if self.sources.compiles and not changes:
                self._pointer().write_text(name)

        compilers = [spec for spec in runtime.tools if conda.name_in(spec) in ("gxx", "gfortran")]
        tools = runtime.python, runtime.build_lock, compilers, runtime.native_libraries, runtime.env
        name = key_of(project.repo, self.sources.folder, tools, runtime.version, self.setup, inputs, tuple(changes))
        what = f"{self.sources.folder or project.repo or 'the project'} at {project.commit[:10]}"
        return built("layers", name, f"a patch to {what}" if changes else what, fill)

    def _environment(self, changes: Sequence[File], earlier: str) -> Environment:
        project, runtime = self.project, self.project.runtime
        env = dict.fromkeys(_VERSION_VARIABLES, runtime.version) if runtime.version else {}
        env |= {"CFLAGS": _UNOPTIMISED, "CXXFLAGS": _UNOPTIMISED, "PIP_NO_INDEX": "1", "LC_ALL": "C.UTF-8"}
        mounts = []
        if self.sources.compiles and (ccache := compiler_cache()):
            env["MENDGYM_CCACHE"] = f"{ccache}/bin/ccache"
            mounts.append(str(ccache))
        found = Environment(
            interpreter=Interpreter(build_tools(runtime, self.executor), env=(*env.items(),), mounts=tuple(mounts)),
            snapshot=project.snapshot,
            layers=[f"{entry('layers', earlier).name}/objects"] if earlier else [],
            files=[*project.laid_files, *changes],
        )
        return with_settings(found, runtime)

    def _job(self, *, is_patch: bool) -> dict[str, object]:
        declared = self.sources.declared
        return {
            "folder": self.sources.folder,
            "setup": self.setup,
            "is_package": declared.is_package,
            "backend": declared.build_system.get("build-backend", "setuptools.build_meta:__legacy__"),
            "backend_path": declared.build_system.get("backend-path", []),
            "wheel": self.sources.compiles or bool(_GENERATES.search(declared.build_text)),
            "libraries": [*map(conda.name_in, self.project.runtime.native_libraries)],
            "keeps_objects": not is_patch,
        }
