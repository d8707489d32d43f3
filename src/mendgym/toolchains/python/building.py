"""Build a project's test environment with uv, once for each set of dependency files.

This runs on the host, with its network, and runs the project's build back end: use it on repositories that you trust.
"""

import configparser
import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from functools import lru_cache
from pathlib import Path

from mendgym.encoding import decode
from mendgym.errors import MissingExtraError
from mendgym.sandbox.cache import cache_folder
from mendgym.sandbox.model import File
from mendgym.toolchains.model import BuildError

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_REQUIREMENTS = (
    "requirements.txt", "*requirements*test*.txt", "*test*requirements*.txt", "requirements/test*.txt",
    "tests/requirements.txt",
)  # fmt: skip
_FOR_TESTS = re.compile(r"(unit)?test(s|ing)?")
_BUILD_TIMEOUT_S = 1_800
_WRITTEN_BY_BUILD = "version-files.json"


@lru_cache(maxsize=1_024)
def environment_for(snapshot: str) -> str:
    """The interpreter of an environment that has pytest, the project's dependencies and those of its tests."""
    tree = cache_folder("snapshots") / snapshot
    requirements = _requirements(tree)
    project = [tree / name for name in _PROJECT_FILES if (tree / name).is_file()]
    key = hashlib.sha256(b"\0".join([sys.version.encode(), *(path.read_bytes() for path in (*project, *requirements))]))
    folder = cache_folder("environments") / key.hexdigest()[:20]
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((folder / ".complete").exists() and (folder / _WRITTEN_BY_BUILD).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            _build(tree, folder)
            (folder / ".complete").touch()
    return str(folder / "bin" / "python")


@lru_cache(maxsize=1_024)
def version_files(snapshot: str) -> tuple[File, ...]:
    """What setuptools-scm and its like wrote into the source when the environment was built. Git does not hold them."""
    tree = cache_folder("snapshots") / snapshot
    written = json.loads((Path(environment_for(snapshot)).parent.parent / _WRITTEN_BY_BUILD).read_bytes())
    lacking = (path for path in written if (tree / path).parent.is_dir() and not (tree / path).exists())
    return tuple(File(path, written[path]) for path in lacking)


def _requirements(tree: Path) -> list[Path]:
    return sorted({path for pattern in _REQUIREMENTS for path in tree.glob(pattern)})


def install_arguments(tree: Path) -> list[str]:
    """For `uv pip install`, run in the tree."""
    return ["pytest", *(f"--requirement={p.relative_to(tree)}" for p in _requirements(tree)), *_project_arguments(tree)]


def _build(tree: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(tree, Path(scratch, "project"), symlinks=True)  # a build writes into its source
        wanted = install_arguments(source)
        run_uv(source, "venv", "--no-project", "--python", sys.executable, str(folder))
        run_uv(source, "pip", "install", "--python", str(folder), "--compile-bytecode", "--link-mode=copy", *wanted)
        # Only these: any other generated code would be that of one commit, and the environment serves many.
        found = (path.relative_to(source) for path in source.rglob("*version*.py") if path.is_file())
        new = {str(p): decode((source / p).read_bytes()) for p in found if not (tree / p).exists()}
        (folder / _WRITTEN_BY_BUILD).write_text(json.dumps(new))


def _project_arguments(source: Path) -> list[str]:
    """The project itself, for its dependencies and metadata. A run never sees this copy of its code."""
    setup = configparser.RawConfigParser()
    try:
        path = source / "pyproject.toml"
        pyproject = tomllib.loads(path.read_text()) if path.exists() else {}
        setup.read(source / "setup.cfg")
    except (ValueError, configparser.Error) as error:
        raise BuildError(f"The project's settings cannot be read: {error}") from error
    groups = [f"--group={name}" for name in pyproject.get("dependency-groups", ()) if _FOR_TESTS.fullmatch(name)]
    if not ({"project", "build-system"} & pyproject.keys() or (source / "setup.py").exists()):
        return groups
    extras = [*pyproject.get("project", {}).get("optional-dependencies", ())]
    extras += setup.options("options.extras_require") if setup.has_section("options.extras_require") else []
    if (source / "setup.py").exists():
        extras += re.findall(r"""["'](\w+)["']\s*:""", (source / "setup.py").read_text(errors="replace"))
    return [*groups, f".[{','.join(filter(_FOR_TESTS.fullmatch, extras))}]".removesuffix("[]")]


def run_uv(source: Path, *arguments: str) -> None:
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if not uv:
        raise MissingExtraError.of("envs", "Building an environment")
    # The snapshot has no git history to take a version from.
    command = ["env", "SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0", uv, "--quiet", *arguments]
    try:
        done = subprocess.run(command, cwd=source, capture_output=True, timeout=_BUILD_TIMEOUT_S, umask=0o022)
    except subprocess.TimeoutExpired as error:
        raise BuildError(f"uv took more than {_BUILD_TIMEOUT_S} seconds.") from error
    if done.returncode:
        raise BuildError(f"uv could not build the environment: {done.stderr[-1_500:].decode(errors='replace').strip()}")
