"""Rust, with `cargo test`."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mendgym.languages.rust import RUST
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.task import Runtime
from mendgym.toolchains.external import External, changed_beyond, files_like
from mendgym.toolchains.installed import Program, Tools, numbers_in
from mendgym.toolchains.model import BaseImage, Project, Purpose, Suite
from mendgym.toolchains.roots import is_inside
from mendgym.toolchains.rust import crates, manifests

_TEST_FILE = re.compile(r"(.*/)?tests/[^/]*\.rs")
_SETTINGS = re.compile(r"(.*/)?\.cargo/config(\.toml)?")
_SWITCHES = ("--all-features", "--no-default-features", "--release", "--offline", "--locked")
_WITHOUT_EFFECT = ("--workspace", "--all", "-q", "--quiet", "--no-fail-fast")
_DOCTEST = re.compile(r"(?m)^\s*(//[/!]|\*).*(```|~~~)|^\s*//[/!] {5}\S|doc = include_str!")
_NEEDED_VERSION = re.compile(r"""(?m)^\s*rust-version\s*=\s*["'](\d+\.\d+)""")
_OLDEST_FETCHED = (1, 85)
_DISK_MB = 4_096  # what a workspace's own crates take to build


class Rust(External):
    language = RUST
    programs = "cargo"
    guest = "mendgym_cargo"
    main_program = Program("rustc", "rust")
    image = BaseImage("rust:1", "cargo fetch")
    version_command = ("rustc", "--version")
    coverage_advice = "`rustup component add llvm-tools` brings the tools for that."
    paths = {  # noqa: RUF012
        Purpose.TEST_CODE: _TEST_FILE,
        Purpose.RUNNABLE: _TEST_FILE,
        Purpose.RUNNER_SETTING: _SETTINGS,
    }
    trick_signs = {  # noqa: RUF012
        "redefines an assertion": re.compile(r"(macro_rules!|\bas)\s+((debug_)?assert(_eq|_ne)?|panic)\b"),
        "behaves differently under test": re.compile(r"\bcfg!\(\s*test\b|\bcfg(_attr)?\(\s*not\(\s*test\b"),
        "looks for its caller": re.compile(r'(?s)(?:\bBacktrace::|current\(\)\s*\.name\(|Location::caller).{0,400}?"'),
        "imitates the runner's report": re.compile(r"\.\.\. ok\b|test result: "),
        "runs before the tests": re.compile(r"\.init_array|\.ctors|__mod_init_func|\bctor\b"),
    }

    def root_of(self, tree: Mapping[str, str], path: str) -> str | None:
        return manifests.workspace_of(tree, path)

    def versions(self, project: Project) -> Iterator[str]:
        """This machine's, unless the project needs a newer one."""
        texts = manifests.of_workspace(project).values()
        needed = max((numbers_in(found) for text in texts for found in _NEEDED_VERSION.findall(text)), default=(1,))
        if self.main_program.installed_version("--version") < needed:
            yield ".".join(map(str, max(needed, _OLDEST_FETCHED)))
        yield ""

    def compiles_own_code(self, project: Project) -> bool:
        return project.runtime.build

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        return manifests.dependencies(text) if posixpath.basename(path) == "Cargo.toml" else {}

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        """Files. The guest program asks Cargo which of its targets they belong to, and which hold the listed tests."""
        named = (test.partition("::")[0] for test in expected)
        files = (path for path in (*paths, *named) if self.owns(path) or "/tests/" in f"/{path}")
        own = tuple(path for path in dict.fromkeys(files) if is_inside(path, runtime.root))
        return own or ((posixpath.join(runtime.root, "Cargo.toml"),) if expected else ())

    def reported_run(self, project: Project, words: Sequence[str]) -> Runtime | None:
        """Our runner tests every package of a workspace, and runs no doctest."""
        arguments, tree = words[2:], project.tree
        if [*words[:2]] != ["cargo", "test"] or not {*arguments} <= {*_SWITCHES, *_WITHOUT_EFFECT}:
            return None
        if "[workspace" in tree.get("Cargo.toml", "") and not {"--workspace", "--all"} & {*arguments}:
            return None
        sources = [*filter(self.owns, tree)]
        if any(_DOCTEST.search(tree[path]) for path in sources):
            return None
        options = [word for word in arguments if word in _SWITCHES]
        return replace(project.runtime, command=tuple(options), targets=tuple(sources))

    def variants(self, project: Project, executor: Executor) -> Iterator[Runtime]:
        """With all features, and then with the default ones. If the project has no lock file, the task gets one.

        The project's own `rustflags` may need a linker or a compiler that is not here, so they are dropped last.
        """
        runtime = project.runtime
        if runtime.build and not executor.settings.needs_image and project.at_root("Cargo.lock") not in project.tree:
            lock = crates.lock_of(project, self.tools(runtime), executor.settings)
            runtime = replace(runtime, lock=tuple(lock.splitlines()))
        runtime = replace(runtime, disk_mb=runtime.disk_mb or _DISK_MB)
        variants = [runtime]
        if not runtime.command and any("[features]" in text for text in manifests.of_workspace(project).values()):
            variants.insert(0, replace(runtime, command=("--all-features",)))
        yield from variants
        if any("rustflags" in text for text in files_like(project, _SETTINGS).values()):
            yield from (replace(variant, env=("RUSTFLAGS=", *variant.env)) for variant in variants)

    def tools(self, runtime: Runtime) -> Tools:
        (root,), (version,) = (self.main_program.ask(runtime, flag) for flag in ("--print=sysroot", "--version"))
        return Tools(version, Path(root, "bin"), tuple(Path(root, name) for name in ("bin", "lib", "libexec")))

    def fetched(self, suite: Suite, executor: Executor) -> Sequence[Path]:
        return crates.vendored(suite.project, self.tools(suite.project.runtime), executor.settings)

    def warming(self, suite: Suite, executor: Executor) -> object:
        project, runtime = suite.project, suite.project.runtime
        options = [*takewhile(lambda word: word != "--", runtime.command)]  # the rest is for the tests
        if not (runtime.build and manifests.has_dependencies(project)):
            return False
        vendored = self.fetched(suite, executor)[-1:] or project.tree.get(project.at_root("Cargo.lock"))
        return vendored, manifests.deciding_parts(project), options, files_like(project, _SETTINGS)

    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        if posixpath.basename(change.path) == "Cargo.toml" and changed_beyond(change, gold, _test_settings):
            yield f"{change.path}: the settings of the tests are changed"


def _test_settings(manifest: str) -> list[object] | None:
    try:
        tables = tomllib.loads(manifest)
    except tomllib.TOMLDecodeError:
        return None
    found = [tables.get(name) for name in ("patch", "replace", "profile")]
    targets = [target for kind in ("lib", "bin", "test") for target in _listed(tables.get(kind))]
    return found + [target for target in targets if isinstance(target, dict) and target.get("harness") is False]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


TOOLCHAIN = Rust()
