"""Make the files of a new release of the installed libraries, from its changes on the standard input.

The source of each changed definition is rewritten. Beside it goes the bytecode that Python runs: the module as it was,
so that the libraries' own code works on, followed by `mendgym_release.change` for that module's places alone.
"""

import base64
import glob
import importlib
import importlib.util
import inspect
import json
import marshal
import os
import re
import sys
import tokenize
import zlib
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Dict, Iterator, List, Optional

import mendgym_gates as gates
import mendgym_redrafting as redrafting
from mendgym_launch import REPORT_FD, send
from mendgym_release import Change, Place, definition_of, holder_of

_CARRIED = ("mendgym_gates", "mendgym_shapes", "mendgym_release")
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)  # a header that has Python take the bytecode as it is
_LOADER = """
import builtins, types
modules = {}
def find(name, *others):
    return modules.get(name) or __import__(name, *others)
for name, code in carried:
    modules[name] = types.ModuleType(name)
    vars(modules[name])["__builtins__"] = dict(vars(builtins), __import__=find)
    exec(code, vars(modules[name]))
modules[name].change(places)
"""
_LIBRARY_FOLDER = re.compile(r".*/(?:site|dist)-packages(?=/)")


class Release:
    def __init__(self) -> None:
        self.places: Dict[str, List[Place]] = {}  # by the file whose import changes them
        self._sources: Dict[str, List[str]] = {}

    def add(self, owner: str, name: str, changes: List[Change]) -> None:
        """All that happens to one attribute of a module, or of a class if `owner` is "MODULE:CLASS"."""
        module, _, qualified = owner.partition(":")
        by_kind = {change["do"]: change for change in changes}
        new_name = by_kind["rename"]["to"] if "rename" in by_kind else name
        place = {"module": module, "class": qualified, "name": name, "shown_as": new_name, "origin": module}
        place["changes"] = changes
        importlib.import_module(module)
        holder = holder_of(place)
        real = gates.real_attribute(holder, name) if qualified else getattr(holder, name)
        self._redraft_parameters(holder, real, changes)
        if qualified:
            self._put(place)
            self._redraft_method(real, name, new_name)
        else:
            self._add_global(place, real, by_kind["move"]["to"] if "move" in by_kind else "")

    def files(self) -> Dict[str, bytes]:
        found = {}
        for path in {*self.places, *self._sources}:
            found[path] = "".join(self._source(path)).encode()
            found[importlib.util.cache_from_source(path)] = _bytecode(path, self.places.get(path, []))
        return found

    def _add_global(self, place: Place, real: Any, moved_to: str) -> None:
        name, new_name = place["name"], place["shown_as"]
        for home in dict.fromkeys([place["module"], *_modules_holding(real, name, place["module"])]):
            self._put({**place, "module": home, "shown_as": "" if moved_to else new_name})
            path = _file_of(home)
            is_package = os.path.basename(path) == "__init__.py"
            if is_package and (moved_to or not new_name):
                redrafting.stop_exporting(self._source(path), name)
            elif path and new_name not in (name, ""):
                # transformers finds its models by reading the `__all__` in their source.
                redrafting.rename_global(self._source(path), name, new_name, keeps_exports=not is_package)
        if moved_to:
            path = self._put({**place, "module": moved_to})
            source = getattr(real, "__module__", None) or place["module"]
            if not os.path.exists(path):
                self._source(path).append(f"from {source} import {new_name}\n")

    def _put(self, place: Place) -> str:
        """Have the place changed when its module is imported or, if that has no source, the nearest package."""
        modules = [*_with_packages(place["module"]), *_with_packages(place["origin"])]
        path = self._new_module(place["module"], place["origin"]) or next(filter(None, map(_file_of, modules)), "")
        if not path:
            raise ImportError("it has no source in a folder of installed packages")
        self.places.setdefault(path, []).append(place)
        return path

    def _new_module(self, module: str, beside: str) -> str:
        """The file for a module that does not exist yet, if it can have one."""
        existing = next((name for name in _with_packages(module) if _exists(name)), "")
        if existing == module or (existing and os.path.basename(_file_of(existing)) != "__init__.py"):
            return ""
        root = _file_of(existing) or os.path.dirname(_file_of(beside.partition(".")[0]))
        folder = os.path.dirname(root)
        for part in filter(None, module[len(existing) :].split(".")):
            folder = os.path.join(folder, part)
            self._source(os.path.join(folder, "__init__.py"))
        return os.path.join(folder, "__init__.py")

    def _redraft_method(self, real: Any, name: str, new_name: str) -> None:
        code = _code_of(real)
        if code and new_name != name:
            redrafting.rename_definition(self._source(code.co_filename), code.co_firstlineno - 1, name, new_name)

    def _redraft_parameters(self, holder: Any, real: Any, changes: List[Change]) -> None:
        """Where they are defined: in the function and, for a constructor, among the fields of a data class."""
        code, bases = _code_of(real), getattr(holder, "__mro__", ())
        for change in (change for change in changes if change["do"] in ("argument", "default")):
            name = change.get("parameter") or change["old"]
            fielded = (base for base in bases if name in vars(base).get("__annotations__", ()))
            base = next(fielded, None) if change["name"] == "__init__" else None
            if code and (name in code.co_varnames or not base):
                redrafting.change_parameter(self._source(code.co_filename), code.co_firstlineno - 1, change)
            elif base and _file_of(base.__module__):
                lines = self._source(_file_of(base.__module__))
                start = redrafting.line_of_class(lines, base.__name__)
                if start is not None:
                    redrafting.change_parameter(lines, start, change)

    def _source(self, path: str) -> List[str]:
        if path not in self._sources:
            with tokenize.open(path if os.path.exists(path) else os.devnull) as file:
                self._sources[path] = file.readlines()
        return self._sources[path]


def _with_packages(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def _exists(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def _file_of(module: str) -> str:
    """Empty unless it is loaded, and is a library's Python source."""
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return path if _is_library_source(path) else ""


def _is_library_source(path: str) -> bool:
    return path.endswith(".py") and bool(_LIBRARY_FOLDER.match(path))


def _code_of(value: Any) -> Optional[CodeType]:
    defined = definition_of(value)
    return (
        defined.__code__ if inspect.isfunction(defined) and _is_library_source(defined.__code__.co_filename) else None
    )


def _modules_holding(value: Any, name: str, beside: str) -> Iterator[str]:
    package = beside.partition(".")[0]
    for path, module in list(sys.modules.items()):
        is_own = path.partition(".")[0] == package and isinstance(module, ModuleType)
        if is_own and vars(module).get(name) is value:
            yield path


def _bytecode(path: str, places: List[Place]) -> bytes:
    """It runs the installed module, and then changes the places."""
    installed = SourceFileLoader("module", path).get_code("module") if os.path.exists(path) else None
    code = installed or compile("", path, "exec")
    if places:
        carried = [(name, _carried(name)) for name in _CARRIED]
        packed = zlib.compress(
            marshal.dumps((compile(_LOADER, "<string>", "exec"), {"carried": carried, "places": places}))
        )
        run_both = "exec('MODULE'); exec(*__import__('marshal').loads(__import__('zlib').decompress('CHANGES')))"
        both = compile(run_both, path, "exec")
        filled = {"MODULE": code, "CHANGES": packed}
        code = both.replace(co_consts=tuple(filled.get(value, value) for value in both.co_consts))
    return importlib.util.MAGIC_NUMBER + _UNCHECKED + marshal.dumps(code)


def _carried(module: str) -> CodeType:
    return compile(inspect.getsource(sys.modules[module]), "<string>", "exec", dont_inherit=True, optimize=2)


def _other_copies(package: str, own: str) -> Iterator[str]:
    """The same package, as installed for other interpreters in view."""
    for prefix in dict.fromkeys((sys.base_prefix, "/usr", "/usr/local")):
        for path in glob.glob(f"{glob.escape(prefix)}/lib*/python3*/*-packages/{package}"):
            if not os.path.samefile(os.path.dirname(path), own):
                yield os.path.realpath(path)


def _changed_at(path: str) -> float:
    return os.stat(path).st_mtime if os.path.exists(path) else _changed_at(os.path.dirname(path))


def _described(folder: str, files: Dict[str, bytes]) -> Dict[str, Any]:
    """One folder of libraries: where it shows, its new files, and the times that they and their folders must have."""
    names = [os.path.relpath(path, folder) for path in files]
    twin = folder.replace("/lib/", "/lib64/")  # a link in a virtual environment, which a sandbox mounts on its own
    paths = [path for path in (folder, twin) if os.path.exists(path) and os.path.samefile(path, folder)]
    dated = {"/".join(name.split("/")[:depth]) for name in names for depth in range(name.count("/") + 2)}
    packages = sorted({name.partition("/")[0] for name in names})
    return {
        "paths": list(dict.fromkeys(map(os.path.realpath, paths))),
        "files": {name: base64.b64encode(data).decode() for name, data in zip(names, files.values())},
        "times": {name: _changed_at(os.path.join(folder, name)) for name in sorted(dated)},
        "other_copies": [path for package in packages for path in _other_copies(package, folder)],
    }


def publish(changes: List[Change]) -> Dict[str, Any]:
    release = Release()
    for owner, name in dict.fromkeys((change["owner"], change["name"]) for change in changes):
        try:
            release.add(
                owner, name, [change for change in changes if (change["owner"], change["name"]) == (owner, name)]
            )
        except (ImportError, AttributeError) as error:
            return {"unfit": f"{owner}.{name}: {error}"}
    folders: Dict[str, Dict[str, bytes]] = {}
    for path, data in sorted(release.files().items()):
        folders.setdefault(_LIBRARY_FOLDER.findall(path)[0], {})[path] = data
    return {"places": release.places, "folders": [_described(*item) for item in folders.items()]}


if __name__ == "__main__":
    send(REPORT_FD, publish(json.load(sys.stdin)))
