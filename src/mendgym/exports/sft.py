"""A solver's successful episodes, as supervised examples."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mendgym.episodes.tools import SCHEMAS
from mendgym.policy.model import Message, user_prompt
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
    turns: dict[str, list[list[Message]]] = defaultdict(list)
    tools: dict[str, Any] = {}
    for event in read_events(path):
        name, kind = event["instance_id"], event["kind"]
        if kind == "settings" and (event.get("agent") or {}).get("protocol") == "tools":
            tools = {"tools": json.dumps(SCHEMAS)}  # as text, since tables would merge the tools' parameters
        if not (result := results.get(name) if name in wanted else None):
            continue
        row = {"mendgym_sft": FORMAT_VERSION, "instance_id": name}
        if kind == "turn":
            turns[name].append(event["said"])
        elif (kind, event["number"]) == ("call", result["call"]) and "messages" in event:
            yield row | {"prompt": event["messages"], "completion": [{"role": "assistant", "content": result["reply"]}]}
        elif (kind, event["number"] + 1) == ("attempt", result["attempt"]) and "turns" in event:
            said = [message for turn in turns.pop(name)[slice(*event["turns"])] for message in turn]
            yield row | {"messages": [*user_prompt(event["prompt"]), *map(_for_templates, said)], **tools}


def _for_templates(message: Message) -> Message:
    """Chat templates take a call's arguments as an object, where the API gives them as text."""
    for call in message.get("tool_calls", ()):
        with suppress(ValueError, TypeError, KeyError):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message
