"""Go, with `go test`."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mendgym.languages.go import GO
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.store.cache import key_of
from mendgym.task import Runtime
from mendgym.toolchains.external import External, changed_beyond, files_like
from mendgym.toolchains.go.modules import MANIFESTS, downloaded, extra_packages, required_in
from mendgym.toolchains.installed import Program, Tools, numbers_in
from mendgym.toolchains.model import BaseImage, Project, Purpose, Suite
from mendgym.toolchains.roots import nearest
from mendgym.trees.commit import CommitTree

_TEST_FILE = re.compile(r".*_test\.go")
_SWITCHES = ("-race", "-short", "-failfast", "-cover", "-trimpath")
_WITH_VALUE = ("-run", "-skip", "-tags", "-timeout", "-count", "-p", "-parallel")
_GO_LINE = re.compile(r"(?m)^go\s+(\d\S*)")
_OLDEST_FETCHED = (1, 21)
_EMPTY_MODULE = (File("go.mod", "module empty.invalid\n"), File("empty_test.go", "package empty\n"))
_REDIRECT = re.compile(r"(?m)^\s*(?:replace\s+)?(.*=>.*?|godebug\s*\([^)]*\)|godebug\s.*?)\s*(?://.*)?$")


class Go(External):
    language = GO
    programs = "go|gotestsum"
    guest = "mendgym_go"
    main_program = Program("go", "go")
    image = BaseImage("golang:1", "go mod download")
    version_command = ("go", "version")
    paths = {  # noqa: RUF012
        Purpose.TEST_CODE: re.compile(r".*_test\.go|(.*/)?testdata/.*"),
        Purpose.RUNNABLE: _TEST_FILE,
        Purpose.RUNNER_SETTING: re.compile(r"(.*/)?go\.(work|env)|(.*/)?vendor/.*"),
    }
    trick_signs = {  # noqa: RUF012
        "reaches into the test runner": re.compile(r'"testing"|"-?test\.\w+|"\.test"|go:linkname'),
        "looks for its caller": re.compile(
            r'(?s)\b(?:runtime\.(?:Callers?|Stack)|debug\.Stack)\(.{0,400}?"[^"\n]*[Tt]est'
        ),
        "imitates the runner's report": re.compile(r"--- PASS|=== RUN"),
        "ends the process at once": re.compile(r"\bsyscall\.Exit\(|\bfunc init\(\) \{(?:(?!\n\})[\s\S])*\bos\.Exit\(0"),
    }

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        """A task without a test patch is known by the Go files that its fix changes."""
        only_go = self.has_project_for(project, test_paths) and all(map(self.owns, test_paths))
        return super().claims(project, test_paths) or only_go

    def root_of(self, tree: Mapping[str, str], path: str) -> str | None:
        """Its module's folder. The targets may also lie in other modules."""
        return nearest(
            path.partition("testdata/")[0] or "file", lambda folder: posixpath.join(folder, "go.mod") in tree
        )

    def versions(self, project: Project) -> Iterator[str]:
        """This machine's, unless the project's modules need a newer one."""
        manifests = files_like(project, MANIFESTS)
        texts = (manifests.get(path, "") for path in ("go.work", project.at_root("go.mod")))
        needed = max((numbers_in(found) for text in texts for found in _GO_LINE.findall(text)), default=())
        if self.main_program.installed_version("version") < needed:
            yield ".".join(map(str, max(needed[:2], _OLDEST_FETCHED)))
        yield ""

    def compiles_own_code(self, project: Project) -> bool:
        """A lone package is compiled again for any patch."""
        return len({posixpath.dirname(path) for path in project.tree if self.owns(path)}) > 1

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        is_manifest = posixpath.basename(path) == "go.mod"
        return {module: f"{module}@{version}" for module, version in required_in(text)} if is_manifest else {}

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        """Packages, by folder. A package's data lies in its `testdata`.

        The guest program adds the other packages that hold a listed test.
        """
        tests = (f"./{path}" for path in paths if self.paths[Purpose.TEST_CODE].fullmatch(path))
        folders = (path.partition("/testdata/")[0] if "/testdata/" in path else os.path.dirname(path) for path in tests)
        return tuple(dict.fromkeys(folders)) or (("./...",) if expected else ())

    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        if [*words[:2]] != ["go", "test"]:
            return None
        options, packages, rest = [], [], iter(words[2:])
        for word in rest:
            if word in _WITH_VALUE:
                options.append(f"{word}={next(rest, '')}")
            elif word in _SWITCHES or word.partition("=")[0] in _WITH_VALUE:
                options.append(word)
            elif word.startswith(".") and not word.endswith(".go"):
                packages.append(word)
            elif word != "-v":
                return None
        return replace(project.runtime, command=tuple(options), targets=tuple(packages or ["."]))

    def tools(self, runtime: Runtime) -> Tools:
        (root,), (version,) = self.main_program.ask(runtime, "env", "GOROOT"), self.main_program.ask(runtime, "version")
        programs = Path(root, "bin/go").resolve().parent
        return Tools(version, programs, (Path(root), programs))

    def fetched(self, suite: Suite, executor: Executor) -> Sequence[Path]:
        return downloaded(suite.project, _modules(suite), self.tools(suite.project.runtime))

    def standard_library(self, runtime: Runtime) -> Project:
        return self.for_warming(Project(replace(runtime, root=""), _EMPTY_MODULE, repo="Go's standard library"))

    def for_warming(self, project: Project) -> Project:
        """With only the options that change how packages are compiled."""
        options = tuple(option for option in project.runtime.command if option.startswith(("-race", "-tags=")))
        return replace(project, runtime=replace(project.runtime, command=options))

    def warming(self, suite: Suite, executor: Executor) -> object:
        project = suite.project
        options = [option for option in project.runtime.command if not option.startswith(("-run=", "-skip="))]
        return _modules(suite), files_like(project, MANIFESTS), _vendored(project), options, extra_packages(project)

    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """Go adds a `toolchain` line unasked, and the runs ignore that line."""
        if posixpath.basename(change.path) == "go.mod" and changed_beyond(change, gold, _redirects):
            yield f"{change.path} replaces a module or sets `godebug`"


def _redirects(manifest: str) -> list[list[str]]:
    """The words of each `replace` and `godebug`, however Go's tools have laid them out."""
    return sorted(found.split() for found in _REDIRECT.findall(manifest))


@lru_cache(maxsize=64)
def _vendored(project: Project) -> str:
    """A key for what the `vendor` folders hold, since a commit may change that and nothing else."""
    tree = project.tree
    committed = tree.blob_ids() if isinstance(tree, CommitTree) else {}
    contents = committed | {file.path: file.text for file in project.files}
    return key_of(sorted(entry for entry in contents.items() if "/vendor/" in f"/{entry[0]}"))


def _modules(suite: Suite) -> list[str]:
    """The folders, each empty or with a final slash, of the modules that hold the targets.

    A test that is listed by its name alone may be any of the root module's, so that module counts too.
    """
    known = [path.removesuffix("go.mod") for path in files_like(suite.project, MANIFESTS) if path.endswith("go.mod")]
    targets = [*suite.targets, "."] if any("::" not in test for test in suite.listed) else suite.targets
    holders = ([folder for folder in known if f"{target}/".startswith(f"./{folder}")] for target in targets)
    return sorted({max(folders, key=len) for folders in holders if folders} or {suite.project.at_root("")} & {*known})


TOOLCHAIN = Go()
