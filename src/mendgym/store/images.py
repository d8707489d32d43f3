"""Container images as plain folders, with no engine and no privileges.

skopeo downloads the layers, and each is unpacked once. An image's root is then made of hard links to its layers' files,
so images that share a base share its space.
"""

import ipaddress
import json
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mendgym.encoding import decode
from mendgym.errors import MendgymError
from mendgym.forking import run
from mendgym.store.archives import ArchiveError, place_in, unpack
from mendgym.store.cache import entry, hand_over, is_real_folder, key_of, link_or_copy, remove_any, staging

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
            remove_any(place_in(root, f"{workdir}/.git"))
        for above, _, _ in os.walk(root):
            hand_over(above)
        (folder / "env.json").write_text(json.dumps(config.get("config", {}).get("Env") or []))

    try:
        folder = entry("images", key_of(reference, workdir), fill)
    except ArchiveError as error:
        raise ImageError(f"The image {reference} cannot be unpacked: {error}.") from error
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
        unpack(_blob(layer), folder)

    return entry("images", f"layer-{key_of(layer['digest'])}", fill)


def _lay_over(layer: Path, root: Path) -> None:
    names = os.listdir(layer)
    marked = {name.removeprefix(_DELETED) for name in names if name.startswith(_DELETED)}
    for name in os.listdir(root):
        if name in marked or _EMPTIED in names:
            remove_any(root / name)
    for name in (name for name in names if not name.startswith(_DELETED)):
        source, target = layer / name, root / name
        if not (is_real_folder(source) and is_real_folder(target)):
            remove_any(target)
        if is_real_folder(source):
            target.mkdir(exist_ok=True)
            _lay_over(source, target)
        else:
            link_or_copy(source, target)
