"""Tell from a failed build or test run what this machine lacks, and find it on conda-forge."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.model import Project
from mendgym.trees.git import grep

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"  # what a sandbox shows
# Tests that need one of these are usually skipped without it, and seldom say which program they miss.
_OPTIONAL_PROGRAMS = {"gs": "ghostscript", "dot": "graphviz", "pandoc": "pandoc", "ffmpeg": "ffmpeg"}
_PROGRAMS = _OPTIONAL_PROGRAMS | {
    **{name: name for name in ("cmake", "make", "ninja", "pkg-config", "swig", "nasm", "perl", "m4", "bison", "flex")},
    "protoc": "libprotobuf",
    "msgfmt": "gettext",
    "java": "openjdk",
    "node": "nodejs",
}
_COMPILERS = {"gcc": "gxx", "cc": "gxx", "g++": "gxx", "c++": "gxx", "gfortran": "gfortran"}
_OLDEST_GCC = 9  # that conda-forge has under its plain name
# Where a header, a linker's flag or pkg-config calls a library otherwise than NAME or libNAME.
_LIBRARIES = {
    "z": "zlib",
    "bz2": "bzip2",
    "bzlib": "bzip2",
    "lzma": "xz",
    "ssl": "openssl",
    "crypto": "openssl",
    "ft2build": "freetype",
    "freetype2": "freetype",
    "jpeg": "libjpeg-turbo",
    "jpeglib": "libjpeg-turbo",
    "libxml": "libxml2",
    "libxml-2.0": "libxml2",
    "libpq-fe": "libpq",
    "pg_config": "libpq",
    "sqlite3": "sqlite",
    "geos_c": "geos",
    "dbus-1": "dbus",
    "alsa": "alsa-lib",
    "boost": "libboost-headers",
    "cblas": "openblas",
}
_NOT_FOUND = r"not found|No such file|not available|not installed|cannot be run|[Cc]ould not find|Unable to find|ENOENT"
_NEEDED_LIBRARY = re.compile(
    r"fatal error: '?([\w.+-]+?)(?:/[\w/.-]*)?(?:\.h(?:pp)?)?'?(?:: No such file| file not found)"
    r"|cannot find -l([\w+-]+)"
    r"|(?:No package|Package|system library) [`']?([\w.+-]+?)[`']? (?:found|was not|required by)"
    r"|\b(pg_config) executable not found"
)
_NO_NETWORK = re.compile(r"name resolution|Network is unreachable|Failed to download|urlopen error|resolve host")
_DOWNLOAD = re.compile(r"://\S*/([a-z][a-z\d]*)[-_]v?(\d+(?:\.\d+)*)[\w.-]*\.(?:tar\.\w+|tgz|zip)", re.I)
_COMPILER_ERROR = re.compile(r"\.(?:c|cc|cpp|cxx|h|hpp):\d+:\d+: error: |multiple definition of ")


def with_what_lacked(project: Project, printed: str, *, skips_tests: bool = False) -> Runtime:
    """The project's runtime, with the tools and libraries that the output calls for and that can be fetched."""
    runtime = project.runtime
    tools, libraries = runtime.tools, runtime.native_libraries
    for spec in (*_missing_programs(project, printed, skips_tests), *_compilers(runtime, printed)):
        if _is_new(spec, tools) and conda.is_available(spec):
            tools = (*tools, spec)
    for spellings in _missing_libraries(printed):
        if all(_is_new(spec, libraries) for spec in spellings):
            found = (spec for spec in spellings if conda.is_available(*libraries, spec))
            libraries = (*libraries, *filter(None, [next(found, "")]))
    return replace(runtime, tools=tools, native_libraries=libraries)


def _is_new(spec: str, specs: tuple[str, ...]) -> bool:
    return conda.name_in(spec) not in map(conda.name_in, specs)


def _misses(program: str, printed: str) -> bool:
    named = re.compile(rf"(?<![\w.+/-]){re.escape(program)}(?![\w.+/-])")
    lines = (line for line in printed.split("\n") if re.search(_NOT_FOUND, line))
    return not shutil.which(program, path=_SYSTEM_PATH) and any(map(named.search, lines))


def _missing_programs(project: Project, printed: str, skips_tests: bool) -> Iterator[str]:
    yield from (package for program, package in _PROGRAMS.items() if _misses(program, printed))
    for program, package in _OPTIONAL_PROGRAMS.items() if skips_tests and project.clone else ():
        is_absent = not shutil.which(program, path=_SYSTEM_PATH)
        if is_absent and grep(project.clone, "-liwF", package, project.commit, "--", "*test*"):
            yield package


def _compilers(runtime: Runtime, printed: str) -> Iterator[str]:
    """Those of the commit's year, if the machine has none or its own rejects the code. GCC 10 came out in 2020."""
    year = int(runtime.as_of[:4]) if runtime.as_of else date.today().year
    version = max(_OLDEST_GCC, year - 2011)
    packages = {package for program, package in _COMPILERS.items() if _misses(program, printed)}
    if _COMPILER_ERROR.search(printed) and not _NEEDED_LIBRARY.search(printed):
        packages.add("gxx")
    return (f"{package}={version}" for package in sorted(packages))


def _missing_libraries(printed: str) -> Iterator[list[str]]:
    """For each, the specs that it may have, the likeliest first."""
    if _NO_NETWORK.search(printed):  # the build wanted to download one, so its version is known
        for name, version in dict.fromkeys(_DOWNLOAD.findall(printed.lower())):
            yield [f"{name}={version}", name]
    for groups in dict.fromkeys(_NEEDED_LIBRARY.findall(printed)):
        name = "".join(groups).lower()
        if name != "python":
            yield [_LIBRARIES[name]] if name in _LIBRARIES else [f"lib{name.removeprefix('lib')}", name]
