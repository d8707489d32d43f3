"""mendgym cache"""

import argparse
import re

from rich.filesize import decimal

from mendgym.cli import display
from mendgym.store.cache import cache_root
from mendgym.store.pruning import KINDS, entries, prune, size_of

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def configure(parser: argparse.ArgumentParser) -> None:
    meaning = "remove the longest unused until the rest fit SIZE, such as 20GB; without one, all that is not in use"
    parser.add_argument("--prune", type=_size, nargs="?", const=0, metavar="SIZE", help=meaning)


def run(options: argparse.Namespace) -> int:
    if options.prune is not None:
        print(f"Removed {prune(options.prune):,} entries.")
    found = entries()
    by_kind = {kind: [entry for entry in found if entry.kind == kind] for kind in KINDS}
    rows = ((kind, f"{len(some):,}", decimal(size_of(some)), KINDS[kind]) for kind, some in by_kind.items() if some)
    if found:
        display.table(("kind", "entries", "size", ""), rows, numeric=False)
    print(f"{cache_root()} holds {decimal(size_of(found))}, counting shared files once.")
    if options.prune is not None and size_of(found) > options.prune:
        print("The rest is in use.")
    return 0


def _size(text: str) -> int:
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.lower())):
        raise argparse.ArgumentTypeError(f"expected a size such as 20GB, found {text!r}")
    return int(float(size[1]) * _UNITS[size[2]])
