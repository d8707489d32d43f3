"""What Node, Go, Rust and Java share: their own tools run the tests, on layers that were fetched and built before."""

import json
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from mendgym.encoding import encode
from mendgym.languages import language_of
from mendgym.languages.javascript import scripts_of
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.patch.text import EMPTY, Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Environment, File
from mendgym.store.cache import key_of
from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.building import Build, built, in_image, uses_image
from mendgym.toolchains.inline import with_tests_of
from mendgym.toolchains.installed import Program, Tools, sets_path
from mendgym.toolchains.model import BaseImage, BuildError, Command, Project, Suite, Toolchain
from mendgym.toolchains.provisions import Provisions, with_settings
from mendgym.toolchains.roots import most_common
from mendgym.toolchains.supplies import install_supplies

_COMMENT = re.compile(r"(?m)(^|\s)//.*|^[ \t]*/\*(?s:.*?)\*/")
_SHELL_SYNTAX = re.compile(r"[;&|<>$`*\n]")
_VERSION = re.compile(r"(go|v|rustc |javac )\d+(\.\d+[\w.-]*|\b)")


class External(Toolchain):
    measures_alone = True
    repeats_in_one_run = True
    guest: str
    """The guest module that runs the tests."""
    main_program: Program
    image: BaseImage
    version_command: tuple[str, ...]
    """It prints the tools' version."""
    own_programs: tuple[str, ...] = ()
    """Folders of the project that go on PATH."""
    trick_signs: Mapping[str, re.Pattern[str]]
    """Each counts only where a patch adds it to a file that it `owns`, and the gold does not."""

    @abstractmethod
    def tools(self, runtime: Runtime) -> Tools:
        """Raises `BuildError`, with how to get them, if they are not installed and cannot be fetched."""

    @abstractmethod
    def versions(self, project: Project) -> Iterable[str]:
        """Those of the main program to try, the likeliest first. An empty one stands for this machine's."""

    @abstractmethod
    def root_of(self, tree: Mapping[str, str], path: str) -> str | None:
        """The folder of the project that a test file belongs to. None if it belongs to none in this language."""

    @abstractmethod
    def fetched(self, suite: Suite, executor: Executor) -> Sequence[Path]:
        """The layers with the project's dependencies, if it has any. None of their code has run."""

    @abstractmethod
    def warming(self, suite: Suite, executor: Executor) -> object:
        """What, besides the tools, decides what the guest program builds of the dependencies. False for nothing."""

    @abstractmethod
    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        """How our runner can run the very tests that a user's command would. None if it cannot."""

    def standard_library(self, runtime: Runtime) -> Project | None:
        """If that has to be compiled: a project that uses nothing else, and whose build all projects share."""
        return None

    def compiles_own_code(self, project: Project) -> bool:
        """Whether the guest program can compile a commit ahead, so that a run compiles only what its patch touches."""
        return False

    def for_warming(self, project: Project) -> Project:
        """What the guest program may see of the project while it builds ahead."""
        return project

    def variants(self, project: Project, executor: Executor) -> Iterator[Runtime]:
        """Ways to run the tests, cheapest first."""
        yield project.runtime

    def complete(self, project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
        project = self.with_root(project, test_paths)
        return replace(project, runtime=replace(project.runtime, runner=self.language.runners[0]))

    def with_root(self, project: Project, test_paths: Sequence[str]) -> Project:
        if not project.may_choose_root:
            return project
        return replace(project, runtime=replace(project.runtime, root=self._root_for(project, test_paths) or ""))

    def _root_for(self, project: Project, test_paths: Sequence[str]) -> str | None:
        own = [*filter(self.owns, test_paths)] or test_paths
        return most_common(map(partial(self.root_of, project.tree), own))

    def program(self, runtime: Runtime) -> str:
        return f"{self.guest}.py"

    def base_image(self, runtime: Runtime, folder: Path) -> BaseImage:
        place = self.installed_in(runtime, folder)
        return self.image._replace(install=f"cd {shlex.quote(place)}; {self.image.install}") if place else self.image

    def installed_in(self, runtime: Runtime, tree: Path) -> str:
        """The folder in which an image fetches the dependencies."""
        return runtime.root

    def in_checkout(self, project: Project, folder: Path) -> Project:
        project = replace(project, runtime=Runtime(build=True), repo=folder.name)
        return self.complete(project, (), self.test_modules(project.tree))

    def read_command(self, project: Project, command: str, folder: Path) -> Command:
        """It is read test by test only if our runner would run the very same tests. If not, its exit code counts."""
        runtime, words = project.runtime, shlex.split(command)
        if "{report}" in command:
            return Command(runtime, replace(runtime, command=tuple(words)))
        if not _SHELL_SYNTAX.search(command):
            without_npx = words[1:] if words[:1] == ["npx"] else words
            if reported := self.reported_run(project, without_npx):
                return Command(runtime, reported)
            command = _with_npm(project, words) or command
        return Command(runtime, argv=("sh", "-c", command))

    def choices(self, project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
        for equipped in self._under_each_version(project, executor):
            version = self._version(equipped, executor)
            yield from (replace(runtime, tools_version=version) for runtime in self.variants(equipped, executor))

    def with_tools(self, project: Project, executor: Executor) -> Project:
        """With the version that the project asks for, if no validation has chosen one."""
        return project if project.is_validated else next(self._under_each_version(project, executor))

    def _under_each_version(self, project: Project, executor: Executor) -> Iterator[Project]:
        """Those that can be had. If none can, the machine's own is tried, or its lack is told."""
        runtime, program = project.runtime, self.main_program
        is_open = runtime.build and not (
            program.spec_in(runtime) or sets_path(runtime) or uses_image(project, executor)
        )
        versions = dict.fromkeys(self.versions(project) if is_open else ())
        has_any = False
        for spec in (f"{program.package}={version}" if version else "" for version in versions):
            if conda.is_available(spec) if spec else program.on_path(runtime):
                has_any = True
                yield replace(project, runtime=replace(runtime, tools=(*runtime.tools, *filter(None, [spec]))))
        if not has_any:
            yield project

    def version_difference(self, project: Project, executor: Executor) -> str:
        validated = project.runtime.tools_version
        if validated and (present := self._version(project, executor)) != validated:
            return f"The task was validated with {validated}, and its tests run here with {present}."
        return ""

    def _version(self, project: Project, executor: Executor) -> str:
        """Of the tools that would run the tests: the image's, or else this machine's. Raises `BuildError`."""
        if uses_image(project, executor):
            install_supplies(project.runtime.supplies)
            image = with_settings(in_image(project, executor.settings), project.runtime)
            printed = executor.run(replace(image, reserves_memory=True), self.version_command).output
        else:
            printed = self.tools(project.runtime).version
        if not (found := _VERSION.search(printed)):
            raise BuildError(f"`{shlex.join(self.version_command)}` does not print a version: {printed.strip()}")
        return found[0]

    def has_project_for(self, project: Project, test_paths: Sequence[str]) -> bool:
        return self._root_for(project, test_paths) is not None

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        if any(language_of(path) is PYTHON for path in test_paths) or not self.has_project_for(project, test_paths):
            return False
        return bool(self.targets(self.complete(project, (), test_paths).runtime, test_paths))

    def environment(self, suite: Suite, changes: Sequence[File], executor: Executor) -> Environment:
        project = for_building(suite.project)
        if uses_image(project, executor):
            return replace(in_image(project, executor.settings), reserves_memory=True, activate=self.guest)
        project = self.with_tools(project, executor)
        return self._built_environment(replace(suite, project=project), executor)

    def _built_environment(self, suite: Suite, executor: Executor) -> Environment:
        project, runtime = suite.project, suite.project.runtime
        tools, fetched = self.tools(runtime), self.fetched(suite, executor) if runtime.build else []
        found = Environment(
            interpreter=tools.interpreter(),
            snapshot=project.snapshot,
            layers=[layer.name for layer in fetched],
            search_paths={"PATH": self.own_programs},
            reserves_memory=True,
            activate=self.guest,
        )
        if plain := self.standard_library(runtime):
            job = {"warm": True, "targets": (), "command": plain.runtime.command}
            built_once = self._with_layer(replace(found, layers=[]), plain, executor, job, (tools.version, job))
            found = replace(found, layers=[*built_once.layers, *found.layers])
        if shared := self.warming(suite, executor):
            shown = self.for_warming(project)
            job = {"warm": True, "targets": suite.targets, "command": shown.runtime.command}
            found = self._with_layer(found, shown, executor, job, (tools.version, shared))
        if runtime.setup:
            job = {"setup": runtime.setup}
            found = self._with_layer(
                found, project, executor, job, (runtime.setup, found.layers, found.snapshot, project.files)
            )
        # Every injected bug would need a layer of its own, since the commit's holds the right code.
        if self.compiles_own_code(project) and project.clone and not project.laid_files:
            test_files = [file.path for file in suite.tests if file.text is not None]
            if targets := suite.warmed or self.targets(runtime, test_files):
                job = {"precompile": True, "targets": sorted(targets), "command": runtime.command, "listed": ()}
                found = self._with_layer(
                    found, replace(project, files=()), executor, job, (job, found.layers, found.snapshot)
                )
        return found

    def _with_layer(
        self, base: Environment, project: Project, executor: Executor, job: Mapping[str, object], key: object
    ) -> Environment:
        """With a further layer, which the guest program fills by doing `job` in the project's tree."""
        runtime = project.runtime
        job = {**job, "root": runtime.root, "added": runtime.added_packages}

        def fill(build: Build, folder: Path) -> None:
            tree = replace(base, snapshot=project.snapshot, files=project.files)
            environment = with_settings(tree, project.runtime)
            build.in_sandbox(executor, environment, ["python", self.program(project.runtime)], folder, json.dumps(job))

        # The guest programs decide what a layer holds, so a layer that other ones filled is not used. The sandboxes
        # that cover paths all give the tree the same one.
        maker = guest_folder().name, executor.capabilities.covers_paths
        name = key_of(project.repo, key, runtime.root, runtime.env, Provisions.of(runtime), maker)
        layer = built("layers", name, f"the build cache of {project.repo or 'the project'}", fill)
        return replace(base, layers=[layer.name, *base.layers])

    def tricks(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        if not (change.target and self.owns(change.target)):
            return
        texts = change.before, change.after, gold.get(change.target, EMPTY)
        before, after, fixed = (self._code(text.joined, change.target) for text in texts)
        for trick, sign in self.trick_signs.items():
            if len(sign.findall(after)) > max(len(sign.findall(text)) for text in (before, fixed)):
                yield f"{change.target} {trick}"

    def _code(self, text: str, path: str) -> str:
        marker = self.inline_tests(path)
        return _COMMENT.sub("", with_tests_of(text, "", path, marker) if marker else text)


def for_building(project: Project) -> Project:
    """The words of a JUnit command are no options for that."""
    runtime = project.runtime
    return replace(project, runtime=replace(runtime, command=())) if runtime.takes_report_path else project


def _with_npm(project: Project, words: Sequence[str]) -> str:
    """A command that has Yarn or pnpm start a script, given to npm instead, which every environment has."""
    match words:
        case ["yarn" | "pnpm", "run", script, *arguments] | ["yarn" | "pnpm", script, *arguments]:
            if script in scripts_of(project.tree):
                return shlex.join(["npm", "run", script, "--", *arguments])
    return ""


@lru_cache(maxsize=64)
def files_like(project: Project, pattern: re.Pattern[str]) -> dict[str, str]:
    tree = project.tree
    return {path: tree[path] for path in sorted(filter(pattern.fullmatch, tree))}


def write_tree(folder: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        if not (folder / path).resolve().is_relative_to(folder.resolve()):
            raise BuildError(f"The project has the unsafe path {path!r}.")
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(encode(text))


def changed_beyond(change: FileChange, gold: Mapping[str, Text], read: Callable[[str], object]) -> bool:
    """Whether what `read` makes of a file is neither the base's nor the gold's. It gives None for a broken file."""
    allowed = (read(text.joined) for text in (change.before, gold.get(change.path, change.before)))
    return read(change.after.joined) not in (None, *allowed)
