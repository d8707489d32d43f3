"""A solver's successful episodes, as supervised examples."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from mendgym.episodes.tools import SCHEMAS
from mendgym.episodes.trajectory import Trajectory
from mendgym.errors import DataError
from mendgym.formats.versions import SFT, TOKENS
from mendgym.policy.history import well_formed
from mendgym.policy.model import Message, user_prompt
from mendgym.runs.output import LOG_NAME, Event
from mendgym.runs.scoring import read_scores
from mendgym.solve.log import RelayedTurns, read_events, starting_event
from mendgym.verdict import Outcome


def episodes(run: Path, scores: str | None) -> Iterator[dict[str, Any]]:
    """With `scores`, the hidden tests decide what succeeded, and otherwise the solver's own checks."""
    results = _successes(run / LOG_NAME, scores)
    if not starting_event(run).get("harness"):
        yield from _own_episodes(run / LOG_NAME, results)
        return
    for name, trajectory in _harness_episodes(run / LOG_NAME, results):
        for last in trajectory.conversations():
            said = cast(list[Message], [*last.messages, last.reply])
            if all(isinstance(message["content"], str) for message in said):  # or it has images
                tools = {"tools": json.dumps(last.tools)} if last.tools else {}
                yield SFT.stamp({"instance_id": name, "messages": [*map(_for_templates, said)], **tools})


def token_sequences(run: Path, scores: str | None) -> Iterator[dict[str, Any]]:
    """The same episodes of a harness, as the tokens that the model read and sampled. The columns are TRL's."""
    if not starting_event(run).get("harness"):
        raise DataError(f"{run} is no run of a harness, so it has no token ids. Use --to sft.")
    for name, trajectory in _harness_episodes(run / LOG_NAME, _successes(run / LOG_NAME, scores)):
        try:
            sequences = trajectory.sequences()
        except DataError as error:
            raise DataError(f"{run}, task {name}: {error} --to sft needs none.") from error
        for ids, mask, logprobs, _ in sequences:
            yield TOKENS.stamp({"instance_id": name, "input_ids": ids, "assistant_masks": mask, "logprobs": logprobs})


def _successes(path: Path, scores: str | None) -> dict[str, Event]:
    """The results, by task."""
    results = {e["instance_id"]: e for e in read_events(path) if e["kind"] == "result" and e["patch"]}
    if scores:
        wanted = {score.task_id for score in read_scores(scores) if score.verdict.outcome is Outcome.RESOLVED}
    else:
        wanted = {name for name, result in results.items() if result["reason"] == "solved"}
    return {name: result for name, result in results.items() if name in wanted}


def _harness_episodes(path: Path, results: Mapping[str, Event]) -> Iterator[tuple[str, Trajectory]]:
    """Those that made the results' patches. Each attempt is one episode."""
    relayed = RelayedTurns()
    for event in read_events(path):
        name, kind = event["instance_id"], event["kind"]
        if kind == "relayed" and name in results:
            relayed.add(event)
        elif kind == "episode" and name in results:
            trajectory = relayed.finish(event)
            if event["number"] + 1 == results[name]["attempt"]:
                yield name, trajectory.without_discarded()


def _own_episodes(path: Path, results: Mapping[str, Event]) -> Iterator[dict[str, Any]]:
    turns: dict[str, list[list[Message]]] = defaultdict(list)
    tools: dict[str, Any] = {}
    for event in read_events(path):
        name, kind = event["instance_id"], event["kind"]
        if kind == "settings" and (event.get("agent") or {}).get("protocol") == "tools":
            tools = {"tools": json.dumps(SCHEMAS)}  # as text, since tables would merge the tools' parameters
        if not (result := results.get(name)):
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
