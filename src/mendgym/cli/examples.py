"""mendgym examples"""

import argparse
from importlib.resources import files
from pathlib import Path

from mendgym.errors import DataError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default="examples", metavar="DIR", help="default examples")


def run(options: argparse.Namespace) -> int:
    bundled = [file for file in files("mendgym_examples").iterdir() if file.is_file()]
    wanted = {options.folder / file.name: file.read_bytes() for file in bundled}
    if edited := [path for path, data in wanted.items() if path.exists() and path.read_bytes() != data]:
        raise DataError(f"{edited[0]} exists, and differs from the example. Name another folder.")
    options.folder.mkdir(parents=True, exist_ok=True)
    for path, data in wanted.items():
        path.write_bytes(data)
    print(f"Wrote {len(wanted)} files to {options.folder}.")
    return 0
