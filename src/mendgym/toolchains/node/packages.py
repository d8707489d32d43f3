"""Install a project's packages with its own package manager, in the sandbox. A relay on the host fetches for it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.store.cache import hand_over_all, key_of, remove
from mendgym.toolchains.building import Build, built, fetch_remedy, require_may_follow_manifests
from mendgym.toolchains.external import Tools
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.node.manifests import LOCKS, manifests_of
from mendgym.toolchains.node.relay import find_npm, relaying
from mendgym.toolchains.node.releases import Release, is_older, own_folder_serves
from mendgym.trees.git import commit_time

_PNPM_BY_LOCK = {"5": "7", "6": "8", "9": "10"}
_OURS = ".mendgym"  # in the layer: the relay's sockets while it is made, and then the list of releases
_VARIABLES = {
    "CI": "1",
    "npm_config_ignore_scripts": "true",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}


def dates(project: Project) -> list[str]:
    """Without a lock file, the commits of a quarter first try to share the packages of its last day."""
    as_of = project.runtime.as_of
    if not (as_of and project.runtime.build) or any(name in project.tree for name in LOCKS):
        return [as_of]
    day = date.fromisoformat(as_of)
    end = (date(day.year, (day.month + 2) // 3 * 3, 28) + timedelta(4)).replace(day=1) - timedelta(1)
    return [*dict.fromkeys([str(end), as_of])] if end < date.today() else [as_of]


def installed(project: Project, tools: Tools, executor: Executor) -> Path | None:
    """A layer with `node_modules`, unless the project needs none. It holds no release that may have the fix."""
    manifests = manifests_of(project)
    if not any("ependencies" in text for path, text in manifests.files.items() if path.endswith("package.json")):
        return None
    require_may_follow_manifests(executor.settings)
    as_of = project.runtime.as_of
    linked = _layer(project, tools, executor, f"{as_of}T23:59:59Z" if as_of and not manifests.lock else "")
    needed = sorted({release.name for release in _releases(linked) if not own_folder_serves(project, release)})
    if not needed or project.may_have_a_written_bug:
        return linked
    with suppress(BuildError):  # a dependency may not have been published yet
        before = "" if manifests.lock else commit_time(project.clone, project.commit)
        kept = _layer(project, tools, executor, before, needed)
        if all(is_older(project, release) for release in _releases(kept) if release.name in needed):
            return kept
    return linked


def _layer(project: Project, tools: Tools, executor: Executor, before: str, keep: Sequence[str] = ()) -> Path:
    """With packages from `before` a time. Releases of the project become links, but for those named in `keep`."""
    manifests = manifests_of(project)
    command, variables = _command(manifests.files, before)
    job = {"command": command, "folders": manifests.folders, "own": manifests.own, "repo": project.repo, "keep": keep}

    def remedy_for(printed: str) -> str:
        if absent := ", ".join(path for path in manifests.absent if Path(path).name in printed):
            return f"The project depends on {absent}, which its commit lacks. Name another source in `packages`"
        return fetch_remedy(printed)

    def install(build: Build, layer: Path) -> None:
        interpreter = tools.interpreter(find_npm(tools).parent.parent)
        files = [
            File(path, _for_yarn(text) if "yarn.lock" in manifests.files else text)
            for path, text in manifests.files.items()
        ]
        environment = Environment(interpreter=interpreter, files=files, env=_VARIABLES | variables)
        ours = layer / _OURS
        ours.mkdir()
        ours.chmod(0o755)
        with relaying(build, tools, ours, manifests.files.values()) as registries:
            stdin = json.dumps(job | {"registries": registries, "sockets": _OURS})
            done = build.in_sandbox(executor, environment, ["python", "mendgym_install.py"], layer, stdin, remedy_for)
        if ours.is_symlink():
            raise build.failure("It left a link where a folder belongs.")
        remove(ours)
        ours.mkdir()
        (ours / "releases.json").write_text(done.report)
        hand_over_all(ours)

    name = key_of(tools.version, job, manifests.files, executor.capabilities.covers_paths)
    return built("layers", name, f"the packages of {project.repo or 'the project'}", install)


def _for_yarn(text: str) -> str:
    """Yarn reads a local git repository without git's help, so it is given the relay's address for it."""
    return text.replace("git+file://", "git+ssh://relay/file://")


def _releases(layer: Path) -> list[Release]:
    """The published copies of the project that the package manager installed."""
    return [Release(**release) for release in json.loads((layer / _OURS / "releases.json").read_bytes())]


def _command(files: Mapping[str, str], before: str) -> tuple[list[str], dict[str, str]]:
    """With the variables that it needs. pnpm and Yarn come from the registry, in a version that reads the lock."""
    run = ["sh", "-c", 'npm install --global --prefix ~/manager "$0" && PATH=~/manager/bin:$PATH "$@"']
    if lock := files.get("pnpm-lock.yaml"):
        written = re.search(r"lockfileVersion: '?(\d+)", lock)
        version = _PNPM_BY_LOCK.get(written[1] if written else "", "latest")
        options = "--ignore-scripts", "--ignore-pnpmfile", "--no-frozen-lockfile", "--config.engine-strict=false"
        return [*run, f"pnpm@{version}", "pnpm", "install", *options, "--store-dir=~/store"], {}
    if "__metadata:" in files.get("yarn.lock", ""):
        env = {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_TELEMETRY": "0", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
        return [*run, "@yarnpkg/cli-dist@4", "yarn", "install", "--mode=skip-build"], env
    if "yarn.lock" in files:
        command = [*run, "yarn@1", "yarn", "install", "--ignore-scripts", "--ignore-engines", "--pure-lockfile"]
        return command, {"YARN_DISABLE_SELF_UPDATE_CHECK": "true"}
    dated = [f"--before={before}"] if before else []
    return ["npm", "install", "--ignore-scripts", "--include=dev", "--force", *dated], {}
