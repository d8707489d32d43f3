"""The folder in which snapshots, environments and the guest programs are kept."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path


def cache_folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mendgym")
    root = Path(os.environ.get("MENDGYM_CACHE") or default).absolute()
    root.mkdir(0o700, parents=True, exist_ok=True)
    if not (root / name).is_dir():
        (root / name).mkdir(exist_ok=True)
        (root / name).chmod(0o755)
    return root / name


def write_once(target: Path, fill: Callable[[Path], None]) -> None:
    """Make a folder that appears whole, unless it is there."""
    if target.exists():
        return
    staging = Path(tempfile.mkdtemp(dir=cache_folder("staging")))
    try:
        fill(staging)
        staging.rename(target)
    except OSError:
        if not target.exists():  # or another process was faster
            raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def guest_folder() -> Path:
    """The files of all our `guest` folders, side by side, as a sandbox sees them."""

    def fill(folder: Path) -> None:
        folder.chmod(0o755)
        for path in paths:
            shutil.copyfile(path, folder / path.name).chmod(0o644)

    digest, paths = _guest_files()
    write_once(target := cache_folder("guests") / digest, fill)
    return target


@cache
def _guest_files() -> tuple[str, list[Path]]:
    paths = sorted(path for path in Path(__file__).parent.parent.glob("**/guest/*") if path.is_file())
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, paths))).hexdigest()[:20], paths
