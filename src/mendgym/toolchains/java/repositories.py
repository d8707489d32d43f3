"""Which Maven repositories to fetch from, by the user's settings."""

import base64
import os
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from mendgym.encoding import decode
from mendgym.toolchains.model import BuildError


class Repository(NamedTuple):
    id: str
    url: str
    authorization: str = ""
    """The header's value."""


def central_of(maven_home: Path) -> Repository:
    """The one that Maven itself uses unless it is told otherwise."""
    for jar in maven_home.glob("lib/maven-model-builder*.jar"):
        with zipfile.ZipFile(jar) as archive:
            pom = decode(archive.read("org/apache/maven/model/pom-4.0.0.xml"))
        if found := re.search(r"(?s)<repository>.*?<url>(.*?)</url>", pom):
            return Repository("central", found[1])
    raise BuildError(f"The Maven in {maven_home} names no default repository.")


def as_the_user_has_them(wanted: Iterable[Repository]) -> list[Repository]:
    """With the mirrors, logins and further repositories in ~/.m2/settings.xml."""
    settings = _settings()
    active = {entry.text for entry in settings.iterfind("{*}activeProfiles/*")}
    own = [
        Repository(_text(one, "id"), _text(one, "url"))
        for profile in settings.iterfind("{*}profiles/*")
        if _text(profile, "id") in active or _text(profile, "activation/{*}activeByDefault") == "true"
        for one in (*profile.iterfind("{*}repositories/*"), *profile.iterfind("{*}pluginRepositories/*"))
    ]
    logins = {_text(server, "id"): _login(server) for server in settings.iterfind("{*}servers/*")}
    mirrored = (_mirrored(one, settings.findall("{*}mirrors/*")) for one in (*own, *wanted))
    return [*dict.fromkeys(Repository(one.id, one.url.rstrip("/"), logins.get(one.id, "")) for one in mirrored)]


def _settings() -> ElementTree.Element:
    path = Path.home() / ".m2/settings.xml"
    try:
        return ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("settings")
    except ElementTree.ParseError as error:
        raise BuildError(f"{path} cannot be read: {error}.") from error


def _mirrored(repository: Repository, mirrors: Iterable[ElementTree.Element]) -> Repository:
    for mirror in mirrors:
        names = {name.strip() for name in _text(mirror, "mirrorOf").split(",")}
        if names & {repository.id, "*", "external:*"} - {""} and f"!{repository.id}" not in names:
            return Repository(_text(mirror, "id"), _text(mirror, "url"))
    return repository


def _login(server: ElementTree.Element) -> str:
    user, password = _text(server, "username"), _text(server, "password")
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}" if user else ""


def _text(holder: ElementTree.Element, name: str) -> str:
    written = holder.findtext(f"{{*}}{name}", "").strip()
    return re.sub(r"\$\{env\.(\w+)\}", lambda used: os.environ.get(used[1], ""), written)
