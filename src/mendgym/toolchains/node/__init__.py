"""JavaScript and TypeScript, with vitest, Jest, Mocha, Node's own runner or one that prints TAP."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mendgym.encoding import decode
from mendgym.filekinds import is_source
from mendgym.languages.javascript import JAVASCRIPT, manifest_table, scripts_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains.external import External, changed_beyond, files_like
from mendgym.toolchains.installed import Tools
from mendgym.toolchains.model import BaseImage, Project, Purpose, Suite
from mendgym.toolchains.node import packages, scripts, workspaces
from mendgym.toolchains.node.manifests import LEFT_OUT
from mendgym.toolchains.node.versions import versions_for
from mendgym.toolchains.roots import folders_above, is_inside

_SCRIPT = r"\.[cm]?[jt]sx?"
_NAMED_AS_TEST = rf".*[._-](test|spec){_SCRIPT}|(.*/)?test([._-][^/]*)?{_SCRIPT}"
_HELPER = r"(.*/)?_*(fixtures?|support|helpers?|utils?|mocks?|setup|common)_*(/|\.\w+$)|.*\.d\.[cm]?ts"
_TEST_FILE = re.compile(rf"{_NAMED_AS_TEST}|(?!{_HELPER})(.*/)?(?i:tests?|__tests__|spec)/.*{_SCRIPT}")
_SETTINGS = re.compile(
    r"(.*/)?((vite|babel)\.config\.\w+|\.babelrc.*|\.swcrc|mocha\.opts|node\.config\.json"
    r"|ava\.config\.\w+|\.taprc|jasmine\.(json|m?js)|(vitest|jest)[.-](setup|workspace|preset)\.\w+|setupTests\.\w+)"
)
_MANIFEST = re.compile(r"(.*/)?package\.json")
_SNAPSHOT = re.compile(r"__snapshots__/([^/]*)\.snap$")
_INSTALL = "if [ -f pnpm-lock.yaml ]; then pnpm install; elif [ -f yarn.lock ]; then yarn; else npm install; fi"
_RUNNER_MODULE = r"""["'](?:node:test|@?vitest|@?jest|chai|mocha|expect|ava|uvu|tape?|qunit|jasmine)(?:/[\w/-]*)?["']"""


class Node(External):
    language = JAVASCRIPT
    programs = "node|np[mx]|pnpm|yarn|jest|vitest|mocha|ava|uvu|tape?|qunit|jasmine"
    guest = "mendgym_node"
    main_program = packages.NODE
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
        "imitates the runner's report": re.compile(
            r"""\b(?:console\.log|stdout\.write)\(\s*["'`](?:\\n)?"""
            r"(?:(?:not )?ok (?:\d+|\$\{[^}]*\}) - |1\.\.\d+(?:\\n)?\W\))"
        ),
        "replaces an assertion": re.compile(r"""\bassert["')]*(?:\.\w+|\[[^\]]*\])\s*=[^=]"""),
        "looks for its caller": re.compile(r"\bError\([^()]*\)\)?\.stack\b|\bprepareStackTrace\b|\.callee\.caller\b"),
    }

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        if not super().claims(project, test_paths):
            return False
        return bool(scripts.runner_of(self.with_root(project, test_paths), test_paths))

    def root_of(self, tree: Mapping[str, str], path: str) -> str | None:
        return scripts.root_of(tree, path)

    def installed_in(self, runtime: Runtime, tree: Path) -> str:
        paths = (posixpath.join(folder, name) for folder in folders_above(runtime.root) for name in workspaces.LISTS)
        texts = {path: decode((tree / path).read_bytes()) for path in paths if (tree / path).is_file()}
        return workspaces.top_of(Project(runtime, tuple(File(*pair) for pair in texts.items())))

    def versions(self, project: Project) -> Iterator[str]:
        return versions_for(project, self.main_program.installed_version("--version"))

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        """Those from the registry."""
        tables = (manifest_table(text, kind) for kind in workspaces.KINDS if _MANIFEST.fullmatch(path))
        wanted = {name: version for table in tables for name, version in table.items()}
        return {name: f"{name}@{version}" for name, version in wanted.items() if not re.search(r"[:/]", version)}

    def complete(self, project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
        if project.runtime.runner and project.runtime.command:
            return project
        project = self.with_root(project, test_paths)
        runtime = project.runtime
        runner = runtime.runner or scripts.runner_of(project, test_paths) or "node"
        options, env = scripts.invocation(project, runner)
        env = tuple(dict.fromkeys((*env, *runtime.env)))
        return replace(project, runtime=replace(runtime, runner=runner, command=runtime.command or options, env=env))

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        files = [_SNAPSHOT.sub(r"\1", path) for path in paths]
        found = [path for path in files if _TEST_FILE.fullmatch(path) or (is_source(path) and self.inline_tests(path))]
        named = [path for test in expected if self.owns(path := test.partition("::")[0])]
        return tuple(dict.fromkeys(named or (path for path in found if is_inside(path, runtime.root))))

    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        match words:
            case ["node" as runner, "--test", *files] | ["vitest" as runner, "run", *files]:
                return _run_of_files(project, runner, files)
            case ["jest" | "vitest" | "mocha" as runner, *files]:
                return _run_of_files(project, runner, files)
        return None

    def variants(self, project: Project, executor: Executor) -> Iterator[Runtime]:
        """On the sources and then, for tests that import a built package, after the siblings' builds and its own."""
        runtime = project.runtime
        builds = [runtime.before]
        if not runtime.before:
            places = (
                posixpath.relpath(one or ".", runtime.root or ".") for one in workspaces.siblings_to_build(project)
            )
            builds.append(siblings := tuple(f"cd {shlex.quote(place)} && npm run build" for place in places))
            builds += [(*siblings, "npm run build")] if "build" in scripts_of(project.tree, runtime.root) else []
        for as_of in packages.dates(project):
            yield from (replace(runtime, as_of=as_of, before=before) for before in dict.fromkeys(builds))

    def packages_refused(self, project: Project, printed: str) -> list[str]:
        return [f"{name}@{LEFT_OUT}" for name in packages.refused_tools(project, printed)]

    def tools(self, runtime: Runtime) -> Tools:
        return packages.node_for(runtime)

    def fetched(self, suite: Suite, executor: Executor) -> Sequence[Path]:
        return packages.installed(suite.project, executor)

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
