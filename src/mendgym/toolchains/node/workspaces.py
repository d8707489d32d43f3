"""The packages of a repository that has several: where they are installed from, and which need each other."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from mendgym.languages.javascript import manifest_table, read_manifest
from mendgym.toolchains.external import files_like
from mendgym.toolchains.model import Project
from mendgym.toolchains.roots import folders_above, is_among_tests

MANIFEST = re.compile(r"(?!(.*/)?(node_modules|_*fixtures?_*)/)(.*/)?package\.json")
LISTS = ("package.json", "pnpm-workspace.yaml", "lerna.json")
KINDS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")

_LISTED_IN_YAML = re.compile(r"""(?m)^\s*-\s*["']?([^\s"'#]+)""")
_EXPORTED_SCRIPT = re.compile(r'"(\./[^"*]*\.[cm]?[jt]s)(?<!\.d\.ts)"')


def top_of(project: Project) -> str:
    """The folder of the workspace that the project is a member of, or else its own."""
    root, tree = project.runtime.root, project.tree
    return next((folder for folder in folders_above(root) if is_member(root, folder, tree)), root)


def is_member(folder: str, top: str, tree: Mapping[str, str]) -> bool:
    inner = posixpath.relpath(folder or ".", top or ".")
    patterns = member_patterns(top, tree)
    return any(fnmatchcase(inner, one) and ("**" in one or inner.count("/") == one.count("/")) for one in patterns)


def member_patterns(top: str, tree: Mapping[str, str]) -> list[str]:
    """From npm's, Yarn's, pnpm's or Lerna's list. Lerna's projects need not name their members."""

    def read(name: str) -> str:
        return tree.get(posixpath.join(top, name), "")

    listed = (read_manifest(read("package.json")) or {}).get("workspaces") or []
    listed = [*(listed.get("packages", []) if isinstance(listed, dict) else listed)]
    listed += _LISTED_IN_YAML.findall(read("pnpm-workspace.yaml"))
    if lerna := read("lerna.json"):
        listed += (read_manifest(lerna) or {}).get("packages") or ["packages/*"]
    return [posixpath.normpath(str(one)) for one in listed]


def packages_by_name(project: Project) -> dict[str, str]:
    """The folder of each of the repository's packages. Of namesakes, the one that lies highest."""
    manifests = sorted(files_like(project, MANIFEST).items(), key=lambda pair: -pair[0].count("/"))
    folders = ((posixpath.dirname(path), (read_manifest(text) or {}).get("name")) for path, text in manifests)
    return {name: folder for folder, name in folders if isinstance(name, str) and not is_among_tests(folder)}


def siblings_to_build(project: Project) -> list[str]:
    """The folders of the packages that the project needs and that must be built, each after those that it needs."""
    tree, by_name, seen = project.tree, packages_by_name(project), {project.runtime.root}

    def needed_by(folder: str, kinds: tuple[str, ...]) -> Iterator[str]:
        text = tree.get(posixpath.join(folder, "package.json"), "")
        for name in (name for kind in kinds for name in manifest_table(text, kind)):
            if (other := by_name.get(name)) is not None and other not in seen:
                seen.add(other)
                yield from needed_by(other, KINDS)
                yield other

    def must_be_built(folder: str) -> bool:
        text = tree[posixpath.join(folder, "package.json")]
        return "build" in manifest_table(text, "scripts") and not has_entry_point(
            folder, read_manifest(text) or {}, tree
        )

    return [*filter(must_be_built, needed_by(project.runtime.root, KINDS))]


def has_entry_point(folder: str, manifest: Mapping[str, Any], tree: Mapping[str, str]) -> bool:
    """Whether the file that other packages would load is in the tree, and need not be built."""
    exported = _EXPORTED_SCRIPT.findall(json.dumps(manifest.get("exports")))
    main = str(manifest.get("main") or "index")
    entries = exported[:1] or [main, f"{main}.js", f"{main}/index.js"]
    return any(posixpath.normpath(posixpath.join(folder, entry)) in tree for entry in entries)
