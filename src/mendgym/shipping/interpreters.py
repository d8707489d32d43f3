"""Copy a Python, or the packages of a virtual environment, so that the copy works wherever it lies."""

import os
from pathlib import Path

from mendgym.sandbox.backends import is_of_the_system
from mendgym.sandbox.pythons import find_python
from mendgym.shipping.folders import copy, stamp_of
from mendgym.store.cache import is_real_folder, remove_any
from mendgym.toolchains.python.uv import with_relative_interpreter

_PARTS = ("bin", "lib", "lib64", "include", "share", "ssl")
_UNUSED = ("libpython*.a", "idlelib", "*.opt-?.pyc")


def prefix_of(python: str) -> Path | None:
    """The folder of the interpreter behind any environment. None if the system's own folders hold it."""
    program = Path(find_python(python).base).resolve()
    return None if is_of_the_system(str(program)) else program.parent.parent


def is_environment(python: str) -> bool:
    return (Path(find_python(python).command).parent.parent / "pyvenv.cfg").is_file()


def package_folders(python: str) -> list[str]:
    """Those that it imports from, the first first."""
    found, own = find_python(python), Path(find_python(python).command).parent.parent
    folders = [path for path in found.import_path if path.endswith("-packages") and os.path.isdir(path)]
    if is_environment(python) and "include-system-site-packages = true" not in (own / "pyvenv.cfg").read_text():
        return [folder for folder in folders if Path(folder).is_relative_to(own)]
    return folders


def packages_stamp(python: str) -> str:
    return stamp_of(*package_folders(python))


def copy_python(python: str, target: Path, *, with_packages: bool) -> None:
    """The interpreter behind any environment, as `target`/bin/python3.N. It must have a `prefix_of`."""
    prefix, version = prefix_of(python), find_python(python).version
    assert prefix
    for part in (prefix / name for name in _PARTS if (prefix / name).is_dir()):
        copy(part, target / part.name, (*_UNUSED, *([] if with_packages else ["site-packages"])))
    remove_any(target / f"lib/python{version}/test")
    program = target / f"bin/python{version}"
    # pyenv's builds name the folder of their own library. The shorter text takes its place.
    old, new = os.fsencode(prefix / "lib") + b"\0", b"$ORIGIN/../lib"
    data = Path(find_python(python).base).read_bytes()
    remove_any(program)
    program.write_bytes(data.replace(old, new.ljust(len(old), b"\0")) if len(new) < len(old) else data)
    program.chmod(0o755)


def copy_packages(python: str, target: Path) -> None:
    """Its packages and their commands, as an environment that `attach` completes."""
    found = find_python(python)
    (packages := target / f"lib/python{found.version}/site-packages").mkdir(parents=True)
    for folder in reversed(package_folders(python)):
        copy(folder, packages)
    (target / "bin").mkdir()
    for command in Path(found.command).parent.iterdir() if is_environment(python) else ():
        if command.is_file() and not command.is_symlink():
            (target / "bin" / command.name).write_bytes(with_relative_interpreter(command.read_bytes(), b"python"))
            (target / "bin" / command.name).chmod(command.stat().st_mode & 0o755)


def attach(environment: Path, version: str, python: str) -> None:
    """Give copied packages an interpreter, whose path may be relative to their `bin`.

    They may come from a stranger. So whatever the host would start, or follow to decide what a run sees, is made anew.
    """
    for path in environment.iterdir():
        if path.name not in ("bin", "lib") or not is_real_folder(path):
            remove_any(path)
    (environment / "bin").mkdir(exist_ok=True)
    for name, target in (("python", python), ("python3", "python"), (f"python{version}", "python")):
        remove_any(environment / "bin" / name)
        (environment / "bin" / name).symlink_to(target)
    (environment / "pyvenv.cfg").write_text("include-system-site-packages = false\n")
