"""Why a reply ended, in OpenAI's words, from whatever a service calls it."""

import re
from collections.abc import Mapping

_CUT_OFF = "length"
_SYNONYMS = {
    _CUT_OFF: (
        "max_tokens", "max_token", "max_output_tokens", "max_completion_tokens", "max_new_tokens", "max_length",
        "model_length", "token_limit", "error_limit", "limit", "model_context_window_exceeded", "truncated",
    ),
    "content_filter": (
        "content_filtered", "safety", "recitation", "blocklist", "prohibited_content", "spii", "guardrail_intervened",
        "error_toxic",
    ),
    "abort": ("aborted", "cancelled", "canceled", "user_cancel"),
    "error": (),
    "refusal": (),
    "insufficient_system_resource": (),
}  # fmt: skip
_BY_LETTERS = {name.replace("_", ""): ending for ending, names in _SYNONYMS.items() for name in (ending, *names)}


def ending_of(finish_reason: object) -> str:
    """For example "length", for "LENGTH", "maxTokens", "FinishReason.MAX_TOKENS" or SGLang's {"type": "length"}.

    It is "stop" for any reason that lets the reply count as it is.
    """
    if isinstance(finish_reason, Mapping):
        finish_reason = finish_reason.get("type")
    name = str(finish_reason).rpartition(".")[2]
    letters = re.sub("[^a-z]", "", name.lower()).removeprefix("finishreason")
    return _BY_LETTERS.get(letters, "stop")


def is_cut_off(finish_reason: object) -> bool:
    """Whether the reply hit the token limit."""
    return ending_of(finish_reason) == _CUT_OFF
