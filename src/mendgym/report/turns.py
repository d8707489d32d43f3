"""An agent's turns, as the page shows them: what the model said, the tools that it called, and what came back."""

from collections.abc import Mapping, Sequence
from typing import Any

from mendgym.episodes.actions import actions_in
from mendgym.episodes.trajectory import Trajectory, Turn
from mendgym.policy.model import Completion

Json = dict[str, Any]


def own_turn(said: Sequence[Mapping[str, Any]]) -> Json:
    """`said` has a reply, and the messages that answered it."""
    actions = actions_in(Completion("", tool_calls=said[0].get("tool_calls", ()))).calls
    calls = [
        [name, *(map(str, given.values()) if isinstance(given, dict) else [str(given)])] for name, given in actions
    ]
    return {"reply": _text(said[0]), "calls": calls, "outputs": [*map(_text, said[1:])]}


def harness_turns(trajectory: Trajectory) -> list[Json]:
    """What a reply's tools gave is known from the next prompt of its conversation."""
    following = {turn.parent: turn for turn in trajectory.turns}
    return [_harness_turn(at, turn, following.get(at)) for at, turn in enumerate(trajectory.turns)]


def _harness_turn(at: int, turn: Turn, following: Turn | None) -> Json:
    answers = following.messages[len(turn.messages) + 1 :] if following else []
    facts = [f"{turn.prompt_tokens:,} tokens read, {turn.completion_tokens:,} written" if turn.reply else turn.error]
    if turn.parent is None:
        facts.append("starts a conversation")
    elif turn.parent != at - 1:
        facts.append(f"continues turn {turn.parent + 1}")
    if turn.finish_reason == "length":
        facts.append("cut off")
    if turn.removed:
        facts.append(f"not passed on: {', '.join(turn.removed)}")
    # The system message is left out, since it is long and the same for every task.
    asked = [message for message in turn.messages if turn.parent is None and message["role"] != "system"]
    shown = {"facts": " · ".join(facts), "prompt": "\n\n".join(map(_text, asked))}
    return own_turn([turn.reply or {"content": ""}, *answers]) | shown


def _text(message: Mapping[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "[a file]") for part in content)
