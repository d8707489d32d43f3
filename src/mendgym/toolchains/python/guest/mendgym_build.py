"""Build the project in the workspace, and keep what its tree lacks: compiled files, and other generated ones."""

import configparser
import email
import glob
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from typing import Any, Dict, List, Set

from mendgym_launch import take_report_pipe, take_stdin
from mendgym_native import reusing_objects, use_given_libraries

_SCRIPT = "#!/usr/bin/env python\nimport sys\nimport {module}\nsys.exit({module}.{function}())\n"
_COMPILED = re.compile(r"\.(so(\.\d+)*|dylib)$")
# What follows from the project's version and its native code, in which the commits that share a build agree.
_SHAREABLE = re.compile(r"(?i)\.dist-info/|(^|[/_.-])version[^/]*$|\.(so(\.\d+)*|dylib|a|c|cpp|h|hpp|pyx|pxd|pxi)$")
_DESCRIPTION = re.compile(r"(?m)^Description:.*\n([ \t].*\n)*")
_LEFTOVER = re.compile(r"^(build|dist|\.eggs)/|\.egg-info/|__pycache__/|(^|/)\.mendgym/")


def files_under(folder: str) -> Set[str]:
    return {os.path.relpath(os.path.join(above, name), folder) for above, _, names in os.walk(folder) for name in names}


def call_backend(job: Dict[str, Any]) -> str:
    """Returns a folder that holds the project as installed, or at least its .dist-info."""
    if os.path.isfile("setup.cfg"):  # these would add to the version, and can make it invalid
        with open("setup.cfg", encoding="utf-8") as file:
            settings = re.sub(r"(?m)^tag_(build|date)\b.*", "", file.read())
        with open("setup.cfg", "w", encoding="utf-8") as file:
            file.write(settings)
    sys.path[:0] = [os.path.abspath(path) for path in job["backend_path"]]
    module, _, attribute = job["backend"].partition(":")
    backend = importlib.import_module(module)
    backend, folder = getattr(backend, attribute) if attribute else backend, tempfile.mkdtemp()
    sys.modules["__main__"].__file__ = os.path.abspath("setup.py")  # by which old packages tell that they are built
    if not job["wheel"] and hasattr(backend, "prepare_metadata_for_build_wheel"):
        backend.prepare_metadata_for_build_wheel(folder)
        return folder
    wheels = tempfile.mkdtemp()
    try:
        name = backend.build_wheel(wheels, use_given_libraries(job["libraries"]))
        with zipfile.ZipFile(os.path.join(wheels, name)) as wheel:
            wheel.extractall(folder)
    except (Exception, SystemExit):
        if not (glob.glob("build/bdist.*/wheel") and glob.glob("build/lib*")):
            raise
        # setuptools has built everything, and failed at a step of installing it, which tests can do without.
        folder = glob.glob("build/lib*")[0]
        subprocess.check_call([sys.executable, "setup.py", "-q", "dist_info", "--egg-base", folder])
    return os.path.abspath(folder)


def root_of(top: str, tracked: Set[str]) -> str:
    """The folder in which the tree has a package or module that is installed under this name."""
    pattern = re.compile(r"(.*/|)" + re.escape(top) + r"(/.*\.py|\.py)?")
    return min((found.group(1) for found in map(pattern.fullmatch, tracked) if found), key=len, default="?")


def is_compiled_python(path: str, tracked: Set[str]) -> bool:
    """Whether Cython or mypyc made it from a Python module. It holds that code, and would run in place of a patch."""
    if "__mypyc" in path:
        return True
    stem = re.sub(r"\.[^/]*$", "", path)
    has_native_source = any(stem + suffix in tracked for suffix in (".pyx", ".c", ".cpp"))
    is_compiled = bool(_COMPILED.search(path)) or path.endswith((".c", ".cpp"))
    return is_compiled and stem + ".py" in tracked and not has_native_source


def keep(source: str, path: str) -> None:
    target = os.path.join(os.environ["MENDGYM_OUTPUT"], "native" if _COMPILED.search(path) else "generated", path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copy(source, target)


def keep_commands(info: str) -> None:
    points = configparser.RawConfigParser(delimiters="=")
    points.optionxform = str  # type: ignore[assignment, method-assign]
    points.read(os.path.join(info, "entry_points.txt"))
    for name, target in points.items("console_scripts") if points.has_section("console_scripts") else []:
        module, _, function = target.split("[")[0].strip().partition(":")
        with tempfile.NamedTemporaryFile("w") as script:
            print(_SCRIPT.format(module=module, function=function), file=script, flush=True)
            os.chmod(script.name, 0o755)
            keep(script.name, ".mendgym/bin/" + name)


def keep_installed(installed: str, folder: str, tracked: Set[str], about: Dict[str, Any]) -> List[str]:
    """`tracked` are the project's files, by their paths in its `folder`."""
    (info,) = glob.glob(installed + "/*.dist-info")
    with open(os.path.join(info, "METADATA"), encoding="utf-8") as file:
        headers = _DESCRIPTION.sub("", file.read().partition("\n\n")[0] + "\n")
    metadata = email.message_from_string(headers)
    with open(os.path.join(info, "METADATA"), "w", encoding="utf-8") as file:
        file.write(headers)  # the description is often a change log, and an earlier commit may share this build
    for path in glob.glob(info + "/DESCRIPTION*"):
        os.remove(path)
    paths = {path for path in files_under(installed) if not re.match(r"[^/]*\.(data|egg-info)/", path)}
    tops = {path.split("/")[0] for path in paths}
    if os.path.exists(info + "/top_level.txt"):
        with open(info + "/top_level.txt", encoding="utf-8") as file:
            tops.update(file.read().split())
    roots = {top: root_of(top, tracked) for top in tops}
    new = []
    for path in paths:
        place = roots[path.split("/")[0]].replace("?", "") + path
        if place not in tracked and not is_compiled_python(place, tracked):
            keep(os.path.join(installed, path), os.path.join(folder, place))
            new.append(place)
    keep_commands(info)
    about.update(name=metadata["Name"], requires=metadata.get_all("Requires-Dist", []))
    about.update(roots=sorted({os.path.normpath(os.path.join(folder, root)) for root in roots.values() if root != "?"}))
    return new


def main() -> None:
    job, report = json.loads(take_stdin()), take_report_pipe()
    about: Dict[str, Any] = {"name": "", "requires": [], "roots": []}
    folder, home = job["folder"], os.path.abspath(job["folder"])
    tracked = files_under(home)
    for part in ("native", "generated", "objects"):
        os.mkdir(os.path.join(os.environ["MENDGYM_OUTPUT"], part))
    with reusing_objects(is_kept=job["keeps_objects"]):
        os.chdir(home)
        for command in job["setup"]:
            subprocess.check_call(["sh", "-c", command])
        new = sorted(path for path in files_under(".") - tracked if not _LEFTOVER.search(path))
        installed = call_backend(job) if job["is_package"] else ""
    os.chdir(home)
    new += [path for path in files_under(".") - tracked if path.endswith(".py") and not _LEFTOVER.search(path)]
    for path in filter(os.path.isfile, new):
        keep(path, os.path.join(folder, path))
    new += keep_installed(installed, folder, tracked, about) if installed else []
    # Other generated files may come from any file of this commit, so no other commit can use them.
    is_own = not all(_SHAREABLE.search(path) for path in new)
    os.write(report, json.dumps(dict(about, shareable=not (is_own or job["setup"]))).encode())


if __name__ == "__main__":
    main()
