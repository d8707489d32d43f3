"""Install a project's packages with its own package manager, which is shown its manifests and runs no script."""

import json
import os
import re
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.cache import entry, key_of
from mendgym.sandbox.executor import Executor
from mendgym.toolchains.building import Build, built, hand_over_all
from mendgym.toolchains.external import Tools, files_like, write_tree
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.node.scripts import read_manifest

_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
_READ = re.compile(
    rf"{'|'.join(map(re.escape, _LOCKS))}|pnpm-workspace\.yaml|\.npmrc|(\.yarn/)?patches/[^/]*\.patch"
    r"|(?!(.*/)?(node_modules|_*fixtures?_*)/)(.*/)?package\.json"
)
_KEYS = re.compile(r"name|version|private|bin|workspaces|overrides|resolutions|pnpm|\w*[dD]ependencies(Meta)?")
# A project's other settings could name a program to run, or a host to send the user's token to.
_SAFE_SETTING = re.compile(r"(?m)^[\w-]*(hoist|peer|node-linker|workspace)[\w\[\]-]*\s*=[^$\n]*$")
_PNPM_BY_LOCK = {"5": "7", "6": "8", "9": "10"}


def dates(project: Project) -> list[str]:
    """Without a lock file, the commits of a quarter first try to share the packages of its last day."""
    as_of = project.runtime.as_of
    if not (as_of and project.runtime.build) or any(name in project.tree for name in _LOCKS):
        return [as_of]
    day = date.fromisoformat(as_of)
    end = (date(day.year, (day.month + 2) // 3 * 3, 28) + timedelta(4)).replace(day=1) - timedelta(1)
    return [*dict.fromkeys([str(end), as_of])] if end < date.today() else [as_of]


def installed(project: Project, tools: Tools, executor: Executor | None = None) -> Path | None:
    """A layer with `node_modules`, unless the project needs none."""
    files = _manifests(project)
    if not any("ependencies" in text for path, text in files.items() if path.endswith("package.json")):
        return None
    as_of = "" if files.keys() & {*_LOCKS} else project.runtime.as_of

    def install(build: Build, layer: Path) -> None:
        env = {"PATH": f"{tools.programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}", "CI": "1"}
        env |= {"npm_config_cache": str(entry("downloads", "npm")), "npm_config_ignore_scripts": "true"}
        registry = build.fetch(["npm", "config", "get", "registry"], env=env).strip().rstrip("/")
        write_tree(layer, files)
        if "yarn.lock" in files:  # which, unlike the others, does not follow the user to another registry
            write_tree(
                layer, {"yarn.lock": re.sub(r'(?<=resolved ")https?://registry\.[^/]+', registry, files["yarn.lock"])}
            )
        command, settings = _command(files, as_of, registry)
        build.fetch(command, layer, env | settings)
        for path in (*files, *_LOCKS):
            (layer / path).unlink(missing_ok=True)
        hand_over_all(layer)

    name = key_of(tools.version, as_of, files)
    return built("layers", name, f"the packages of {project.repo or 'the project'}", install)


@lru_cache(maxsize=64)
def _manifests(project: Project) -> dict[str, str]:
    files = dict(files_like(project, _READ))
    if (root := read_manifest(files.get("package.json", ""))) is None:
        raise BuildError("The project's package.json is not a JSON object.")
    has_members = "workspaces" in root or "pnpm-workspace.yaml" in files
    for path in [path for path in files if path.endswith("/package.json")]:
        if has_members:
            files[path] = _cut_down(read_manifest(files[path]) or {})
        else:
            del files[path]
    for wanted in project.runtime.packages:
        name, _, version = wanted[1:].partition("@")
        root.setdefault("devDependencies", {})[wanted[0] + name] = version or "*"
    files["package.json"] = _cut_down(root if has_members else root | {"version": "0.0.0"})
    files[".npmrc"] = "".join(f"{line[0]}\n" for line in _SAFE_SETTING.finditer(files.get(".npmrc", "")))
    if "pnpm-workspace.yaml" in files:
        files["pnpm-workspace.yaml"] = re.sub(r"(?m)^.*\$\{.*", "", files["pnpm-workspace.yaml"])
    return files


def _cut_down(manifest: dict[str, object]) -> str:
    return json.dumps({key: value for key, value in manifest.items() if _KEYS.fullmatch(key) and value})


def _command(files: dict[str, str], as_of: str, registry: str) -> tuple[list[str], dict[str, str]]:
    """With the variables that it needs. pnpm and Yarn come from the registry, in a version that reads the lock."""
    run = ["npm", "exec", "--yes", f"--prefix={entry('downloads', 'npm')}"]
    if lock := files.get("pnpm-lock.yaml"):
        written = re.search(r"lockfileVersion: '?(\d+)", lock)
        version = _PNPM_BY_LOCK.get(written[1] if written else "", "latest")
        options = "--ignore-scripts", "--ignore-pnpmfile", "--no-frozen-lockfile", "--config.engine-strict=false"
        store = f"--store-dir={entry('downloads', 'pnpm')}"
        return [*run, f"--package=pnpm@{version}", "--", "pnpm", "install", *options, store], {}
    if "__metadata:" in files.get("yarn.lock", ""):
        env = {"YARN_NODE_LINKER": "node-modules", "YARN_NPM_REGISTRY_SERVER": registry, "YARN_ENABLE_TELEMETRY": "0"}
        env |= {"YARN_ENABLE_IMMUTABLE_INSTALLS": "0", "YARN_GLOBAL_FOLDER": str(entry("downloads", "yarn"))}
        return [*run, "--package=@yarnpkg/cli-dist@4", "--", "yarn", "install", "--mode=skip-build"], env
    if "yarn.lock" in files:
        options = "--ignore-scripts", "--ignore-engines", "--pure-lockfile", f"--registry={registry}"
        env = {"YARN_CACHE_FOLDER": str(entry("downloads", "yarn")), "YARN_DISABLE_SELF_UPDATE_CHECK": "true"}
        return [*run, "--package=yarn@1", "--", "yarn", "install", *options], env
    dated = [f"--before={as_of}T23:59:59Z"] if as_of else []
    return ["npm", "install", "--ignore-scripts", "--include=dev", "--force", "--no-audit", "--no-fund", *dated], {}
