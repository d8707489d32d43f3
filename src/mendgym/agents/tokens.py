"""Find the token counts, the token ids and the log-probabilities in a chat completion. Servers differ in where."""

import json
from dataclasses import replace
from typing import Any

from mendgym.episodes.trajectory import Json, Turn
from mendgym.prompts.excerpts import estimate_tokens

ID_FIELDS = ("prompt_token_ids", "generation_token_ids", "generation_log_probs")
"""NeMo Gym puts these into the message."""


def tokens_in(completion: Json, turn: Turn) -> Turn:
    """The turn with what the completion says of its tokens. Without counts they are estimated, so that limits bind."""
    (choice,) = completion["choices"]
    message, usage = choice["message"], completion.get("usage") or {}
    sampled = (choice.get("logprobs") or {}).get("content") or []
    prompt_ids = _first_list(
        int,
        completion.get("prompt_token_ids"),  # vLLM
        choice.get("prompt_token_ids"),  # SGLang
        message.get("prompt_token_ids"),
    )
    reply_ids = _first_list(
        int,
        choice.get("token_ids"),
        message.get("generation_token_ids"),
        [token.get("id") for token in sampled],  # llama.cpp
    )
    logprobs = _first_list(
        int | float, message.get("generation_log_probs"), [token.get("logprob") for token in sampled]
    )
    if reply_ids and len(reply_ids) < _count(usage.get("completion_tokens"), reply_ids, ""):  # some are missing
        reply_ids = logprobs = None
    if reply_ids and logprobs and len(logprobs) != len(reply_ids):  # then nobody knows which token each is for
        logprobs = None
    return replace(
        turn,
        prompt_tokens=_count(usage.get("prompt_tokens"), prompt_ids, [turn.messages, turn.tools]),
        completion_tokens=_count(usage.get("completion_tokens"), reply_ids, turn.reply),
        prompt_ids=prompt_ids,
        reply_ids=reply_ids,
        logprobs=logprobs,
    )


def _first_list(kind: Any, *candidates: object) -> list[Any] | None:
    lists = (found for found in candidates if isinstance(found, list) and found)
    return next((found for found in lists if all(isinstance(item, kind) for item in found)), None)


def _count(given: object, ids: list[int] | None, text: object) -> int:
    if isinstance(given, int) and given > 0:
        return given
    return len(ids) if ids else estimate_tokens(json.dumps(text))
