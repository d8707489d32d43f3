"""Have a build use the native libraries that it is given, and compile only what an earlier build has not."""

import configparser
import glob
import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import Dict, Iterator, List, Optional

from mendgym_external import read

_OBJECTS = ".mendgym/objects"
_COMPILERS = ("cc", "c++", "gcc", "g++", os.uname().machine + "-linux-gnu-gcc", os.uname().machine + "-linux-gnu-g++")
_SWITCH = r"[\w-]*system[_-](?:lib)?(?:{})\b"


@contextmanager
def reusing_objects(*, is_kept: bool) -> Iterator[None]:
    """Let ccache and Cython look up what they are to compile. Both go by contents, so nothing stale is ever used.

    Both also touch what they find. So only what this build has used is kept, and nothing of another commit's.
    """
    ccache, folder, started = os.environ.get("MENDGYM_CCACHE"), os.path.abspath(_OBJECTS), time.time() - 1
    if ccache:
        _put_before_the_compilers(ccache, folder)
        _cache_cython(folder)
    yield
    for above, _, names in os.walk(folder) if is_kept else ():
        for path in (os.path.join(above, name) for name in names if name != "stats"):
            if os.path.getmtime(path) >= started:
                copy = os.path.join(os.environ["MENDGYM_OUTPUT"], "objects", _OBJECTS, os.path.relpath(path, folder))
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                shutil.copyfile(path, copy)
                os.utime(copy, (0, 0))


def _put_before_the_compilers(ccache: str, folder: str) -> None:
    links = tempfile.mkdtemp()
    for name in filter(shutil.which, _COMPILERS):
        os.symlink(ccache, os.path.join(links, name))
    os.environ["PATH"] = links + os.pathsep + os.environ["PATH"]
    os.environ.update(CCACHE_DIR=folder + "/ccache", CCACHE_BASEDIR=os.getcwd(), CCACHE_TEMPDIR=links)
    # A file's age must not matter: generated sources are always new.
    os.environ.update(CCACHE_NOHASHDIR="1", CCACHE_SLOPPINESS="include_file_mtime,include_file_ctime,time_macros")


def _cache_cython(folder: str) -> None:
    with suppress(ImportError):
        __import__("Cython.Compiler.Main")
        for name in ("Main", "Options"):  # Cython 3 has moved the defaults
            getattr(sys.modules["Cython.Compiler." + name], "default_options", {})["cache"] = folder + "/cython"
        os.makedirs(folder + "/cython", exist_ok=True)


def use_given_libraries(names: List[str]) -> Optional[Dict[str, List[str]]]:
    """Turn on the switches, such as `system_zlib`, that keep a project from fetching its own copies of these.

    They may be variables, entries of a settings file's template, or options of CMake or Meson. Returns the settings for
    the build back end.
    """
    if not names:
        return None
    switch = _SWITCH.format("|".join(re.escape(re.sub(r"^lib", "", name)) for name in names))
    for name in re.findall(f"""["']({switch})["']""", "".join(map(read, glob.glob("setup*.py"))), re.I):
        if name.isupper():
            os.environ[name] = "1"
    for template in glob.glob("*.cfg.*"):
        _fill_in(template, switch)
    options = re.findall(rf"option\(\s*({switch})", read("CMakeLists.txt"), re.I)
    os.environ["CMAKE_ARGS"] = " ".join([os.environ.get("CMAKE_ARGS", ""), *(f"-D{name}=ON" for name in options)])
    options = re.findall(rf"option\(\s*'({switch})'", read("meson.options") + read("meson_options.txt"))
    return {"setup-args": [f"-D{name}=true" for name in options]} if options else None


def _fill_in(template: str, switch: str) -> None:
    """Write the switches that NAME.cfg.template shows, perhaps as comments, into NAME.cfg."""
    path, settings, section = os.path.splitext(template)[0], configparser.RawConfigParser(strict=False), ""
    settings.read(path)
    has_switch = False
    for heading, name in re.findall(rf"(?m)^\[(.+)\]|^[#; ]*({switch}) *=", read(template)):
        section = heading or section
        if name and section:
            settings.read_dict({section: {name: "True"}})
            has_switch = True
    if has_switch:
        with open(path, "w", encoding="utf-8") as file:
            settings.write(file)
