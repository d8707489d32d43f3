"""A model's turn as the text that is graded, from the shapes in which servers and trainers hand it over."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from mendgym.patch.extract import PATCH_START, continuing
from mendgym.sources.columns import is_thought, message_text, messages_in


def reply_text(completion: Any, prompt: Any = None, column: str = "completion") -> str:
    """From text or chat messages, with their tool calls. `prompt` shows whether the reply starts inside reasoning.

    Raises `ValueError`, naming `column`, at any other shape.
    """
    completion, prompt = messages_in(completion), messages_in(prompt)
    text = message_text({column: completion}, column, "assistant")
    messages = [] if isinstance(completion, str) else completion if isinstance(completion, list) else [completion]
    turns = [message for message in messages if message["role"] == "assistant"]
    if not any(map(_has_thought_apart, turns)):
        text = continuing(_end_of(prompt), text)
    # A final patch speaks for the turns before it.
    calls = (call for turn in (turns[-1:] if PATCH_START.search(text) else turns) for call in _calls(turn))
    return "\n".join([text, *(f"<tool_call>{_as_json(call)}</tool_call>" for call in calls)])


def _has_thought_apart(turn: Mapping[str, Any]) -> bool:
    has_own_key = any(turn.get(key) for key in ("reasoning_content", "reasoning", "thinking"))
    return has_own_key or any(map(is_thought, _parts(turn)))


def _parts(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = message.get("content")
    return [part for part in content if isinstance(part, Mapping)] if isinstance(content, list) else []


def _end_of(prompt: Any) -> str:
    """Chat messages show the start of the reply only if the last of them is the assistant's."""
    last = prompt[-1] if isinstance(prompt, list) and prompt else prompt
    if isinstance(last, Mapping) and last.get("role") == "assistant":
        last = last.get("content")
    return last if isinstance(last, str) else ""


def _calls(message: Mapping[str, Any]) -> Iterator[Any]:
    listed = message["tool_calls"] if isinstance(message.get("tool_calls"), list | tuple) else ()
    yield from (part for part in _parts(message) if part.get("type") == "tool_use")
    for call in (*listed, *filter(None, [message.get("function_call")])):
        yield call.get("function") or call.get("custom") or call if isinstance(call, Mapping) else call


def _as_json(call: Any) -> str:
    """Escaped, so that no tag in the arguments is taken for one of the reply's own."""
    return json.dumps(call, default=str).replace("<", "\\u003c").replace("THINK]", "THINK\\u005d")
