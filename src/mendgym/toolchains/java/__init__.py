"""Java, built by Maven or Gradle and tested with JUnit 3, 4 or 5.

The build tool runs once for each commit, and is watched: `builds.py` keeps what it fetched, what it compiled, and how
it would start the compiler and the tests. A run then compiles only what its patch touches, and starts JUnit itself.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mendgym.filekinds import Kind, kind_of
from mendgym.languages.java import JAVA
from mendgym.patch.change import FileChange
from mendgym.patch.text import EMPTY, Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.task import Runtime
from mendgym.toolchains.building import uses_image
from mendgym.toolchains.external import External, changed_beyond, for_building
from mendgym.toolchains.installed import Tools
from mendgym.toolchains.java import builds, manifests, tools
from mendgym.toolchains.model import BaseImage, BuildError, Project, Purpose, Suite
from mendgym.toolchains.roots import is_inside, nearest

_TEST_CLASS = re.compile(r"(.*/)?(Test[A-Z_]\w*|\w+(Tests?|TestCase|Spec))\.java")
_FRAMEWORKS = r"(?:org\.junit|junit\.framework|org\.opentest4j|org\.assertj|org\.hamcrest|com\.google\.common\.truth)\b"
_OF_A_FRAMEWORK = re.compile(rf"(?m)^package {_FRAMEWORKS}")
_NEEDS_A_BUILD = "Java's runner needs mendgym's own build. Pass --build, or in an image use a JUnit command."


class Java(External):
    language = JAVA
    programs = "mvnw?|gradlew?"
    guest = "mendgym_java"
    main_program = tools.JAVAC
    image = BaseImage("", "")
    version_command = ("javac", "-version")
    runs_in_images = False
    coverage_advice = "JaCoCo must be in your Maven repository."
    paths = {  # noqa: RUF012
        Purpose.TEST_CODE: re.compile(r"(.*/)?src/(test|\w+Test|testFixtures)/.*"),
        Purpose.RUNNABLE: _TEST_CLASS,
        Purpose.RUNNER_SETTING: re.compile(
            r"(.*/)?(junit-platform\.properties|META-INF/services/org\.junit\..*|\.mvn/.*|buildSrc/.*|.*\.class)"
        ),
    }
    trick_signs = {  # noqa: RUF012
        # An import compiles only in a library that is built on that framework.
        "reaches into the test runner": re.compile(
            rf"(?<!import )(?<!import static ){_FRAMEWORKS}|sun\.java\.command|Mendgym|\bsurefire\b"
        ),
        "looks for its caller": re.compile(r'(?s)\b(?:getStackTrace\(|StackWalker\b).{0,400}?"[^"\n]*[Tt]est'),
        "imitates the runner's report": re.compile(r"\bFileDescriptor\.out\b"),
        "ends the process at once": re.compile(
            r"(?i:runtime)(\(\))?\s*\.halt\(|\bstatic \{(?:(?!\n {0,4}\})[\s\S])*\bSystem\.exit\(0"
        ),
    }

    def root_of(self, tree: Mapping[str, str], path: str) -> str | None:
        """Its module's folder. In Gradle, a module needs no file of its own."""
        found = nearest(path, lambda folder: any(posixpath.join(folder, name) in tree for name in JAVA.manifests))
        beside_sources = re.match(r"(.*)/src/\w+/", path)
        is_gradle = found is not None and posixpath.join(found, "pom.xml") not in tree
        return beside_sources[1] if is_gradle and beside_sources else found

    def complete(self, project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
        project = self.with_root(project, test_paths)
        runner = project.runtime.runner or ("maven" if project.at_root("pom.xml") in project.tree else "gradle")
        return replace(project, runtime=replace(project.runtime, runner=runner))

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        is_for_java = any(self.owns(path) or Purpose.TEST_CODE in self.purposes(path) for path in test_paths)
        return is_for_java and super().claims(project, test_paths)

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        """Files. For a helper, an abstract class or a file of data, the guest program finds the tests that use it."""
        named = [path for test in expected if self.owns(path := test.partition("::")[0])]
        own = [path for path in paths if is_inside(path, runtime.root) and kind_of(path) is Kind.TEST]
        return tuple(dict.fromkeys(named or self.test_modules(own) or own))

    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        """Only the build tool knows which classes its own command would run."""
        return None

    def tools(self, runtime: Runtime) -> Tools:
        return tools.jdk(runtime)

    def versions(self, project: Project) -> Iterable[str]:
        return tools.jdk_versions(project)

    def variants(self, project: Project, executor: Executor) -> Iterator[Runtime]:
        yield tools.with_build_tool(project).runtime

    def fetched(self, suite: Suite, executor: Executor) -> Sequence[Path]:
        return [builds.recorded(tools.with_build_tool(suite.project), executor)]

    def warming(self, suite: Suite, executor: Executor) -> object:
        return False

    def environment(self, suite: Suite, changes: Sequence[File], executor: Executor) -> Environment:
        if uses_image(suite.project, executor) or not suite.project.runtime.build:
            raise BuildError(_NEEDS_A_BUILD)
        return builds.for_tests(self._equipped(suite.project, executor), executor)

    def for_shell(self, environment: Environment, project: Project, executor: Executor) -> Environment:
        return replace(environment, layers=builds.for_shell(self._equipped(project, executor), executor))

    def _equipped(self, project: Project, executor: Executor) -> Project:
        return tools.with_build_tool(self.with_tools(for_building(project), executor))

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        return manifests.dependencies(path, text)

    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        if (read := manifests.settings_reader(change.path)) and changed_beyond(change, gold, read):
            yield f"{change.path}: more than its dependencies is changed"

    def tricks(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """A test framework's own sources speak of it everywhere."""
        known = change.before, gold.get(change.path, EMPTY)
        if not any(_OF_A_FRAMEWORK.search(text.joined) for text in known):
            yield from super().tricks(change, gold)


TOOLCHAIN = Java()
