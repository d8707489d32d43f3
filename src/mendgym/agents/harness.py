"""A harness as data: what to install, the settings files that it needs, and the command that starts it."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from mendgym.encoding import read_saved_text
from mendgym.errors import DataError
from mendgym.workspace.programs import Program

_SHIPPED = Path(__file__).parents[1] / "data/harnesses"
HARNESSES = tuple(sorted(path.stem for path in _SHIPPED.glob("*.toml")))
# What well-known agents leave in a project.
_USUAL_OWN_FILES = (
    ".aider*", ".claude/*", ".codex/*", ".gemini/*", ".goose/*", ".opencode/*", ".openhands/*", ".pi/*", ".qwen/*",
    "*.traj.json",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Harness:
    """An agent's own program. docs/agents/harnesses.md lists the variables that `command` and `files` can use."""

    command: str
    """For bash, in the project's root."""
    name: str = "command"
    npm: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    as_of: str = ""
    """No package is newer than this day, which pins the dependencies too."""
    needs_node: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """By path under the workspace's home folder. Each $VARIABLE is filled in, escaped for use in double quotes."""
    own_files: tuple[str, ...] = ()
    """Patterns for the new files that it writes into the project, which are kept out of the patch."""

    def __post_init__(self) -> None:
        if not self.command.strip():
            raise ValueError("a harness needs a command")
        try:
            object.__setattr__(self, "as_of", self.as_of and date.fromisoformat(self.as_of).isoformat())
        except ValueError:
            raise ValueError(f"as_of must be a day such as 2026-12-13, not {self.as_of!r}") from None
        for name in ("npm", "pypi", "own_files"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be a list")
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def program(self) -> Program:
        return Program(npm=self.npm, pypi=self.pypi, as_of=self.as_of, needs_node=self.needs_node)

    def owns(self, path: str) -> bool:
        return any(fnmatch(path, pattern) for pattern in (*self.own_files, *_USUAL_OWN_FILES))

    def files_with(self, variables: Mapping[str, str]) -> dict[str, str]:
        def escaped(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return json.dumps(variables[name], ensure_ascii=False)[1:-1] if name in variables else found[0]

        return {path: re.sub(r"\$(\w+)|\$\{(\w+)\}", escaped, text) for path, text in self.files.items()}

    def script_with(self, variables: Mapping[str, str]) -> str:
        exports = (f"export {shlex.quote(f'{name}={value}')}\n" for name, value in {**variables, **self.env}.items())
        return "".join(exports) + self.command + "\n"


def load_harness(name: str | os.PathLike[str]) -> Harness:
    """One of `HARNESSES`, or a TOML file with the fields of `Harness`. Raises `DataError`."""
    from mendgym.tables import read_table  # pydantic is slow to import

    path = _SHIPPED / f"{name}.toml" if name in HARNESSES else Path(name)
    if not path.is_file():
        raise DataError(
            f"unknown harness {os.fspath(name)!r}. Choose from {', '.join(HARNESSES)}, or name a TOML file."
        )
    try:
        return read_table(Harness, {"name": path.stem} | tomllib.loads(read_saved_text(path)))
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from error
