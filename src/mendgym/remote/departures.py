"""On the caller's machine: describe the things that a call names, and pack one when a node asks for it."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from mendgym.errors import DataError
from mendgym.kinds.plan import MissingCloneError
from mendgym.remote.places import FOLDERS, INTERPRETERS, Parcel, commit_field, is_interpreters_path
from mendgym.remote.wire import Fields
from mendgym.sandbox.model import SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.shipping import folders, interpreters
from mendgym.shipping.commits import OBJECT_ID, write_commits
from mendgym.store.cache import key_of
from mendgym.toolchains.python.interpreters import VERSION, interpreter_of
from mendgym.trees.git import git

Writer = Callable[[Path, Sequence[str]], None]
"""Fills a folder with a parcel. It also gets the commits that the node has already."""

_key_for, _packages_stamp = lru_cache(1_024)(folders.key_for), lru_cache(64)(interpreters.packages_stamp)


class Departure:
    """For one call. A folder is looked at once in a process, so later changes to it are not sent."""

    def __init__(self) -> None:
        self.parcels: dict[str, Parcel] = {}
        """By "FIELD PATH". A path that this machine lacks has none, and is taken to be one of the node's."""
        self._writers: dict[Parcel, Writer] = {}

    def note(self, record: str, fields: Fields) -> Fields:
        """An `Edit` that changes nothing."""
        if fields.get("clone"):
            self._note_commit(fields["clone"], fields[commit_field(fields)])
        for name in INTERPRETERS:
            with suppress(SandboxError):  # this machine lacks it
                if is_interpreters_path(fields, name):
                    self._note_interpreter(fields[name])
                elif fields.get("build") and VERSION.fullmatch(fields.get(name, "")):
                    self._note_base(interpreter_of(fields[name]))
        for name in FOLDERS:
            for path in filter(os.path.exists, fields.get(name, ())):
                self._add(f"{name} {path}", Parcel("shipped", _key_for(name, path)), partial(_write_folder, name, path))
        for path in map(Path, filter(os.path.isdir, fields.get("supplies", ()))):
            self._add(f"supply {path}", Parcel(path.parent.name, path.name), partial(_write_supply, path))
        return fields

    def write(self, parcel: Parcel, folder: Path, known: Sequence[str]) -> None:
        """Only what the call itself names can be asked for."""
        if parcel not in self._writers:
            raise SandboxError("The worker has asked for something that the task does not name.")
        self._writers[parcel](folder, [*filter(OBJECT_ID.fullmatch, known)])

    def _note_commit(self, clone: str, revision: str) -> None:
        def write(folder: Path, known: Sequence[str]) -> None:
            write_commits(clone, [_resolved(clone, commit)], folder, known)

        commit = revision if OBJECT_ID.fullmatch(revision) else _resolved(clone, revision)
        self._add(
            f"commit {revision} {clone}", Parcel("clones", key_of(os.path.abspath(clone)), commit, "commit"), write
        )

    def _note_interpreter(self, python: str) -> None:
        version, key = find_python(python).version, _packages_stamp(python)
        self._note_base(python)
        packages = Parcel("shipped", key_of(key, version), version, "packages")
        self._add(f"packages {python}", packages, lambda folder, _: interpreters.copy_packages(python, folder))
        if interpreters.prefix_of(python) and not interpreters.is_environment(python):
            whole = Parcel("shipped", key, version, "python")
            self._add(
                f"python {python}",
                whole,
                lambda folder, _: interpreters.copy_python(python, folder, with_packages=True),
            )

    def _note_base(self, python: str) -> None:
        """For a node that has no Python of this version."""
        if interpreters.prefix_of(python):
            version = find_python(python).version
            base = Parcel("pythons", find_python(python).tag, version, "python")
            self._add(
                f"base {version}", base, lambda folder, _: interpreters.copy_python(python, folder, with_packages=False)
            )

    def _add(self, label: str, parcel: Parcel, write: Writer) -> None:
        self.parcels[label], self._writers[parcel] = parcel, write


def _resolved(clone: str, revision: str) -> str:
    try:
        return git(clone, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{}}").strip()
    except DataError as error:
        advice = f"Pass --clones with a clone that holds commit {revision}."
        raise MissingCloneError(f"the clone {clone} cannot be read. {advice}") from error


def _write_folder(field: str, path: str, folder: Path, known: Sequence[str]) -> None:
    folders.copy_into_entry(field, path, folder)


def _write_supply(path: Path, folder: Path, known: Sequence[str]) -> None:
    folders.copy(path, folder)
