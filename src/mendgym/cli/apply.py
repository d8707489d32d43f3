"""mendgym apply"""

import argparse
import sys
from pathlib import Path

from mendgym.cli import flags
from mendgym.cli.display import plain
from mendgym.encoding import encode
from mendgym.errors import DataError, MendgymError
from mendgym.patch.apply import apply_reply
from mendgym.patch.model import PatchError
from mendgym.trees.folder import FolderTree


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reply", metavar="REPLY_FILE", help="a model's whole reply (- for standard input)")
    parser.add_argument("--dir", type=Path, default=Path(), help="the folder to change (default: this one)")
    flags.add_flag(parser, "--check", "change nothing; print the canonical diff")
    flags.add_flag(parser, "--strict", "refuse a patch that needs any repair")


def run(options: argparse.Namespace) -> int:
    if not options.dir.is_dir():
        raise DataError(f"{options.dir} is not a folder.")
    tree = FolderTree(options.dir)
    try:
        applied = apply_reply(tree, flags.read_text(options.reply), strict=options.strict)
        if not options.check:
            tree.write(applied)
    except PatchError as error:
        print(plain(f"{error.kind}: {error}"), file=sys.stderr)
        return 1
    except OSError as error:
        raise MendgymError(f"{error}. Nothing was changed.") from error
    for repair in applied.repairs:
        print(plain(f"repaired {repair}"), file=sys.stderr)
    if options.check:
        sys.stdout.buffer.write(encode(plain(applied.diff) if sys.stdout.isatty() else applied.diff))
    else:
        for path in sorted({*applied.changes, *applied.executable}):
            print(plain(f"{'changed' if path in applied.executable else 'deleted'} {path}"))
    return 0
