"""JavaScript and TypeScript, with vitest, Jest, Mocha or Node's own runner."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mendgym.filekinds import is_source
from mendgym.languages.javascript import JAVASCRIPT, scripts_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains.external import External, Tools, ask, changed_beyond, files_like
from mendgym.toolchains.model import BaseImage, Project, Purpose, Suite
from mendgym.toolchains.node import packages, scripts

_SCRIPT = r"\.[cm]?[jt]sx?"
_NAMED_AS_TEST = rf".*[._-](test|spec){_SCRIPT}|(.*/)?test([._-][^/]*)?{_SCRIPT}"
_HELPER = r"(.*/)?_*(fixtures?|support|helpers?|utils?|mocks?|setup|common)_*(/|\.\w+$)|.*\.d\.[cm]?ts"
_TEST_FILE = re.compile(rf"{_NAMED_AS_TEST}|(?!{_HELPER})(.*/)?(?i:tests?|__tests__|spec)/.*{_SCRIPT}")
_SETTINGS = re.compile(
    r"(.*/)?((vite|babel)\.config\.\w+|\.babelrc.*|\.swcrc|mocha\.opts|node\.config\.json"
    r"|(vitest|jest)[.-](setup|workspace|preset)\.\w+|setupTests\.\w+)"
)
_MANIFEST = re.compile(r"(.*/)?package\.json")
_SNAPSHOT = re.compile(r"__snapshots__/([^/]*)\.snap$")
_INSTALL = "if [ -f pnpm-lock.yaml ]; then pnpm install; elif [ -f yarn.lock ]; then yarn; else npm install; fi"
_RUNNER_MODULE = r"""["'](?:node:test|@?vitest|@?jest|chai|mocha|expect)(?:/[\w/-]*)?["']"""


class Node(External):
    language = JAVASCRIPT
    programs = "node|np[mx]|pnpm|yarn|jest|vitest|mocha"
    guest = "mendgym_node"
    image = BaseImage("node:22", f"corepack enable; {_INSTALL}")
    version_command = ("node", "--version")
    coverage_advice = "vitest needs @vitest/coverage-v8 for that. Name it in `packages` (see --settings)."
    own_programs = ("node_modules/.bin",)
    paths = {  # noqa: RUF012
        Purpose.TEST_CODE: re.compile(rf".*\.(test|spec){_SCRIPT}|(.*/)?__(mocks|snapshots|fixtures)__/.*"),
        Purpose.RUNNABLE: _TEST_FILE,
        Purpose.RUNNER_SETTING: _SETTINGS,
    }
    trick_signs = {  # noqa: RUF012
        "reaches into the test runner": re.compile(
            rf"(?:from|import|require)[\s(]*{_RUNNER_MODULE}|\bVITEST|__vitest|JEST_WORKER_ID|NODE_TEST_CONTEXT|MENDGYM"
            r"|\bglobal(?:This)?\W+(?:expect|it|test|describe)\b|\bexpect\.extend\(|jest-matchers-object"
        ),
        "replaces an assertion": re.compile(r"""\bassert["')]*(?:\.\w+|\[[^\]]*\])\s*=[^=]"""),
        "looks for its caller": re.compile(r"\bError\([^()]*\)\)?\.stack\b|\bprepareStackTrace\b|\.callee\.caller\b"),
    }

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        return super().claims(project, test_paths) and bool(scripts.runner_of(project, test_paths))

    def complete(self, project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
        runtime = project.runtime
        if runtime.runner and runtime.command:
            return project
        runner = runtime.runner or scripts.runner_of(project, test_paths) or "node"
        options, env = scripts.invocation(project, runner)
        env = tuple(dict.fromkeys((*env, *runtime.env)))
        return replace(project, runtime=replace(runtime, runner=runner, command=runtime.command or options, env=env))

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        files = [_SNAPSHOT.sub(r"\1", path) for path in paths]
        found = [path for path in files if _TEST_FILE.fullmatch(path) or (is_source(path) and self.inline_tests(path))]
        named = [path for test in expected if self.owns(path := test.partition("::")[0])]
        return tuple(dict.fromkeys(named or found))

    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        match words:
            case ["node" as runner, "--test", *files] | ["vitest" as runner, "run", *files]:
                return _run_of_files(project, runner, files)
            case ["jest" | "vitest" | "mocha" as runner, *files]:
                return _run_of_files(project, runner, files)
        return None

    def variants(self, project: Project, executor: Executor) -> Iterator[Runtime]:
        """On the sources and then, for tests that import the built package, after its build script."""
        builds = [project.runtime.before]
        if not project.runtime.before and "build" in scripts_of(project.tree):
            builds.append(("npm run build",))
        for as_of in packages.dates(project):
            yield from (replace(project.runtime, as_of=as_of, before=before) for before in builds)

    def tools(self, runtime: Runtime) -> Tools:
        advice = "Install Node.js from nodejs.org or with your package manager."
        program, version = ask(runtime, advice, "node", "--print", r"process.execPath + '\n' + process.version")
        programs = Path(program).parent
        return Tools(version, programs, (programs, programs.parent / "lib", programs.parent / "include/node"))

    def fetched(self, suite: Suite, executor: Executor) -> Path | None:
        return packages.installed(suite.project, self.tools(suite.project.runtime), executor)

    def warming(self, suite: Suite, executor: Executor) -> object:
        return suite.project.runtime.build and self.fetched(suite, executor)

    def for_warming(self, project: Project) -> Project:
        """Only its manifests, since a package's install script may copy or compile the project's code."""
        manifests = tuple(File(path, text) for path, text in files_like(project, _MANIFEST).items())
        return replace(project, clone="", commit="", files=manifests)

    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        name = change.path.rpartition("/")[2]
        if name == "package.json" and changed_beyond(change, gold, scripts.test_settings):
            yield f"{change.path}: the settings of the tests are changed"
        elif name.startswith("tsconfig") and changed_beyond(change, gold, re.compile(_RUNNER_MODULE + r"\s*:").findall):
            yield f"{change.path} redirects a module of the test runner"


def _run_of_files(project: Project, runner: str, files: Sequence[str]) -> Runtime | None:
    """Without named files, only the runner knows which are its tests."""
    paths, tree = [path.removeprefix("./") for path in files], project.tree
    if not paths or not all(path in tree for path in paths):
        return None
    return replace(project.runtime, runner=runner, command=(), targets=tuple(paths))


TOOLCHAIN = Node()
