"""On a node: put its own copies in the place of the caller's paths, and the caller's paths back into the answer."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mendgym.errors import DataError
from mendgym.remote.door import Door
from mendgym.remote.places import (
    COMMITS,
    FOLDERS,
    INTERPRETERS,
    MissingParcelError,
    Parcel,
    commit_field,
    is_interpreters_path,
)
from mendgym.remote.wire import Fields
from mendgym.sandbox.model import SandboxError
from mendgym.shipping import folders, interpreters
from mendgym.shipping.commits import add_commits, whole_commits
from mendgym.store.archives import ArchiveError, place_in, unpack
from mendgym.store.cache import cache_folder, entry, key_of, staging
from mendgym.toolchains.python.interpreters import VERSION, installed, interpreter_of
from mendgym.toolchains.supplies import KINDS

_NAME = re.compile(r"\w[\w.-]{0,200}")
_PLACES = ("clone", "supplies", *COMMITS, *INTERPRETERS, *FOLDERS)

_key_for, _packages_stamp = lru_cache(1_024)(folders.key_for), lru_cache(64)(interpreters.packages_stamp)


class Arrival:
    """For one call. Without a `door`, the caller is trusted, as whoever can start a Ray job is."""

    def __init__(self, parcels: Mapping[str, Parcel], door: Door | None) -> None:
        self._parcels, self._door = parcels, door
        self._theirs: dict[str, str] = {}
        self.is_served = True
        """Whether every task and project so far is one that the operator has."""

    def localize(self, record: str, fields: Fields) -> Fields:
        """An `Edit`. Raises `MissingParcelError`, or `DataError` at something that the door refuses."""
        if self._door:
            self._door.check(record, fields)
            self.is_served &= self._door.is_served(record, fields)
        ours = dict(fields)
        if self._door and (clone := self._door.clone_of_served(record, fields)):
            ours |= {"clone": clone, "missing_clone": ""}
        elif fields.get("clone"):
            ours["clone"], ours[commit_field(fields)] = self._commit(fields["clone"], fields[commit_field(fields)])
        if "supplies" in fields:
            ours["supplies"] = tuple(map(self._supply, fields["supplies"]))
        for name in INTERPRETERS:
            if is_interpreters_path(fields, name):
                ours[name] = self._interpreter(fields[name], may_build=bool(fields.get("build")))
            elif fields.get("build") and VERSION.fullmatch(fields.get(name, "")):
                self._fetch_base(fields[name])
        ours |= {name: tuple(self._folder(name, path) for path in fields[name]) for name in FOLDERS if name in fields}
        for name in (name for name in _PLACES if name in fields):
            pairs = zip(ours[name], fields[name], strict=True) if isinstance(ours[name], tuple) else ()
            self._theirs.update(pairs or [(ours[name], fields[name])] if ours[name] else ())
        return ours

    def restore(self, record: str, fields: Fields) -> Fields:
        """The `Edit` that undoes `localize`."""

        def theirs(value: str | tuple[str, ...]) -> object:
            return tuple(map(theirs, value)) if isinstance(value, tuple) else self._theirs.get(value, value)

        return fields | {name: theirs(fields[name]) for name in _PLACES if name in fields}

    def _commit(self, clone: str, revision: str) -> tuple[str, str]:
        parcel = self._described(f"commit {revision} {clone}", "clones")
        store = entry("clones", parcel.name)
        if parcel.inner not in (known := whole_commits(store)):
            raise MissingParcelError(parcel, known[-10:])
        return str(store), parcel.inner

    def _interpreter(self, python: str, *, may_build: bool) -> str:
        if self._door:
            if offered := self._door.offer_of("python", python):
                return offered
            if may_build and f"packages {python}" not in self._parcels:  # the client lacks it too, and would build
                return ""
        elif self._is_here(f"packages {python}", python):
            return python
        elif whole := self._parcels.get(f"python {python}"):
            return f"{self._received(whole)}/bin/python{whole.inner}"
        parcel = self._described(f"packages {python}", "shipped")._replace(holds="packages")
        _require_named(parcel, ("shipped",))
        self._fetch_base(parcel.inner)
        interpreter_of(parcel.inner)  # to fail before anything is sent
        return f"{self._received(parcel)}/bin/python"

    def _is_here(self, label: str, python: str) -> bool:
        """Whether this machine has the same packages at the same path, or the caller has none."""
        if not (parcel := self._parcels.get(label)):
            return True
        with suppress(SandboxError):
            return key_of(_packages_stamp(python), parcel.inner) == parcel.name
        return False

    def _fetch_base(self, version: str) -> None:
        base = self._parcels.get(f"base {'.'.join(version.split('.')[:2])}")
        if base and not self._door and not installed(version):
            self._received(base)

    def _folder(self, field: str, path: str) -> str:
        parcel = self._parcels.get(label := f"{field} {path}")
        if self._door and (offered := self._door.offer_of(field, path)):
            return offered
        if not self._door and (not parcel or _key_for(field, path) == parcel.name):
            return path
        return str(
            place_in(
                self._received(self._described(label, "shipped")._replace(holds="files")), folders.inner_path(path)
            )
        )

    def _supply(self, path: str) -> str:
        if self._door:
            return self._door.offer_of("supplies", path)
        return str(self._received(parcel)) if (parcel := self._parcels.get(f"supply {path}")) else path

    def _described(self, label: str, kind: str) -> Parcel:
        if not (parcel := self._parcels.get(label)):
            raise DataError(
                f"{label.partition(' ')[2]} is not on the client's machine, and the server does not offer it."
            )
        _require_named(parcel, (kind,))
        return parcel

    def _received(self, parcel: Parcel) -> Path:
        if not (cache_folder(parcel.kind) / _entry_name(parcel)).exists():
            raise MissingParcelError(parcel, [])
        return entry(parcel.kind, _entry_name(parcel))


def receive(parcel: Parcel, archive: Path, *, is_trusted: bool) -> None:
    """Put an uploaded parcel into the cache. Raises `DataError` if it is damaged, or not for a stranger to send."""
    _require_named(parcel, ("clones", "shipped", *(KINDS if is_trusted else ())))

    def fill(folder: Path) -> None:
        unpack(archive, folder)
        if parcel.holds == "packages":
            interpreters.attach(folder, parcel.inner, interpreter_of(parcel.inner))
        elif not is_trusted and any(path.is_symlink() for path in folder.rglob("*")):
            raise ArchiveError("it holds a link, which the host would follow")

    try:
        if parcel.kind == "clones":
            with staging() as folder:
                unpack(archive, folder)
                add_commits(folder, entry("clones", parcel.name), [parcel.inner])
        else:
            entry(parcel.kind, _entry_name(parcel), fill)
    except ValueError as error:
        raise DataError(f"what was sent cannot be unpacked: {error}.") from error


def _entry_name(parcel: Parcel) -> str:
    """Plain files must never pass for an environment, whose interpreter the host starts."""
    return f"packages-{parcel.name}" if parcel.holds == "packages" else parcel.name


def _require_named(parcel: Parcel, kinds: tuple[str, ...]) -> None:
    is_misnamed = not _NAME.fullmatch(parcel.name) or parcel.name.startswith("packages-")
    if parcel.kind not in kinds or is_misnamed or (parcel.holds == "packages" and not VERSION.fullmatch(parcel.inner)):
        raise DataError(f"this worker takes no {parcel.kind}/{parcel.name}.")
