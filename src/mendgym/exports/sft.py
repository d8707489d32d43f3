"""A solver's successful episodes, as supervised examples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mendgym.runs.output import LOG_NAME
from mendgym.solve.log import read_events
from mendgym.sources.rows import read_rows

FORMAT_VERSION = 1


def episodes(run: Path, scores: str | None) -> Iterator[dict[str, Any]]:
    """With `scores`, the hidden tests decide what succeeded, and otherwise the solver's own checks."""
    path = run / LOG_NAME
    results = {e["instance_id"]: e for e in read_events(path) if e["kind"] == "result" and e["patch"]}
    if scores:
        wanted = {row.values.get("instance_id") for row in read_rows(scores) if row.values.get("outcome") == "resolved"}
    else:
        wanted = {name for name, result in results.items() if result["reason"] == "solved"}
    for event in read_events(path):
        result = results.get(event["instance_id"]) if event["instance_id"] in wanted else None
        if result and (event["kind"], event["number"]) == ("call", result["call"]):
            example = {"prompt": event["messages"], "completion": [{"role": "assistant", "content": result["reply"]}]}
            yield {"mendgym_sft": FORMAT_VERSION, "instance_id": event["instance_id"], **example}
