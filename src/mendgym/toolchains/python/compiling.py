"""Build the project itself, in the sandbox: its metadata, its generated files and its compiled extensions."""

import json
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
from mendgym.store.cache import cache_folder, key_of
from mendgym.store.snapshots import snapshot_of
from mendgym.task import Runtime
from mendgym.toolchains.building import Build, built, with_settings
from mendgym.toolchains.model import Project
from mendgym.toolchains.python.declared import BUILD_FILES, Declared
from mendgym.toolchains.python.interpreters import interpreter_of
from mendgym.toolchains.python.packages import environment_of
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

    declared: Declared
    compiles: bool
    inputs: str
    """A hash of the files that decide the result. Commits that agree in it share a build."""


@dataclass(frozen=True)
class BuiltProject:
    layers: tuple[str, ...]
    about: Mapping[str, Any]
    """Its `name`, what it `requires`, and the `roots` that its packages lie in."""


@lru_cache(maxsize=256)
def sources_of(clone: str, commit: str) -> Sources:
    declared = Declared(cache_folder("snapshots") / snapshot_of(clone, commit))
    blobs = {path: blob for path, blob in CommitTree(clone, commit, {}).blob_ids().items() if is_source(path)}
    compiles = bool(_COMPILES.search(declared.build_text)) and any(map(_NATIVE.fullmatch, blobs))
    read = {path: blob for path, blob in blobs.items() if _is_input(path, compiles)}
    return Sources(declared, compiles, key_of(sorted(read.items())))


def _is_input(path: str, compiles: bool) -> bool:
    """Whether a file decides the result of a build that generates no code."""
    patterns = (_NATIVE, _BUILD_FILE) if compiles else (_VERSION_FILE,)
    return path in BUILD_FILES or any(pattern.fullmatch(path) for pattern in patterns)


def _tree_key(project: Project) -> str:
    return key_of(project.commit_snapshot, project.laid_files)


def version_of(project: Project) -> str:
    """What setuptools-scm would make of the nearest tag, for a project that goes by its tags."""
    sources = sources_of(project.clone, project.commit)
    if not _ASKS_GIT.search(sources.declared.build_text):
        return ""
    with suppress(DataError, InvalidVersion):
        described = git(project.clone, "describe", "--tags", "--long", "--match=*[0-9].[0-9]*", project.commit)
        tag, distance, commit = described.strip().rsplit("-", 2)
        version = Version(re.sub(r"^\D*", "", tag))
        if distance == "0":
            return str(version)
        upcoming = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), version.public)
        upcoming = version.public.partition(".dev")[0] if version.is_devrelease else upcoming
        return f"{upcoming}.dev0" if sources.compiles else f"{upcoming}.dev{distance}+{commit}"  # or none is shared
    return "0.1.dev0"


def build_project(project: Project, executor: Executor, changes: Sequence[File] = ()) -> BuiltProject:
    """If the changes touch native code, that is compiled again. Nothing else that they make a build write is kept."""
    sources = sources_of(project.clone, project.commit)
    if not (sources.declared.is_package or project.runtime.setup):
        return BuiltProject((), {"name": "", "requires": [], "roots": []})
    shared = key_of(sources.inputs, [file for file in project.laid_files if _is_input(file.path, sources.compiles)])
    base = _built(project, executor, shared, ())
    about = _about(base)
    if not about["shareable"] and about["tree"] != _tree_key(project):
        base = _built(project, executor, _tree_key(project), ())
    native = [file for file in changes if _NATIVE.fullmatch(file.path) or _BUILD_FILE.fullmatch(file.path)]
    compiled = _built(project, executor, shared, native) if native and sources.compiles else base
    return BuiltProject((f"{compiled.name}/native", f"{base.name}/generated"), about)


def build_tools(runtime: Runtime, executor: Executor) -> str:
    """The interpreter of the environment that the project is built in."""
    return environment_of(interpreter_of(runtime.python), runtime.build_lock, runtime.as_of, executor)


@lru_cache(maxsize=256)
def _about(folder: Path) -> dict[str, Any]:
    about: dict[str, Any] = json.loads((folder / "about.json").read_bytes())
    return about


def _built(project: Project, executor: Executor, inputs: str, changes: Sequence[File]) -> Path:
    runtime, sources = project.runtime, sources_of(project.clone, project.commit)

    def fill(build: Build, folder: Path) -> None:
        python = build_tools(runtime, executor)
        env = dict.fromkeys(_VERSION_VARIABLES, runtime.version) if runtime.version else {}
        env |= {"CFLAGS": _UNOPTIMISED, "CXXFLAGS": _UNOPTIMISED, "PIP_NO_INDEX": "1", "LC_ALL": "C.UTF-8"}
        interpreter = Interpreter(python, env=(*env.items(),))
        found = Environment(interpreter=interpreter, snapshot=project.snapshot, files=[*project.laid_files, *changes])
        job = {
            "setup": runtime.setup,
            "is_package": sources.declared.is_package,
            "backend": sources.declared.build_system.get("build-backend", "setuptools.build_meta:__legacy__"),
            "backend_path": sources.declared.build_system.get("backend-path", []),
            "wheel": sources.compiles or bool(_GENERATES.search(sources.declared.build_text)),
        }
        done = build.in_sandbox(
            executor, with_settings(found, runtime), ["python", "mendgym_build.py"], folder, json.dumps(job)
        )
        if any((folder / part).is_symlink() for part in ("native", "generated")):
            raise build.failure("It left a link where a folder belongs.")
        about = json.loads(done.report)
        if not _PROJECT_NAME.fullmatch(str(about["name"])):  # uv is told it on the host
            raise build.failure(f"It gives the project the name {about['name']!r}, which no package can have.")
        (folder / "about.json").unlink(missing_ok=True)
        (folder / "about.json").write_text(json.dumps(about | {"tree": _tree_key(project)}))

    decisive = runtime.python, runtime.build_lock, runtime.version, runtime.setup, runtime.env, inputs, tuple(changes)
    what = f"{project.repo or 'the project'} at {project.commit[:10]}"
    return built("layers", key_of(project.repo, *decisive), f"a patch to {what}" if changes else what, fill)
