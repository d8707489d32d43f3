"""Run uv on the host, where it has the user's registries and credentials, without letting it run a package's code.

uv's own `--no-build` would pass over every release that has no wheel, and so choose other versions. Instead, uv is
given a stand-in for the interpreter. The stand-in tells uv which Python it is. Asked to run anything else, it prints
the folder of the source that uv has unpacked, and fails. The caller builds that source in the sandbox, and tries again.
"""

import re
import secrets
import shlex
import shutil
import sys
from pathlib import Path

from mendgym.errors import MissingExtraError
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import entry, key_of
from mendgym.toolchains.building import Build, FetchError

# uv asks about an interpreter with -I and in its own folder, and runs a build without -I in the source's folder.
_STAND_IN = """#!/bin/sh
if [ "$1" = -I ] && [ . -ef "${{0%/*}}" ]; then
    exec {python} -I -S -B -c 'import sys; sys.executable = sys._base_executable = sys.argv[1]; exec(sys.argv[-1])' "$0" "$@"
fi
echo "$MENDGYM_MARK $(pwd -P)" >&2
exit 1
"""  # noqa: E501
_FIRST_LINES = re.compile(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*)\n")  # the longer form is for a long path
_RELOCATABLE = b"""#!/bin/sh\n'''exec' "$(dirname -- "$(realpath -- "$0")")"/python "$0" "$@"\n' '''\n"""
_UNBUILT = re.compile(r"Failed to (?:download and )?build `([^`]+)`")


class NeedsWheelError(Exception):
    """uv cannot go on without a wheel for this requirement, whose source it has unpacked."""

    def __init__(self, requirement: str, source: Path) -> None:
        super().__init__(requirement)
        self.requirement = requirement
        self.source = source


def run_uv(build: Build, *arguments: str) -> str:
    """For commands that build nothing. Returns the standard output."""
    return build.fetch([_program(), "--color=never", *arguments], env=_variables())


def run_uv_pip(build: Build, python: str, environment: Path, command: str, *arguments: str) -> str:
    """Run `uv pip` on an environment of this interpreter. Raises `NeedsWheelError` in place of building one."""
    stand_in = _stand_in(python)
    mark = secrets.token_hex(8)  # so that no text of a package's, which uv may quote, can pass for the stand-in's
    argv = [_program(), "--color=never", "pip", command, "--python", str(stand_in), "--prefix", str(environment)]
    if command == "install":
        argv += ["--no-build-isolation", "--no-sources", "--no-compile-bytecode"]
    try:
        return build.fetch([*argv, *arguments], stand_in.parent, _variables() | {"MENDGYM_MARK": mark})
    except FetchError as error:
        unbuilt, refused = _UNBUILT.search(error.printed), re.search(rf"{mark} (.*)", error.printed)
        if not (unbuilt and refused):
            raise
        requirement, source = unbuilt[1], Path(refused[1])
    if not source.is_relative_to(_cache().resolve()):
        raise build.failure(f"{requirement} is a folder on this machine.", "Name a wheel of it in `packages`")
    raise NeedsWheelError(requirement, source)


def mend_commands(python: str, environment: Path) -> None:
    """uv writes the stand-in's path into the commands that it installs. Have them start the interpreter beside them."""
    stand_in = _stand_in(python).parent.name.encode()
    for command in (environment / "bin").iterdir():
        if command.is_file() and not command.is_symlink():
            text = command.read_bytes()
            if (mended := with_relative_interpreter(text, stand_in)) != text:
                command.write_bytes(mended)


def with_relative_interpreter(command: bytes, mark: bytes) -> bytes:
    """If a command starts an interpreter whose path has the mark, have it start the `python` beside it instead."""
    start = _FIRST_LINES.match(command)
    return _RELOCATABLE + command[start.end() :] if start and mark in start[0] else command


def _stand_in(python: str) -> Path:
    base = Path(find_python(python).base)
    script = _STAND_IN.format(python=shlex.quote(str(base)))

    def write(folder: Path) -> None:
        (folder / "python").write_text(script)
        (folder / "python").chmod(0o755)

    # uv remembers an interpreter's answers, so one that has been installed again needs another stand-in.
    return entry("downloads", f"python-{key_of(script, base.stat().st_mtime_ns)}", write) / "python"


def _program() -> str:
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if not uv:
        raise MissingExtraError.of("envs", "Building an environment")
    return uv


def _cache() -> Path:
    """It lies beside the environments, so that they can share their files by hard links."""
    return entry("downloads", "uv")


def _variables() -> dict[str, str | None]:
    return {"UV_CACHE_DIR": str(_cache()), "UV_NO_WRAP": "1", "UV_NO_CACHE": None, "UV_COMPILE_BYTECODE": None}
