"""mendgym export"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from mendgym.cli.options import add_output, open_output
from mendgym.errors import DataError
from mendgym.solve.log import LOG_NAME, Event, check_version
from mendgym.sources.rows import read_rows

FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN", help="a folder that `mendgym solve` wrote")
    parser.add_argument("--to", choices=["sft"], required=True, help="sft: prompt and completion, as chat messages")
    parser.add_argument(
        "--scores", metavar="FILE", help="go by `score --run` on the predictions, not by the solver's own tests"
    )
    add_output(parser, required=True, resumable=False)


def run(options: argparse.Namespace) -> int:
    path = options.source / LOG_NAME
    results = {event["instance_id"]: event for event in _events(path) if event["kind"] == "result" and event["patch"]}
    if options.scores:
        wanted = {
            row.values.get("instance_id")
            for row in read_rows(options.scores)
            if row.values.get("outcome") == "resolved"
        }
    else:
        wanted = {name for name, result in results.items() if result["reason"] == "solved"}
    count = 0
    with open_output(options, str(path), options.scores) as output:
        for event in _events(path):
            result = results.get(event["instance_id"]) if event["instance_id"] in wanted else None
            if result and (event["kind"], event["number"]) == ("call", result["call"]):
                completion = [{"role": "assistant", "content": result["reply"]}]
                output.write(
                    {
                        "mendgym_sft": FORMAT_VERSION,
                        "instance_id": event["instance_id"],
                        "prompt": event["messages"],
                        "completion": completion,
                    }
                )
                count += 1
    print(f"Wrote {count:,} episodes to {options.output}.")
    return 0


def _events(path: Path) -> Iterator[Event]:
    for row in read_rows(path):
        if row.problem:
            raise DataError(f"{row.place}: {row.problem}. If the run was killed, resume it first.")
        check_version(row.values, path)
        yield row.values
