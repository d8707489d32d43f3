"""Decide everything about a commit's environment, and write it into the task's runtime."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mendgym.encoding import decode
from mendgym.filekinds import Kind, kind_of
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, Interpreter
from mendgym.store.cache import cache_folder, key_of, staging
from mendgym.task import Runtime
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.provisions import Provisions
from mendgym.toolchains.python.compiling import BuiltProject, build_project, members_of, own_sources, version_of
from mendgym.toolchains.python.declared import Declared
from mendgym.toolchains.python.interpreters import (
    VERSION,
    choose_version,
    interpreter_of,
    later_versions,
    well_supported_from,
)
from mendgym.toolchains.python.members import siblings_of
from mendgym.toolchains.python.packages import Installer
from mendgym.toolchains.python.requirements import FOR_DEVELOPERS, FOR_TESTS, NOT_IMPORTED, from_registry, name_of

_SHARED_WITHIN_DAYS = 180
_FEW_EXAMPLES = 10  # with Hypothesis's 100, its tests take most of a verdict's time
_EXTRA = re.compile(r'extra == "([^"]+)"')
_ASKED_FOR = re.compile(r"(?:distribution for Requirement.parse\('|No matching distribution found for )([^'\n]+)")
_USED = re.compile(r"""(?:^[ \t]*(?:import|from) |import\w*\(\s*["'])(\w+)""", re.M)
_PRINT_BROKEN = """
import os, subprocess, sys
for name in sys.argv[1:]:
    if subprocess.call([sys.executable, "-c", "import " + name]):
        os.write(3, name.encode() + b" ")
"""


def choices(project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
    """A nearby commit's packages, then the commit's own, and then the same under newer Pythons."""
    if project.runtime.lock:
        yield project.runtime
        return
    for one in _under_each_python(project, checked=checked):
        for locked in _locks(one, executor, checked=checked):
            draws_examples = not checked and "hypothesis" in map(name_of, locked.lock)
            yield replace(locked, max_examples=locked.max_examples or _FEW_EXAMPLES) if draws_examples else locked


def _under_each_python(project: Project, *, checked: bool) -> Iterator[Project]:
    """Published lists of tests were often made under a newer Python than that of the commit's day.

    And a fix may be for the newest one that the project lists.
    """
    yield (first := _spelled_out(project))
    if VERSION.fullmatch(project.runtime.python) or not project.runtime.as_of:
        return
    supported, newest_listed = own_sources(first).declared.supported_pythons
    for python in later_versions(first.runtime.python, supported, math.inf if checked else newest_listed):
        yield replace(first, runtime=replace(first.runtime, python=python))


def _locks(project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
    if project.runtime.as_of and (near := _nearest_lock(project, same_declarations=not checked)):
        shared = _with_lock(project, near)
        if not _siblings_in_lock(project, shared):
            yield shared
    yield own_lock(project, executor)


def own_lock(project: Project, executor: Executor) -> Runtime:
    project = _spelled_out(project)

    def fill(build: Build, folder: Path) -> None:
        (folder / "lock.json").write_text(json.dumps(_resolve(project, executor, build)))

    name = f"{_family(project)}-{_declarations(project)}-{project.runtime.as_of}"
    label = f"the package list of {project.repo or 'the project'} as of {project.runtime.as_of or 'today'}"
    locked = _with_lock(project, built("locks", name, f"{label}, for Python {project.runtime.python}", fill))
    if more := _siblings_in_lock(project, locked):
        with_more = replace(project.runtime, siblings=(*project.runtime.siblings, *more))
        return own_lock(replace(project, runtime=with_more), executor)
    return locked


@lru_cache(maxsize=256)
def _siblings_in_lock(project: Project, locked: Runtime) -> list[str]:
    """The repository's projects that only a dependency requires. Their releases must give way to their sources."""
    tree, released = project.tree, {*map(name_of, locked.lock)} - {*map(name_of, locked.packages)}
    new = [folder for folder in siblings_of(tree, locked.root, sorted(released)) if folder not in locked.siblings]
    left_out_by_user = siblings_of(tree, locked.root) if new else ()
    return [folder for folder in new if folder not in left_out_by_user]


@lru_cache(maxsize=256)
def _spelled_out(project: Project) -> Project:
    """With its Python, its own version and its siblings."""
    runtime, python = project.runtime, "{}.{}".format(*sys.version_info)
    if VERSION.fullmatch(runtime.python):
        python = runtime.python
    elif runtime.as_of:
        declared = own_sources(project).declared
        python = choose_version(*declared.supported_pythons, date.fromisoformat(runtime.as_of))
    siblings = runtime.siblings
    if runtime.added_packages or not siblings:
        siblings = (*dict.fromkeys(siblings + siblings_of(project.tree, runtime.root, runtime.added_packages)),)
    project = replace(project, runtime=replace(runtime, python=python, siblings=siblings))
    return replace(project, runtime=replace(project.runtime, version=runtime.version or version_of(project)))


def _family(project: Project) -> str:
    """What commits must agree in to share packages."""
    runtime = project.runtime
    places = project.repo or project.clone, runtime.root, runtime.siblings
    packages = runtime.packages, runtime.added_packages
    return key_of(places, runtime.python, packages, runtime.native_libraries, runtime.setup, runtime.env)


def _declarations(project: Project) -> str:
    declared = own_sources(project).declared
    texts = (member.declared.build_text for member in members_of(project))
    unversioned = re.sub(r"(?m)^\s*version\s*=.*", "", "\n".join(texts))
    return key_of(unversioned, declared.for_tests(FOR_TESTS), declared.for_tests(FOR_DEVELOPERS))


def _nearest_lock(project: Project, *, same_declarations: bool) -> Path | None:
    when = date.fromisoformat(project.runtime.as_of)
    pattern = f"{_family(project)}-{_declarations(project) if same_declarations else '*'}-????-??-??"
    gaps = {path: abs(date.fromisoformat(path.name[-10:]) - when).days for path in cache_folder("locks").glob(pattern)}
    return min((path for path in sorted(gaps) if gaps[path] <= _SHARED_WITHIN_DAYS), key=gaps.__getitem__, default=None)


def _with_lock(project: Project, folder: Path) -> Runtime:
    lock, build_lock = json.loads((folder / "lock.json").read_bytes())
    return replace(project.runtime, lock=tuple(lock), build_lock=tuple(build_lock))


def _resolve(project: Project, executor: Executor, build: Build) -> tuple[Sequence[str], Sequence[str]]:
    runtime, declared = project.runtime, own_sources(project).declared
    python, when = interpreter_of(runtime.python), date.today()
    if runtime.as_of:
        when = max(date.fromisoformat(runtime.as_of), min(when, well_supported_from(runtime.python)))
    provisions, helpers = Provisions.of(runtime), tuple(declared.absent_submodules)
    with staging() as scratch:
        tools = Installer(build, executor, scratch / "tools", python, when, provisions=provisions, ahead=helpers)
        tools.require(["setuptools>=40.8", "wheel"])
        tools.offer(runtime.packages)
        tools.offer([wanted for member in members_of(project) for wanted in member.declared.for_build])
        made = _built_with(tools, project)
        extras = _by_extra(made.requires, made.names)
        installer = Installer(build, executor, scratch / "tests", python, when, made.names, provisions)
        installer.require([*runtime.packages, "pytest>=4", "setuptools"])
        chosen = {*map(name_of, runtime.packages)}  # the user's versions outrank the project's
        installer.require([wanted for wanted in extras.get("", ()) if name_of(wanted) not in chosen])
        installer.offer(_for_tests(declared, extras))
        optional = _optional(project, declared, extras, [*installer.lock(), *made.names])
        # Building one can take many minutes, and a name from a conda file may be a stranger's on the registry.
        installer.offer(list(optional), wheels_only=True)
        installer.offer(runtime.added_packages)
        installed = {*map(name_of, installer.lock())}
        modules = {module: name for name, module in optional.items() if name in installed}
        if broken := _unimportable(executor, installer.interpreter(), [*modules]):
            installer.remove([modules[module] for module in broken])
        return installer.lock(), tools.lock()


def _built_with(tools: Installer, project: Project) -> BuiltProject:
    """A setup.py may ask for more as it runs, or import a package that is only declared for something else."""
    declared = own_sources(project).declared
    while True:
        lock = tools.lock()
        try:
            return build_project(replace(project, runtime=replace(project.runtime, build_lock=lock)), tools.executor)
        except BuildError as error:
            imported = [name for name in NOT_IMPORTED.findall(error.printed) if declared.names(name)]
            tools.offer(from_registry([*_ASKED_FOR.findall(error.printed), *imported]))
            if tools.lock() == lock:
                raise


def _by_extra(requires: Mapping[str, Sequence[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """The requirements of each extra of the first of these projects, and under "" those that all of them have."""
    found: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in names}
    for name in names:
        for text in from_registry(requires[name]):
            extra = _EXTRA.search(text)
            found[name][extra[1] if extra else ""].append(_EXTRA.sub('python_version > "0"', text))
    own = dict(found[names[0]]) if names else {}
    own[""] = [wanted for name in names for wanted in found[name].get("", ())]
    for wanted in own.values():
        for text in wanted:  # which grows meanwhile, since an extra may name those of the project or of a sibling
            theirs = found.get(name_of(text), {})
            named = (other for extra in Requirement(text).extras for other in theirs.get(extra, ()))
            wanted += [other for other in named if other not in wanted]
    return own


def _for_tests(declared: Declared, extras: dict[str, list[str]]) -> list[str]:
    """What is declared for tests or, if nothing is, for developers."""
    found = [wanted for name in declared.tox_extras for wanted in extras.get(name.strip() or "-", ())]
    for kind in (FOR_TESTS, FOR_DEVELOPERS):
        found += [wanted for name in extras if kind.fullmatch(name) for wanted in extras[name]]
        found += declared.for_tests(kind)
        if found:
            break
    found += [wanted for name in declared.listed_extras for wanted in extras.get(name or "-", ())]
    return list(dict.fromkeys(found))


def _optional(
    project: Project, declared: Declared, extras: dict[str, list[str]], present: Sequence[str]
) -> dict[str, str]:
    """The packages that are declared anywhere and that tests import, each with its module."""
    tree = project.commit_folder
    tests = (
        path
        for path in (tree / project.runtime.root).rglob("*.py")
        if kind_of(path.relative_to(tree).as_posix()) is Kind.TEST
    )
    used = {module for path in tests if path.is_file() for module in _USED.findall(decode(path.read_bytes()))}
    modules = {str(canonicalize_name(module)): module for module in sorted(used - sys.stdlib_module_names)}
    names = {*declared.mentioned, *(name_of(wanted) for listed in extras.values() for wanted in listed)}
    names -= {*map(name_of, present)}
    found = {name: modules.get(name) or modules.get(re.sub(r"^py(thon-)?", "", name)) for name in sorted(names)}
    # An extra is often called after the module that its one package gives.
    found |= {
        name_of(listed[0]): modules[extra]
        for extra, listed in extras.items()
        if extra in modules and len(listed) == 1 and name_of(listed[0]) in names
    }
    return {name: module for name, module in found.items() if module}


def _unimportable(executor: Executor, python: str, modules: Sequence[str]) -> list[str]:
    """A package that cannot be imported fails the tests that would be skipped without it."""
    if not modules:
        return []
    interpreter, files = Interpreter(python), [File("check.py", _PRINT_BROKEN)]
    found = Environment(interpreter=interpreter, files=files, reserves_memory=True)
    return [name for name in executor.run(found, ["python", "check.py", *modules]).report.split() if name in modules]
