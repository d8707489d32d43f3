"""A model's turn as the text that is graded, from the shapes in which servers and trainers hand it over."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from mendgym.patch.extract import PATCH_START, continuing
from mendgym.sources.columns import message_text


def reply_text(completion: Any, prompt: Any = None, column: str = "completion") -> str:
    """From text or chat messages, with their tool calls. `prompt` shows whether the reply starts inside reasoning.

    Raises `ValueError`, naming `column`, at any other shape.
    """
    text = message_text({column: completion}, column, "assistant")
    messages = [] if isinstance(completion, str) else completion if isinstance(completion, list) else [completion]
    turns = [message for message in messages if message["role"] == "assistant"]
    if not any(turn.get("reasoning_content") or turn.get("reasoning") or turn.get("thinking") for turn in turns):
        text = continuing(_end_of(prompt), text)
    # A final patch speaks for the turns before it.
    calls = (call for turn in (turns[-1:] if PATCH_START.search(text) else turns) for call in _calls(turn))
    return "\n".join([text, *(f"<tool_call>{_as_json(call)}</tool_call>" for call in calls)])


def _end_of(prompt: Any) -> str:
    """Chat messages show the start of the reply only if the last of them is the assistant's."""
    last = prompt[-1] if isinstance(prompt, list) and prompt else prompt
    if isinstance(last, Mapping) and last.get("role") == "assistant":
        last = last.get("content")
    return last if isinstance(last, str) else ""


def _calls(message: Mapping[str, Any]) -> Iterator[Any]:
    parts = message.get("content") if isinstance(message.get("content"), list) else ()
    yield from (part for part in parts or () if part.get("type") == "tool_use")
    for call in (*(message.get("tool_calls") or ()), *filter(None, [message.get("function_call")])):
        yield call.get("function") or call.get("custom") or call if isinstance(call, Mapping) else call


def _as_json(call: Any) -> str:
    """Escaped, so that no tag in the arguments is taken for one of the reply's own."""
    return json.dumps(call, default=str).replace("<", "\\u003c").replace("THINK]", "THINK\\u005d")
