"""Unpack a stranger's tar archive, so that nothing lands outside the folder."""

import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath

from mendgym.store.cache import hand_over, is_real_folder, remove_any


class ArchiveError(ValueError):
    """The archive is damaged or unsafe."""


def unpack(archive: Path, folder: Path) -> None:
    """Owners and set-id bits are dropped, and a device becomes an empty file. Links may lead anywhere."""
    try:
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                _extract(members, member, folder)
    except (tarfile.TarError, EOFError, FileNotFoundError, FileExistsError, NotADirectoryError) as error:
        raise ArchiveError(str(error)) from error


def place_in(root: Path, name: str) -> Path:
    """Raises `ArchiveError` if the way there goes up or through a link, either of which could lead out of the root."""
    place = root
    for step in PurePosixPath("/", name.lstrip("/")).parts[1:]:
        if step == ".." or (place != root and place.is_symlink()):
            raise ArchiveError(f"the path {name!r} goes up, or through a link")
        place /= step
    return place


def _extract(members: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    target = place_in(folder, member.name)
    if target == folder or (member.isdir() and is_real_folder(target)):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_any(target)
    if member.isdir():
        target.mkdir()
    elif member.issym():
        target.symlink_to(member.linkname)
    elif member.islnk():
        os.link(place_in(folder, member.linkname), target, follow_symlinks=False)
    else:
        with target.open("xb") as file:
            if contents := members.extractfile(member):
                shutil.copyfileobj(contents, file)
        target.chmod(member.mode & 0o755 | 0o400)
        os.utime(target, (member.mtime, member.mtime))  # bytecode goes by it
    hand_over(target)
