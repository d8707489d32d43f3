"""Container images as plain folders, with no engine and no privileges.

skopeo downloads the layers, and each is unpacked once. An image's root is then made of hard links to its layers' files,
so images that share a base share its space.
"""

import ipaddress
import json
import logging
import os
import shutil
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mendgym.encoding import decode
from mendgym.errors import MendgymError
from mendgym.forking import run
from mendgym.store.cache import entry, hand_over, key_of, link_or_copy, remove, staging

_DELETED, _EMPTIED = ".wh.", ".wh..wh..opq"  # how a layer marks what it removes from those beneath
_INSTALL = "On Debian or Ubuntu, run: sudo apt-get install skopeo"

_log = logging.getLogger("mendgym.notices")


class ImageError(MendgymError):
    """An image cannot be fetched or unpacked."""


class Image(NamedTuple):
    root: Path
    env: dict[str, str]


def image_of(reference: str, workdir: str = "") -> Image:
    """A name is looked up only once. The root lacks the history of the repository in `workdir`. Raises `ImageError`."""

    def fill(folder: Path) -> None:
        manifest, config = _download(reference)
        (root := folder / "root").mkdir()
        for layer in manifest["layers"]:
            _lay_over(_unpacked(reference, layer), root)
        if workdir:
            _remove(_inside(root, reference, workdir) / ".git")
        for above, _, _ in os.walk(root):
            hand_over(above)
        (folder / "env.json").write_text(json.dumps(config.get("config", {}).get("Env") or []))

    folder = entry("images", key_of(reference, workdir), fill)
    pairs = (pair.partition("=") for pair in json.loads((folder / "env.json").read_bytes()))
    return Image(folder / "root", {name: value for name, _, value in pairs})


def _download(reference: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The image's manifest and its configuration. Layers that an earlier image has brought are not fetched again."""
    if not (skopeo := shutil.which("skopeo")):
        raise ImageError(f"The image {reference} needs skopeo. {_INSTALL}. To do without it, pass --build or --python.")
    _log.info("Fetching the image %s.", reference)
    without_tls = ["--src-tls-verify=false"] if _is_on_this_machine(reference) else []
    options = "--quiet", "--remove-signatures", f"--dest-shared-blob-dir={_blobs()}", *without_tls
    with staging() as folder:
        done = run([skopeo, "copy", *options, f"docker://{reference}", "oci:.:image"], cwd=folder)
        if done.returncode:
            raise ImageError(f"The image {reference} cannot be fetched: {decode(done.stderr).strip()}")
        (described,) = json.loads((folder / "index.json").read_bytes())["manifests"]
    manifest = json.loads(_blob(described).read_bytes())
    return manifest, json.loads(_blob(manifest["config"]).read_bytes())


def _is_on_this_machine(reference: str) -> bool:
    """As Docker does, we let such a registry speak plain HTTP."""
    with suppress(ValueError):
        host = urlsplit(f"//{reference}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _blobs() -> Path:
    return entry("downloads", "images")


def _blob(described: Mapping[str, str]) -> Path:
    """skopeo has checked the digest."""
    return _blobs().joinpath(*described["digest"].split(":"))


def _unpacked(reference: str, layer: Mapping[str, str]) -> Path:
    def fill(folder: Path) -> None:
        if "zstd" in layer["mediaType"]:
            raise ImageError(f"The image {reference} is compressed with zstd. Copy it with gzip layers first.")
        try:
            with tarfile.open(_blob(layer), "r|*") as archive:
                for member in archive:
                    _extract(archive, member, folder, reference)
        except (tarfile.TarError, FileNotFoundError) as error:
            raise ImageError(f"The image {reference} has a layer that cannot be unpacked: {error}") from error

    return entry("images", f"layer-{key_of(layer['digest'])}", fill)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, reference: str) -> None:
    """Devices, owners and set-id bits are left out."""
    name = PurePosixPath("/", member.name)
    if not name.name:
        return
    if name.name == "..":
        raise ImageError(f"The image {reference} has the unsafe path {member.name!r}.")
    target = _inside(folder, reference, str(name.parent)) / name.name
    target.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir() and target.is_dir() and not target.is_symlink():
        return
    _remove(target)
    if member.isdir():
        target.mkdir()
    elif member.issym():
        target.symlink_to(member.linkname)
    elif member.islnk():
        linked = PurePosixPath("/", member.linkname)
        os.link(_inside(folder, reference, str(linked.parent)) / linked.name, target, follow_symlinks=False)
    elif member.isfile() or name.name.startswith(_DELETED):
        with target.open("xb") as file:
            if contents := archive.extractfile(member):
                shutil.copyfileobj(contents, file)
        target.chmod(member.mode & 0o755 | 0o400)
        os.utime(target, (member.mtime, member.mtime))  # bytecode goes by it
    if os.path.lexists(target):
        hand_over(target)


def _inside(root: Path, reference: str, folder: str) -> Path:
    """Raises `ImageError` if the way there goes up or through a link, either of which could lead out of the root."""
    place = root
    for name in PurePosixPath("/", folder).parts[1:]:
        if name == ".." or (place := place / name).is_symlink():
            raise ImageError(f"The image {reference} has the unsafe path {folder!r}, which goes up or through a link.")
    return place


def _lay_over(layer: Path, root: Path) -> None:
    names = os.listdir(layer)
    marked = {name.removeprefix(_DELETED) for name in names if name.startswith(_DELETED)}
    for name in os.listdir(root):
        if name in marked or _EMPTIED in names:
            _remove(root / name)
    for name in (name for name in names if not name.startswith(_DELETED)):
        source, target = layer / name, root / name
        if not (_is_folder(source) and _is_folder(target)):
            _remove(target)
        if _is_folder(source):
            target.mkdir(exist_ok=True)
            _lay_over(source, target)
        else:
            link_or_copy(source, target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(path: Path) -> None:
    if _is_folder(path):
        remove(path)
    else:
        path.unlink(missing_ok=True)
