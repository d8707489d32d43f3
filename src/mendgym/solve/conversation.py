"""An agent's conversation, within the model's context."""

from collections.abc import Sequence

from mendgym.policy.model import Message, text_of
from mendgym.prompts.excerpts import estimate_tokens, fit_text

_LEFT_OUT = "[this output is no longer shown]"


def within(conversation: Sequence[Message], budget: int) -> list[Message]:
    """The oldest outputs go first, and then the oldest turns. The prompt and the last turn always stay."""
    messages = [*conversation]
    sizes = [estimate_tokens(text_of(message)) for message in messages]
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    for at in range(1, replies[-1] if replies else 0):
        if sum(sizes) > budget and at not in replies and sizes[at] > estimate_tokens(_LEFT_OUT):
            messages[at], sizes[at] = {**messages[at], "content": _LEFT_OUT}, estimate_tokens(_LEFT_OUT)
    start = next((at for at in replies if sizes[0] + sum(sizes[at:]) <= budget), replies[-1] if replies else 1)
    kept = [messages[0], *messages[start:]]
    if sizes[0] + sum(sizes[start:]) <= budget:
        return kept
    return [
        {**message, "content": fit_text(message["content"], budget // len(kept), estimate_tokens)} for message in kept
    ]
