"""A solver's successful episodes, as supervised examples."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mendgym.episodes.tools import SCHEMAS
from mendgym.formats.versions import SFT
from mendgym.policy.history import well_formed
from mendgym.policy.model import Message, user_prompt
from mendgym.runs.output import LOG_NAME
from mendgym.runs.scoring import read_scores
from mendgym.solve.log import read_events
from mendgym.verdict import Outcome


def episodes(run: Path, scores: str | None) -> Iterator[dict[str, Any]]:
    """With `scores`, the hidden tests decide what succeeded, and otherwise the solver's own checks."""
    path = run / LOG_NAME
    results = {e["instance_id"]: e for e in read_events(path) if e["kind"] == "result" and e["patch"]}
    if scores:
        wanted = {score.task_id for score in read_scores(scores) if score.verdict.outcome is Outcome.RESOLVED}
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
        row = SFT.stamp({"instance_id": name})
        if kind == "turn":
            turns[name].append(event["said"])
        elif (kind, event["number"]) == ("call", result["call"]) and "messages" in event:
            reply = well_formed({"role": "assistant", "content": result["reply"]})
            yield row | {"prompt": [*map(well_formed, event["messages"])], "completion": [reply]}
        elif (kind, event["number"] + 1) == ("attempt", result["attempt"]) and "turns" in event:
            said = [message for turn in turns.pop(name)[slice(*event["turns"])] for message in turn]
            yield row | {"messages": [*user_prompt(event["prompt"]), *map(_for_templates, said)], **tools}


def _for_templates(message: Message) -> dict[str, Any]:
    """Chat templates take a call's arguments as an object, where the API gives them as text."""
    formed = well_formed(message)
    for call in formed.get("tool_calls", ()):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return formed
