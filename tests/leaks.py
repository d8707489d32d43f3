"""Search all that a workspace can read for a text. This file is the program that runs in there.

Its arguments are the folder to search, a time, and the texts in hexadecimal, so that it cannot find its own.
The texts were made up after that time, so no older file can hold one.
"""

import bz2
import contextlib
import glob
import gzip
import io
import lzma
import os
import stat
import subprocess
import sys
import tarfile
import zipfile
import zlib

UNPACKERS = {b"\x1f\x8b": gzip.decompress, b"BZh": bz2.decompress, b"\xfd7zXZ": lzma.decompress, b"x": zlib.decompress}


def contents(data):
    """The bytes themselves, and whatever is packed in them."""
    yield data
    with contextlib.suppress(Exception):
        if data.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            for name in archive.namelist():
                yield from contents(archive.read(name))
        elif data[257:262] == b"ustar":
            with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                for member in filter(tarfile.TarInfo.isfile, archive):
                    yield from contents(archive.extractfile(member).read())
        for magic, unpack in UNPACKERS.items():
            if data.startswith(magic):
                yield from contents(unpack(data))


def places(top, since):
    for above, folders, names in os.walk(top):
        if above == "/":
            folders[:] = set(folders) - {"proc", "sys"}
        if above.endswith("/.git"):
            every_object = ["git", f"--git-dir={above}", "cat-file", "--batch-all-objects", "--batch"]
            yield above, subprocess.run(every_object, capture_output=True).stdout
        if above.startswith("/usr/") and os.lstat(above).st_ctime < since:
            continue
        for path in (os.path.join(above, name) for name in names):
            with contextlib.suppress(OSError):
                about = os.lstat(path)
                if stat.S_ISREG(about.st_mode) and about.st_ctime >= since:
                    with open(path, "rb") as file:
                        yield path, os.fsencode(path) + b"\0" * 512
                        yield path, file.read()
    for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline") if top == "/" else ():
        with contextlib.suppress(OSError), open(path, "rb") as file:
            yield path, file.read()


if __name__ == "__main__":
    texts = [bytes.fromhex(text) for text in sys.argv[3:]]
    for place, data in places(sys.argv[1], float(sys.argv[2])):
        if any(text in part for part in contents(data) for text in texts):
            print(place)
