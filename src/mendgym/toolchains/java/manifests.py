"""Read the files of Maven and Gradle. Nothing is run, so what a script computes is not seen."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from mendgym.toolchains.roots import folders_above

BUILD_FILE = re.compile(r"(.*/)?(pom\.xml|[^/]*\.gradle(\.kts)?|gradle\.properties|libs\.versions\.toml)")

_GRADLE_DEPENDENCY = re.compile(r"(?m)^\s*(api|\w*([iI]mplementation|[cC]ompile(Only)?|[rR]untimeOnly))\b[ (][^{;\n]*$")
_COORDINATES = re.compile(r"""["']([\w.-]+:[\w.-]+):([\w.+-]+)["']""")
_DECIDES_THE_BUILD = ("parent", "modules", "build", "profiles", "repositories", "pluginRepositories")
_OF_THE_RUN = re.compile(r"(?i)argLine|skip|^test$|surefire|groups|maven\.(test|compiler)|junit\.(?!.*version)")


def dependencies(path: str, text: str) -> dict[str, str]:
    """Each as GROUP:ARTIFACT:VERSION. It has no version where that is stated elsewhere."""
    name, found = posixpath.basename(path), []
    if name == "pom.xml":
        found = [*_in_pom(text)]
    elif name == "libs.versions.toml":
        with suppress(tomllib.TOMLDecodeError, AttributeError):
            found = [*_in_catalog(tomllib.loads(text))]
    elif BUILD_FILE.fullmatch(path):
        found = [pair for line in _GRADLE_DEPENDENCY.finditer(text) for pair in _COORDINATES.findall(line[0])]
    return {module: f"{module}:{version}".rstrip(":") for module, version in sorted(found) if "$" not in module}


def settings_reader(path: str) -> Callable[[str], object] | None:
    """For a build file, a function that gives the parts of its text that decide how tests are built and run."""
    name = posixpath.basename(path)
    if name == "pom.xml":
        return _pom_settings
    if BUILD_FILE.fullmatch(path) and name != "libs.versions.toml":
        return lambda text: re.sub(r"(?m)(^|\s)//.*|^\s*version\b.*", "", _GRADLE_DEPENDENCY.sub("", text)).split()
    return None


def top_of(tree: Mapping[str, str], module: str, runner: str) -> str:
    """The folder in which the build that has this module starts."""
    above = [*folders_above(posixpath.join(module, "file"))]
    if runner == "gradle":
        names = "settings.gradle", "settings.gradle.kts"
        return next((folder for folder in above if any(posixpath.join(folder, n) in tree for n in names)), module)
    top = module
    for folder in above[1:]:
        listed = re.findall(r"<module>\s*([^<\s]+)", tree.get(posixpath.join(folder, "pom.xml"), ""))
        if {top, module} & {posixpath.normpath(posixpath.join(folder, inner)) for inner in listed}:
            top = folder
    return top


def repositories_in(text: str) -> list[str]:
    """The addresses that a build file names for its dependencies and plugins."""
    if (pom := _parsed(text)) is None:
        return re.findall(r"""\bmaven\s*[({][^})]*?["'](https://[^"'$]+)""", text)
    holders = (holder for name in ("repositories", "pluginRepositories") for holder in pom.iter(name))
    urls = ((url.text or "").strip() for holder in holders for url in holder.iter("url"))
    return [url for url in urls if url.startswith("https://") and "$" not in url]


def _in_pom(text: str) -> Iterator[tuple[str, str]]:
    if (pom := _parsed(text)) is None:
        return
    properties = {entry.tag: (entry.text or "").strip() for entry in pom.iterfind("properties/*")}
    for one in (*pom.iterfind("dependencies/dependency"), *pom.iterfind("dependencyManagement/*/dependency")):
        group, artifact, version = (one.findtext(part, "").strip() for part in ("groupId", "artifactId", "version"))
        version = re.sub(r"\$\{(.+?)\}", lambda used: properties.get(used[1], "$"), version)
        if one.findtext("type", "jar") == "jar" and one.find("classifier") is None and "SNAPSHOT" not in version:
            yield f"{group}:{artifact}", "" if "$" in version else version


def _in_catalog(tables: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for library in tables.get("libraries", {}).values():
        if isinstance(library, str):
            yield from _COORDINATES.findall(repr(library))
            continue
        version = library.get("version", "")
        version = tables.get("versions", {}).get(version.get("ref")) if isinstance(version, dict) else version
        module = library.get("module") or f"{library.get('group')}:{library.get('name')}"
        yield module, version if isinstance(version, str) else ""


def _pom_settings(text: str) -> object:
    if (pom := _parsed(text)) is None:
        return None
    parts = [part for part in pom if part.tag in _DECIDES_THE_BUILD]
    parts += [entry for entry in pom.iterfind("properties/*") if _OF_THE_RUN.search(entry.tag)]
    parts += pom.iterfind(".//systemPath")  # which would put any file before the tests' own classes
    return [(inner.tag, (inner.text or "").split()) for part in parts for inner in part.iter()]


def _parsed(text: str) -> ElementTree.Element | None:
    """Without namespaces. None if it is no XML."""
    try:
        root = ElementTree.fromstring(re.sub(r"^\W*<\?xml.*?\?>", "", text))
    except (ElementTree.ParseError, ValueError):
        return None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
