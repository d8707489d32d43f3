"""What a client of `mendgym serve` may ask for. It can have code run in the sandbox, and nothing else of the machine.

A client's commits, packages and data files are sent, so their paths are never looked up here. Whatever would make the
server mount, read, start or fetch something of the client's choosing is refused, unless the operator has named it: in a
flag, or in a task that the server was started with.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mendgym.errors import DataError
from mendgym.grade.settings import Settings
from mendgym.languages import language_of
from mendgym.remote.places import FOLDERS, INTERPRETERS
from mendgym.remote.wire import Fields, name_of
from mendgym.sandbox.model import File
from mendgym.shipping.commits import OBJECT_ID
from mendgym.sources.taskfile import digest_of
from mendgym.task import Task
from mendgym.toolchains.model import Project
from mendgym.toolchains.python.interpreters import VERSION
from mendgym.workspace.programs import Program

_PACKAGES = ("packages", "added_packages", "lock", "build_lock")
_NAMED = (*INTERPRETERS, *FOLDERS, *_PACKAGES, "image", "supplies", "env", "tools", "native_libraries")
# A URL, a path, an archive or an option, in place of a published package. Cargo.lock names its registry by a URL.
_NO_PUBLISHED_PACKAGE = re.compile(
    r'^(?!source = "registry\+https:).*://|file:|link:|\.\.|(^|@)\s*[-./~]|\.(whl|zip|gz|tgz|tar|bz2|xz)\b|[\n\r]', re.I
)
_OF_A_BUNDLE = re.compile(r"/(supplies/\w+/[^/]+|(data|interpreters)/[0-9a-f]{20}/.+)$")


class Door:
    def __init__(self, settings: Settings, served: Iterable[Task], programs: Iterable[Program]) -> None:
        self._settings, self._programs = settings, [Program(), *programs]
        self._clones: dict[str, str] = {}
        self._offers_models = False
        self._offered: dict[str, dict[str, str]] = defaultdict(dict)
        self._commits: set[str] = set()
        self._offer({"mounts": tuple(map(os.path.abspath, settings.mounts)), "python": settings.python})
        self._offer({"image": settings.image})
        for task in served:
            self._offer(vars(task.runtime))
            self._offers_models |= bool(vars(task.runtime)["steps"])
            self._clones[_digest(task)] = task.clone
            self._commits.update(OBJECT_ID.findall(task.base_commit))

    def offer_of(self, field: str, value: str) -> str:
        """The operator's spelling of it, if it was named. The two ends may have a bundle in different places."""
        return self._offered[field].get(_in_its_bundle(value), "")

    def is_served(self, record: str, fields: Fields) -> bool:
        """Whether the manifests of a task or a project are the operator's. Any other record has none."""
        if record == name_of(Task):
            return _digest(Task(**fields)) in self._clones
        if record == name_of(Project):
            return fields["commit"] in self._commits and all(
                language_of(file.path).toolchain for file in fields["files"]
            )
        return True

    def settings_for(self, asked: Settings) -> Settings:
        """The client decides the reward. The server decides the isolation, and a limit that it was given stands."""
        own = self._settings
        if not asked.accepts(own):
            raise DataError(f"the server runs code with --sandbox {own.sandbox}, and a client cannot choose another.")
        return replace(
            asked,
            sandbox=own.sandbox,
            python=asked.python or ("" if asked.image else own.python),
            image=asked.image or own.image,
            mounts=tuple(dict.fromkeys([*own.mounts, *asked.mounts])),
            limits=replace(asked.limits, **own.limits.given),
            build=own.build and not (asked.python or asked.image),
            choices=own.choices if own.choices.tables else replace(asked.choices, tables={}),
            max_runs=own.max_runs,
        )

    def clone_of_served(self, record: str, fields: Fields) -> str:
        """The server's own clone, if this is one of its tasks. The client has shown that it knows the gold already."""
        return self._clones.get(_digest(Task(**fields)), "") if record == name_of(Task) else ""

    def check(self, record: str, fields: Fields) -> None:
        """Raises `DataError` if a record's fields ask for too much."""
        for name in (name for name in (*_NAMED, "clone") if name in fields):
            is_single = name in (*INTERPRETERS, "image", "clone")
            values = (fields[name],) if is_single else fields[name]
            if not (isinstance(values, tuple) and all(isinstance(value, str) for value in values)):
                raise DataError(f"{name} has the wrong type.")
            for value in values:
                if value and not self.offer_of(name, value) and _needs_an_offer(name, value, fields):
                    advice = "Start it with a task or a flag that has it"
                    raise DataError(f"the server does not offer {value!r:.200} in `{name}`. {advice}.")
        if record == name_of(Program) and Program(**fields) not in self._programs:
            raise DataError("the server does not offer this harness's packages. Start it with --harness FILE.")
        if fields.get("steps") and not self._offers_models:
            raise DataError("a user's script reads the server's Hugging Face cache. Start it with a task that has one.")
        for path in _paths_in_tree(record, fields):
            if not isinstance(path, str) or {"", ".", "..", ".git"} & set(path.split("/")):
                raise DataError(f"{path!r:.200} is no path inside a repository.")

    def _offer(self, fields: Fields) -> None:
        for name in (name for name in _NAMED if name in fields):
            values = [fields[name]] if isinstance(fields[name], str) else fields[name]
            self._offered[name] |= {_in_its_bundle(value): value for value in values}


def _in_its_bundle(value: str) -> str:
    return found[0] if (found := _OF_A_BUNDLE.search(value)) else value


def _digest(task: Task) -> str:
    """A further column could stand in for one that counts."""
    runtime = task.runtime
    places: Fields = {name: tuple(map(_in_its_bundle, paths)) for name, paths in runtime.folders.items()}
    return digest_of(replace(task, extra={}, runtime=replace(runtime, python=_in_its_bundle(runtime.python), **places)))


def _needs_an_offer(name: str, value: str, fields: Fields) -> bool:
    if name in INTERPRETERS:  # any other is sent
        return bool(fields.get("image")) and not VERSION.fullmatch(value)
    if name in _PACKAGES:
        return bool(_NO_PUBLISHED_PACKAGE.search(value))
    if name == "env":  # the host looks for Node, Go and Cargo on it
        return value.startswith("PATH=")
    return name in ("mounts", "libraries", "image", "supplies", "tools", "native_libraries")


def _paths_in_tree(record: str, fields: Fields) -> Iterable[object]:
    """The host looks these up in a snapshot."""
    if record == name_of(File):
        return [fields["path"]]
    if record == name_of(Task):
        return [*fields.get("files", ())]
    return [*fields.get("sources", ()), *fields.get("test_files", ())]
