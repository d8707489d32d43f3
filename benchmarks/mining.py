"""How long does mining without validation take beside `git log -p`, and how much memory does it need?"""

import argparse
import subprocess
import sys
import time

from corpus import print_table

# Reports the peak of mendgym's own process. That of its git subprocesses depends on the pack files that they map.
MINE = """
import sys
from mendgym.cli import main
main(sys.argv[1:])
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def timed(*command, **options):
    started = time.monotonic()
    done = subprocess.run(command, check=True, **options)
    return time.monotonic() - started, done.stdout


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", metavar="CLONE[@RANGE]")
    parser.add_argument("--output", default="out/mined.jsonl")
    options, lines = parser.parse_args(), []
    for name in options.clones:
        clone, _, revisions = name.partition("@")
        git = ("git", "-C", clone)
        commits = int(timed(*git, "rev-list", "--count", revisions or "HEAD", capture_output=True)[1])
        git_s, _ = timed(*git, "log", "-p", revisions or "HEAD", stdout=subprocess.DEVNULL)
        arguments = "mine", clone, "--rev", revisions or "HEAD", "-o", options.output, "--overwrite"
        ours_s, printed = timed(sys.executable, "-c", MINE, *arguments, capture_output=True)
        lines.append(
            [
                name,
                f"{commits:,}",
                f"{git_s:.1f}",
                f"{ours_s:.1f}",
                f"{ours_s / git_s:.1f}",
                int(printed.split()[-1]) // 1024,
            ]
        )
    print_table(["Repository", "Commits", "`git log -p` (s)", "mendgym (s)", "Ratio", "Peak memory (MB)"], lines)
