"""Install a project's packages with its own package manager, in the sandbox. A relay on the host fetches for it."""

import json
import posixpath
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from mendgym.languages.javascript import manifest_table, read_manifest
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.store.cache import hand_over_all, key_of, remove_any
from mendgym.store.sharing import share_files
from mendgym.task import Runtime
from mendgym.toolchains.building import Build, built, fetch_remedy, require_may_follow_manifests
from mendgym.toolchains.dates import shared_day
from mendgym.toolchains.external import files_like
from mendgym.toolchains.installed import Program, Tools, numbers_in
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.node.manifests import Manifests, manifests_of
from mendgym.toolchains.node.relay import find_npm, relaying
from mendgym.toolchains.node.releases import Release, is_older, own_folder_serves
from mendgym.toolchains.node.workspaces import MANIFEST
from mendgym.trees.git import commit_time

NODE = Program("node", "nodejs")

_PNPM_BY_LOCK = {"5": "7", "6": "8", "9": "10"}
_REFUSAL = re.compile(r"(?mi)^.*(?:\b404\b|not found|couldn't find package).*$")
_NAME = r"((?:@[\w.-]+/)?[\w.-]+)"
_NAMED = re.compile(rf"""/{_NAME}(?:/-/|[\s:]|$)|[ "']{_NAME}[@"]""")  # in an address, or by itself
_OURS = ".mendgym"  # in the layer: the relay's sockets while it is made, the package manager, the list of releases
_OLDEST_FOR_INSTALLING, _FETCHED_FOR_INSTALLING = (18, 12), "nodejs=22"
_VARIABLES = {
    "CI": "1",
    "npm_config_ignore_scripts": "true",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}


def node_for(runtime: Runtime) -> Tools:
    program, version = NODE.ask(runtime, "--print", r"process.execPath + '\n' + process.version")
    programs = Path(program).parent
    return Tools(version, programs, (programs, programs.parent / "lib", programs.parent / "include/node"))


def _node_for_installing() -> Tools:
    """Today's package managers need a recent one, whichever the tests run under."""
    is_recent = NODE.installed_version("--version") >= _OLDEST_FOR_INSTALLING and shutil.which("npm")
    return node_for(Runtime(tools=() if is_recent else (_FETCHED_FOR_INSTALLING,)))


def dates(project: Project) -> list[str]:
    """Without a lock file, the commits of a quarter first try to share their packages."""
    as_of = project.runtime.as_of
    if not project.runtime.build or manifests_of(project).lock:
        return [as_of]
    return [*dict.fromkeys([shared_day(as_of), as_of])]


def installed(project: Project, executor: Executor) -> list[Path]:
    """A layer with `node_modules`, unless the project needs none. It holds no release that may have the fix."""
    manifests = manifests_of(project)
    if not any("ependencies" in text for path, text in manifests.files.items() if path.endswith("package.json")):
        return []
    require_may_follow_manifests(executor.settings)
    as_of = project.runtime.as_of
    linked = _layer(project, executor, f"{as_of}T23:59:59Z" if as_of and not manifests.lock else "")
    needed = sorted({release.name for release in _releases(linked) if not own_folder_serves(project, release)})
    if not needed or project.may_have_a_written_bug:
        return [linked]
    with suppress(BuildError):  # a dependency may not have been published yet
        before = "" if manifests.lock else commit_time(project.clone, project.commit)
        kept = _layer(project, executor, before, needed)
        if all(is_older(project, release) for release in _releases(kept) if release.name in needed):
            return [kept]
    return [linked]


def refused_tools(project: Project, printed: str) -> list[str]:
    """The packages for development only, such as linters, that this output says the registry does not have."""
    refused = {"".join(groups) for line in _REFUSAL.findall(printed) for groups in _NAMED.findall(unquote(line))}
    texts = files_like(project, MANIFEST).values()
    tools = {name for text in texts for name in manifest_table(text, "devDependencies")}
    needed = {name for text in texts for name in manifest_table(text, "dependencies")}
    return sorted(refused & tools - needed)


def _layer(project: Project, executor: Executor, before: str, keep: Sequence[str] = ()) -> Path:
    """With packages from `before` a time. Releases of the project become links, but for those named in `keep`."""
    manifests, tools = manifests_of(project), _node_for_installing()
    top = read_manifest(project.tree.get(posixpath.join(manifests.top, "package.json"), "")) or {}
    manager = _manager(manifests, str(top.get("packageManager", "")))
    command, variables = _command(manager, before)
    job = {"command": command, "folders": manifests.folders, "own": manifests.own, "repo": project.repo, "keep": keep}
    job |= {"top": manifests.top, "manager": manager}

    def remedy_for(printed: str) -> str:
        if absent := ", ".join(path for path in manifests.absent if Path(path).name in printed):
            return f"The project depends on {absent}, which its commit lacks. Name another source in `packages`"
        return fetch_remedy(printed)

    def install(build: Build, layer: Path) -> None:
        interpreter = tools.interpreter(find_npm(tools).parent.parent)
        files = [File(path, _for_yarn(text) if "yarn" in manager else text) for path, text in manifests.files.items()]
        environment = Environment(interpreter=interpreter, files=files, env=_VARIABLES | variables)
        ours = layer / _OURS
        (sockets := ours / "relay").mkdir(parents=True)
        hand_over_all(ours)
        with relaying(build, tools, sockets, manifests.files.values()) as registries:
            stdin = json.dumps(job | {"registries": registries, "sockets": str(sockets.relative_to(layer))})
            done = build.in_sandbox(executor, environment, ["python", "mendgym_install.py"], layer, stdin, remedy_for)
        if ours.is_symlink():
            raise build.failure("It left a link where a folder belongs.")
        for path in (sockets, ours / "releases.json"):
            remove_any(path)
        (ours / "releases.json").write_text(done.report)
        hand_over_all(ours)
        share_files(layer)

    name = key_of(tools.version, job, manifests.files, executor.capabilities.covers_paths)
    return built("layers", name, f"the packages of {project.repo or 'the project'}", install)


def _for_yarn(text: str) -> str:
    """Yarn reads a local git repository without git's help, so it is given the relay's address for it."""
    return text.replace("git+file://", "git+ssh://relay/file://")


def _releases(layer: Path) -> list[Release]:
    """The published copies of the project that the package manager installed."""
    return [Release(**release) for release in json.loads((layer / _OURS / "releases.json").read_bytes())]


def _manager(manifests: Manifests, stated: str) -> str:
    """The package of pnpm or Yarn, in the version that the project states, or else in one that reads its lock file."""
    name, _, version = stated.partition("+")[0].partition("@")
    major = numbers_in(version)[:1] if re.fullmatch(r"[\d.]+", version) else ()
    if (lock := manifests.at_top("pnpm-lock.yaml")) or manifests.at_top("pnpm-workspace.yaml"):
        written = re.search(r"lockfileVersion: '?(\d+)", lock)
        is_usable = name == "pnpm" and (7,) <= major <= (10,)
        return f"pnpm@{version if is_usable else _PNPM_BY_LOCK.get(written[1] if written else '', '10')}"
    if "__metadata:" in manifests.at_top("yarn.lock"):
        return "@yarnpkg/cli-dist@4"
    return "yarn@1" if manifests.at_top("yarn.lock") else ""


def _command(manager: str, before: str) -> tuple[list[str], dict[str, str]]:
    """With the variables that it needs."""
    if manager.startswith("pnpm"):
        options = "--ignore-scripts", "--ignore-pnpmfile", "--no-frozen-lockfile", "--config.engine-strict=false"
        return ["pnpm", "install", *options, "--store-dir=~/store"], {}
    if manager == "yarn@1":
        command = ["yarn", "install", "--ignore-scripts", "--ignore-engines", "--pure-lockfile"]
        return command, {"YARN_DISABLE_SELF_UPDATE_CHECK": "true"}
    if manager:
        env = {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_TELEMETRY": "0", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
        return ["yarn", "install", "--mode=skip-build"], env
    dated = [f"--before={before}"] if before else []
    return ["npm", "install", "--ignore-scripts", "--include=dev", "--force", *dated], {}
