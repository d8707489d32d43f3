"""Show that the working tree gives the same verdicts, prompts and training steps as an earlier revision.

    python scripts/same_behaviour.py REV                   # every part
    python scripts/same_behaviour.py REV verdicts solver   # only these

Each module in behaviour/parts is one part. It runs once with the source of REV, and once with the working tree's. The
differences are printed. The exit status is 1 if there are any, and 2 if a part could not be recorded.

A revision's recording is kept, and made again only if the part, its inputs or the installed packages change. The parts
need the `train` extra, pytest, bubblewrap, node and cargo.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from behaviour.comparing import differences
from behaviour.recording import PARTS, ROOT, RecordingError, commit_of, record_revision, record_working_tree

SAME, DIFFERENT, FAILED = 0, 1, 2


def compare(part: str, commit: str, store: Path) -> int:
    """Record one part on both sides, print the result, and return its exit status."""
    started = time.monotonic()
    try:
        before = record_revision(part, commit, store)
        after = record_working_tree(part, store)
    except RecordingError as error:
        print(f"{part}: could not be recorded\n{error}", flush=True)
        return FAILED
    found = differences(before, after)
    result = f"{len(found)} of {len(before | after)} records differ" if found else f"{len(before)} records are the same"
    print(*found, f"{part}: {result} ({time.monotonic() - started:.0f} s)", sep="\n", flush=True)
    return DIFFERENT if found else SAME


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("revision", metavar="REV")
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--store", type=Path, default=ROOT / "out/behaviour", metavar="DIR", help="for the recordings")
    parser.add_argument("-j", "--workers", type=int, default=1, metavar="N", help="parts at a time (default 1)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    commit = commit_of(options.revision)
    if not commit:
        parser.error(f"there is no revision {options.revision}")
    with ThreadPoolExecutor(options.workers) as pool:
        return max(pool.map(partial(compare, commit=commit, store=options.store.resolve()), options.parts or PARTS))


if __name__ == "__main__":
    sys.exit(main())
