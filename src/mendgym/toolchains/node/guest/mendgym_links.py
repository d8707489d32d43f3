"""Turn the copies of a project's own packages in `node_modules` into links to the project's folders.

A package manager copies a `file:` dependency, which no patch would then reach. And if a dependency needs the project
itself, it installs a published release, which may hold the fix.
"""

import json
import os
import re
from typing import Any, Dict, Iterator, List, Tuple

from mendgym_launch import remove_folder

Json = Dict[str, Any]

_PACKAGE = re.compile(r"/node_modules/(@[^/]+/)?[^/.@][^/]*$")


def link_copies(job: Json) -> List[Json]:
    """Returns the name and version of each published copy. Those with a name in the job's `keep` stay as they are."""
    published, linked = [], []
    for above, folders, names in os.walk("."):
        if "/node_modules/" in above:
            _remove_archives(above, names, job["own"])
        for name, manifest in _packages(above, list(folders)):
            folder = manifest.get("mendgymFolder", "")
            if folder not in job["folders"] and _is_published_copy(manifest, job):
                published.append({"name": manifest["name"], "version": str(manifest.get("version"))})
                folder = "" if manifest["name"] in job["keep"] else job["own"][manifest["name"]]["folder"]
            if folder in job["folders"]:
                rest = _replace_by_link(os.path.join(above, name), folder)
                folders.append(os.path.basename(rest))
                linked.append((folder, rest, manifest))
    for folder, rest, manifest in linked:
        _link_dependencies(folder, rest, manifest)
    return published


def _packages(above: str, names: List[str]) -> Iterator[Tuple[str, Json]]:
    """The manifest of each of these folders that is an installed package."""
    for name in names:
        path = os.path.join(above, name)
        if _PACKAGE.search(path) and not os.path.islink(path):
            try:
                with open(os.path.join(path, "package.json"), encoding="utf-8-sig") as file:
                    yield name, dict(json.load(file))
            except (OSError, ValueError, TypeError):
                continue


def _is_published_copy(manifest: Json, job: Json) -> bool:
    """A private package may share its name with a stranger's, which then names another repository."""
    own = job["own"].get(str(manifest.get("name")))
    if not own:
        return False
    repository = str(manifest.get("repository", "")).lower()
    return not (own["private"] and repository and job["repo"].lower() not in repository)


def _remove_archives(folder: str, names: List[str], own: Json) -> None:
    """Those that `npm pack` would have made of the project, which some packages carry."""
    packed = {name.lstrip("@").replace("/", "-") for name in own}
    for name in names:
        archive = re.fullmatch(r"(.*?)-v?\d+\.\d+\.\d+.*\.tgz", name)
        if archive and archive.group(1) in packed:
            os.unlink(os.path.join(folder, name))


def _replace_by_link(copy: str, folder: str) -> str:
    """Returns a folder beside the link, which has nothing left of the copy but its own `node_modules`."""
    rest = os.path.join(os.path.dirname(copy), ".needed-by-" + os.path.basename(copy))
    os.mkdir(rest)
    if os.path.isdir(copy + "/node_modules"):
        os.rename(copy + "/node_modules", rest + "/node_modules")
    remove_folder(copy)
    _link(copy, folder)
    return rest


def _link_dependencies(folder: str, rest: str, manifest: Json) -> None:
    """Node looks for a package's dependencies from where the link leads, so they must be found there too."""
    is_published = "mendgymFolder" not in manifest
    for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
        for name in manifest.get(kind) or ():
            wanted, found = installed_at(name, rest), installed_at(name, folder)
            place = os.path.join(folder, "node_modules", name)
            if wanted and wanted != found and not (found and is_published) and not os.path.lexists(place):
                _link(place, wanted)


def package_folders(folder: str) -> List[str]:
    """Where Node looks for packages from this folder, the nearest first."""
    parts = os.path.normpath(folder).split("/")
    return [os.path.join(*parts[:depth], "node_modules") for depth in range(len(parts), -1, -1)]


def installed_at(name: str, folder: str) -> str:
    """Where Node finds a package from this folder, if it does."""
    places = (os.path.join(holder, name) for holder in package_folders(folder))
    return next((os.path.realpath(place) for place in places if os.path.lexists(place)), "")


def _link(place: str, target: str) -> None:
    os.makedirs(os.path.dirname(place), exist_ok=True)
    os.symlink(os.path.relpath(target, os.path.dirname(place)), place)
