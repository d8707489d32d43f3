"""Compare the solver's three memory settings on solve rate (by the hidden tests) and repeat rate.

Further arguments go to `mendgym solve`, for example: --base-url http://localhost:8000/v1 --attempts 6
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from corpus import print_table

from mendgym.runs.passrate import pass_at_k


def mendgym(*arguments):
    # Status 1 only says that nothing was solved, or that some rows are unscored. The files show which.
    if (
        subprocess.run([sys.executable, "-m", "mendgym", *map(str, arguments)], stdout=subprocess.DEVNULL).returncode
        > 1
    ):
        sys.exit("mendgym refused its input.")


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder; the same command resumes in it")
    parser.add_argument("--clones", action="append", default=[])
    parser.add_argument("--python", default="")
    options, further = parser.parse_known_args()
    shared, lines = [f"--python={options.python}", *(f"--clones={clone}" for clone in options.clones)], []
    for memory in ("none", "errors", "full"):
        run = options.output / memory
        mendgym("solve", options.tasks, "-o", run, "--memory", memory, *shared, *further)
        mendgym(
            "score",
            options.tasks,
            run / "predictions.jsonl",
            "--run",
            "-o",
            run / "scores.jsonl",
            "--overwrite",
            *shared,
        )
        scores, log = [row for row in rows(run / "scores.jsonl") if row["reward"] is not None], rows(run / "log.jsonl")
        if not scores:
            sys.exit(f"No task of {run} was solved to its end and graded.")
        _, rate, low, high = next(pass_at_k([(row["outcome"] == "resolved", 1) for row in scores]))
        retries = [event["outcome"] == "repeat" for event in log if event["kind"] == "attempt" and event["number"]]
        tokens = sum(event["prompt_tokens"] + event["completion_tokens"] for event in log if event["kind"] == "call")
        lines.append(
            [
                memory,
                len(scores),
                f"{rate:.0%} ({low:.0%} to {high:.0%})",
                f"{sum(retries)} of {len(retries)}",
                f"{tokens:,}",
            ]
        )
    print_table(["Memory", "Tasks", "Resolved (95%)", "Retries that repeat", "Tokens"], lines)
    scores = [options.output / memory / "scores.jsonl" for memory in ("none", "errors", "full")]
    subprocess.run([sys.executable, "-m", "mendgym", "compare", *scores], check=True)
