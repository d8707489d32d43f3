"""Choose the Python that a commit was written for, and find it on this machine or fetch it."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet

from mendgym.sandbox.model import SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import cache_folder, entry
from mendgym.toolchains import conda
from mendgym.toolchains.model import BuildError

VERSION = re.compile(r"3\.\d+(\.\d+)?")

_OLDEST = 6  # that the guest programs run under
_EARLY_RELEASES = {6: date(2016, 12, 23), 7: date(2018, 6, 27)}  # since then, every October
_UNTIL_WHEELS = timedelta(365)
_CONDA_HOMES = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".conda")


def well_supported_from(version: str) -> date:
    """A year after its release, most packages have wheels for it."""
    minor = int(version.split(".")[1])
    return _EARLY_RELEASES.get(minor, date(2011 + minor, 10, 15)) + _UNTIL_WHEELS


def choose_version(supported: SpecifierSet, newest_listed: int, when: date) -> str:
    """The newest that was well supported by then. If that cannot be had, the nearest installed one that fits."""
    allowed = [
        minor for minor in range(_OLDEST, 40) if supported.contains(f"3.{minor}.99") or f"3.{minor}" in supported
    ]
    if not allowed:
        raise BuildError(f"The project needs Python {supported}, and tests can run only under 3.{_OLDEST} or newer.")
    of_its_time = [m for m in allowed if well_supported_from(f"3.{m}") <= when and m <= (newest_listed or m)]
    best = max(of_its_time, default=allowed[0])
    if _can_be_had(f"3.{best}"):
        return f"3.{best}"
    near = sorted((m for m in allowed if abs(m - best) <= 2), key=lambda minor: (abs(minor - best), minor))
    return next((f"3.{minor}" for minor in near if installed(f"3.{minor}")), f"3.{best}")


def later_versions(version: str, supported: SpecifierSet, last_minor: float) -> Iterator[str]:
    """Of the next two, those that the project allows and that can be had."""
    minor = int(version.split(".")[1])
    for newer in (f"3.{later}" for later in (minor + 1, minor + 2) if later <= last_minor):
        is_out = well_supported_from(newer) - _UNTIL_WHEELS <= date.today()
        if is_out and supported.contains(f"{newer}.99") and _can_be_had(newer):
            yield newer


def interpreter_of(version: str) -> str:
    """An installed one, or else conda-forge's. Raises `BuildError`, which says what is missing, if there is neither."""
    return installed(version) or find_python(str(conda.fetched(f"python={version}") / "bin/python")).command


def _can_be_had(version: str) -> bool:
    return bool(installed(version)) or conda.is_available(f"python={version}")


def installed(version: str) -> str:
    """The machine's own, or else one that has come with a bundle or from a client. Empty if there is none."""
    if own := _installed_here(version):
        return own
    supplied = (entry("pythons", path.name) / "bin" for path in sorted(cache_folder("pythons").iterdir()))
    return _first_in(supplied, version)


@cache
def _installed_here(version: str) -> str:
    return _first_in(_folders(), version)


def _first_in(folders: Iterable[Path], version: str) -> str:
    name = "python" + re.sub(r"^(\d+\.\d+).*", r"\1", version)
    for folder in folders:
        if (folder / name).is_file():
            with suppress(SandboxError):  # a shim of a version that is not chosen
                return find_python(str(folder / name)).command
    return ""


def _folders() -> Iterator[Path]:
    def home(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable) or Path.home() / default)

    holders = [home("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"), home("PYENV_ROOT", ".pyenv") / "versions"]
    condas = [home("MAMBA_ROOT_PREFIX", "micromamba"), home("CONDA_EXE", "miniconda3/bin/conda").parent.parent]
    condas += [Path.home() / name for name in _CONDA_HOMES]
    for holder in (*holders, *(base / "envs" for base in condas)):
        yield from sorted(holder.glob("*/bin"), reverse=True)
    with suppress(OSError):
        yield from (Path(line, "bin") for line in (Path.home() / ".conda/environments.txt").read_text().splitlines())
    yield from (base / "bin" for base in condas)
    yield from map(Path, (*os.get_exec_path(), f"{sys.base_prefix}/bin"))
