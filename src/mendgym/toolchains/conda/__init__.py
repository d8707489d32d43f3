"""Interpreters, tools and native libraries from conda-forge, for machines that lack them."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from mendgym.errors import MissingExtraError
from mendgym.store.cache import cache_folder, entry, key_of
from mendgym.toolchains.building import UNREACHABLE, Build, FetchError, built, is_outage
from mendgym.toolchains.model import BuildError

CHANNEL_VARIABLE = "MENDGYM_CONDA_CHANNEL"

_INSTALLER = Path(__file__).with_name("install.py")


class UnavailableError(BuildError):
    """conda-forge cannot be reached, or does not have what was asked for."""


def fetched(*specs: str) -> Path:
    """A folder with `bin`, `lib` and `include`, that holds these packages and all that they need.

    A spec is a name with an optional version, as in `nodejs=22`. No script of a package is run.
    """
    name, wanted = key_of(os.uname().machine, sorted(specs)), " and ".join(specs)

    def install(build: Build, folder: Path) -> None:
        if not find_spec("rattler"):
            raise UnavailableError(*MissingExtraError.of("envs", f"Fetching {wanted}").args)
        channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
        places = entry("downloads", "conda"), folder, cache_folder("tools") / name
        try:
            build.fetch([sys.executable, "-P", str(_INSTALLER), channel, *map(str, places), *specs])
        except FetchError as error:
            raise UnavailableError(
                f"This machine lacks {wanted}, and conda-forge did not give it: {_last_words(error.printed)}\n"
                f"{UNREACHABLE + '. ' if is_outage(error) else ''}"
                f"You can also install it, set {CHANNEL_VARIABLE} to a mirror, or bring the task in a bundle. "
                f"The whole log is {build.log}."
            ) from error

    return built("tools", name, f"{wanted} from conda-forge", install)


def is_available(*specs: str) -> bool:
    """Fetches them to find out."""
    try:
        fetched(*specs)
    except BuildError:
        return False
    return True


def name_in(spec: str) -> str:
    return spec.partition("=")[0]


def _last_words(printed: str) -> str:
    return " ".join(printed.split())[-300:]
