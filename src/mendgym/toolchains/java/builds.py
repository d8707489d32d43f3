"""Have Maven or Gradle build a commit once, in the sandbox, and make environments of what that leaves."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Environment, Interpreter
from mendgym.store.cache import key_of, remove_any
from mendgym.store.sharing import share_files
from mendgym.toolchains.building import UNREACHABLE, Build, built, require_may_follow_manifests
from mendgym.toolchains.external import files_like
from mendgym.toolchains.java.manifests import BUILD_FILE, repositories_in, top_of
from mendgym.toolchains.java.relay import Relay
from mendgym.toolchains.java.repositories import Repository, as_the_user_has_them, central_of
from mendgym.toolchains.java.tools import build_tool_home, jdk
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.provisions import Provisions, with_settings

_PROGRAM = ("python", "mendgym_javabuild.py")
_PARTS = ("compiled", "fetched")
_NOT_FETCHED = re.compile(
    r"Could not (find|resolve|transfer)|could not be resolved|Non-resolvable|was not found in any"
)


def for_tests(project: Project, executor: Executor) -> Environment:
    layer = recorded(project, executor)
    return replace(_with_tools(project), snapshot=project.snapshot, layers=[f"{layer.name}/{part}" for part in _PARTS])


def for_shell(project: Project, executor: Executor) -> list[str]:
    """The layers with what all the modules need, and with no class that the commit's own sources gave.

    Those would have the right code where a bug has been written in. Whatever needs a release of the project gets the
    project's classes as they are with the bug.
    """
    with suppress(BuildError):  # only its own module is known to build
        whole = replace(project, runtime=replace(project.runtime, root=_top(project)))
        recorded(whole, executor, all_modules=True)
        return _shell_layers(whole, executor, all_modules=True)
    return _shell_layers(project, executor, all_modules=False)


def _shell_layers(project: Project, executor: Executor, *, all_modules: bool) -> list[str]:
    layer = recorded(project, executor, all_modules=all_modules)

    def fill(build: Build, folder: Path) -> None:
        layers = [f"{layer.name}/{part}" for part in _PARTS]
        tree = replace(_with_tools(project), snapshot=project.snapshot, layers=layers, files=project.laid_files)
        tree = tree if project.clone else replace(tree, files=project.files)
        build.in_sandbox(executor, with_settings(tree, project.runtime), _PROGRAM, folder, json.dumps({"do": "pack"}))

    stand_ins = built("layers", key_of(layer.name, project.laid_files), f"the jars of {_label(project)}", fill)
    return [stand_ins.name, f"{layer.name}/fetched"]


def recorded(project: Project, executor: Executor, *, all_modules: bool = False) -> Path:
    """A layer of two parts: what the build `fetched`, and what it `compiled`, with the plan for doing so again.

    It is of the commit alone, so that all the bugs which are written into one share it.
    """
    require_may_follow_manifests(executor.settings)
    runtime, files = project.runtime, () if project.clone else project.files
    job = {
        "do": "record",
        "runner": runtime.runner,
        "top": _top(project),
        "module": None if all_modules else runtime.root,
        "options": runtime.command,
        "setup": runtime.setup,
        "added": (*runtime.packages, *runtime.added_packages),
    }

    def fill(build: Build, layer: Path) -> None:
        relay = Relay(_repositories(project, executor))

        def remedy_for(printed: str) -> str:
            if relay.troubles and _NOT_FETCHED.search(printed):
                return f"A repository failed ({'; '.join(relay.troubles)}). {UNREACHABLE}, or see ~/.m2/settings.xml"
            if _NOT_FETCHED.search(printed):
                return "No repository has something that it needs. Name one in ~/.m2/settings.xml"
            return "Try another JDK in `tools`, such as openjdk=11, or other options in `command`"

        tree = with_settings(replace(_with_tools(project), snapshot=project.commit_snapshot, files=files), runtime)
        with relay.listening(layer):
            build.in_sandbox(executor, tree, _PROGRAM, layer, json.dumps(job), remedy_for)
        remove_any(layer / "http")
        if any((layer / part).is_symlink() for part in _PARTS):
            raise build.failure("It left a link where a folder belongs.")
        share_files(layer)

    tools = jdk(runtime).version, build_tool_home(runtime).name, Provisions.of(runtime), guest_folder().name
    name = key_of(project.commit_snapshot, files, job, tools, runtime.env)
    return built("layers", name, _label(project), fill)


def _with_tools(project: Project) -> Environment:
    runtime = project.runtime
    tools, home = jdk(runtime), build_tool_home(runtime)
    interpreter = tools.interpreter(home)
    env = (
        *interpreter.env,
        ("JAVA_HOME", str(tools.programs.parent)),
        (f"MENDGYM_{runtime.runner.upper()}", str(home)),
    )
    return Environment(interpreter=interpreter._replace(env=env), reserves_memory=True, activate="mendgym_java")


def _repositories(project: Project, executor: Executor) -> list[Repository]:
    """The build tool's own, and then those that the project names."""
    runtime = project.runtime
    if runtime.runner == "maven":
        defaults = [central_of(build_tool_home(runtime))]
    else:
        defaults = _gradles_repositories(_with_tools(project).interpreter, executor)
    named = (url for text in files_like(project, BUILD_FILE).values() for url in repositories_in(text))
    return as_the_user_has_them([*defaults, *(Repository("", url) for url in named)])


@lru_cache(maxsize=8)
def _gradles_repositories(interpreter: Interpreter, executor: Executor) -> list[Repository]:
    """Maven Central and the portal for plugins, as Gradle names them to a project that has no code of a stranger."""

    def fill(build: Build, folder: Path) -> None:
        empty = Environment(interpreter=interpreter, reserves_memory=True)
        done = build.in_sandbox(executor, empty, _PROGRAM, folder, json.dumps({"do": "name repositories"}))
        (folder / "repositories.json").write_text(done.report)

    stored = built("layers", key_of(interpreter.mounts, "repositories"), "Gradle's list of repositories", fill)
    return [Repository(*pair) for pair in json.loads((stored / "repositories.json").read_bytes())]


def _top(project: Project) -> str:
    return top_of(project.tree, project.runtime.root, project.runtime.runner)


def _label(project: Project) -> str:
    return f"{project.repo or 'the project'} at {project.commit[:10]}".removesuffix(" at ")
