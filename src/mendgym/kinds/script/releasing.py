"""Show a run the libraries as a library-side task changes them: in their own files, with no list of the changes."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from mendgym.errors import DataError
from mendgym.once import Once
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Environment, Limits, SandboxError
from mendgym.store.cache import cache_folder, entry, key_of

_REMEMBERED_RELEASES = 1_024
_LIMITS = Limits()  # the user's own are meant for scripts

Folder = Mapping[str, Any]  # of libraries, as guest/mendgym_publishing.py describes it


class UnfitReleaseError(DataError):
    """The installed libraries lack something that the release changes."""


@dataclass(frozen=True)
class Release:
    places: Mapping[str, Any] = field(default_factory=dict)
    """What a process that has already imported the libraries must change in them."""
    name: str = ""
    """Of the entry in the cache that holds the changed files."""
    overlays: Mapping[str, str] = field(default_factory=dict)
    other_copies: Sequence[str] = ()

    def shown_in(self, environment: Environment) -> Environment:
        return replace(environment, overlays=self.overlays, covered=[*environment.covered, *self.other_copies])

    def ahead_in(self, environment: Environment) -> Environment:
        """For a sandbox that cannot mount: the changed packages go ahead of the installed ones on the import path."""
        folders = {layer: installed for installed, layer in self.overlays.items()}
        merged = [_merged(layer, Path(installed)) for layer, installed in folders.items()]
        paths = (*environment.search_paths["PYTHONPATH"], *map(str, merged))
        return replace(environment, search_paths={**environment.search_paths, "PYTHONPATH": paths})


_published: WeakKeyDictionary[Executor, Once[Release]] = WeakKeyDictionary()


def release_of(changes: tuple[str, ...], installed: Environment, executor: Executor) -> Release:
    """Raises `UnfitReleaseError`, or `SandboxError` if the files cannot be made."""
    if not changes:
        return Release()
    known, key = _published.setdefault(executor, Once(_REMEMBERED_RELEASES)), (changes, installed.interpreter)
    release = known.get(key, lambda: _publish(changes, installed, executor))
    if not (cache_folder("layers") / release.name).exists():
        known.forget(key)
        return known.get(key, lambda: _publish(changes, installed, executor))
    entry("layers", release.name)  # so that it is held
    return release


def _publish(changes: tuple[str, ...], installed: Environment, executor: Executor) -> Release:
    bare, listed = Environment(interpreter=installed.interpreter), json.dumps([*map(json.loads, changes)])
    run = executor.run(bare, ["python", "mendgym_publishing.py"], listed, _LIMITS)
    if run.exit_code or not run.report:
        raise SandboxError(f"the changed libraries could not be made: {run.output[-600:]}")
    made = json.loads(run.report)
    if "unfit" in made:
        raise UnfitReleaseError(f"The installed libraries cannot be changed at {made['unfit']}")
    folders: list[Folder] = made["folders"]

    def fill(root: Path) -> None:
        for number, folder in enumerate(folders):
            _write(folder, root / str(number))

    # The files' times tell whether the libraries have been installed anew.
    stamps = [(folder["paths"], folder["times"]) for folder in folders]
    name = entry(
        "layers", f"libraries-{key_of(guest_folder().name, changes, installed.interpreter.image, stamps)}", fill
    ).name
    overlays = {path: f"{name}/{number}" for number, folder in enumerate(folders) for path in folder["paths"]}
    return Release(made["places"], name, overlays, [path for folder in folders for path in folder["other_copies"]])


def _write(folder: Folder, root: Path) -> None:
    if any(name.startswith("/") or ".." in name.split("/") for name in (*folder["files"], *folder["times"])):
        raise SandboxError("the changed libraries name a file outside their folder.")
    for name, data in folder["files"].items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(base64.b64decode(data))
    for name, time in folder["times"].items():  # newer files would stand out
        (root / name).chmod(0o755 if (root / name).is_dir() else 0o644)
        os.utime(root / name, (time, time))


def _merged(layer: str, installed: Path) -> Path:
    """A folder with the layer's packages, in which links to the installed files stand for all that is unchanged."""
    changed = cache_folder("layers") / layer

    def link(target: Path, *, inside: Path) -> None:
        target.mkdir()
        for path in (changed / inside).iterdir():
            if path.is_dir():
                link(target / path.name, inside=inside / path.name)
            else:
                (target / path.name).hardlink_to(path)
        for path in (installed / inside).glob("*") if inside.parts else ():
            if not (target / path.name).exists():
                (target / path.name).symlink_to(path)

    # Libraries are told from the user's code by the name of their folder.
    made = entry("layers", f"merged-{key_of(layer)}", lambda folder: link(folder / "site-packages", inside=Path()))
    return made / "site-packages"
