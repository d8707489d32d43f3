"""Entries of the cache that come with a bundled task, so that it needs no network. Each is a folder KIND/NAME."""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from mendgym.errors import DataError
from mendgym.store.cache import entry, hand_over_all

KINDS = ("environments", "layers", "images", "pythons", "tools")


def install_supplies(supplies: Iterable[str]) -> None:
    """Those that the cache lacks. Raises `DataError` if one is gone."""
    for supply in map(Path, supplies):
        if supply.parent.name not in KINDS:
            raise DataError(f"{supply} is not among a bundle's supplies.")
        entry(supply.parent.name, supply.name, partial(_copy, supply))


def _copy(supply: Path, folder: Path) -> None:
    if not supply.is_dir():
        raise DataError(f"{supply} is missing from its bundle.")
    shutil.copytree(supply, folder, symlinks=True, dirs_exist_ok=True)
    hand_over_all(folder)
