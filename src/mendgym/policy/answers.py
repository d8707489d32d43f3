"""What an endpoint's answer comes to. Its status and error code decide, and its words only where they leave it open."""

import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus
from typing import Any

from mendgym.policy.endings import ending_of, is_cut_off
from mendgym.policy.model import ECHOED_FIELDS, Completion

_PASSING = (0, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT)
_ABOUT_THE_REQUEST = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error", "string_above_max_length"}
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed"}
_NO_CREDIT_CODES = {"insufficient_quota", "billing_hard_limit_reached"}
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|too long|too many tokens|max_model_len|maximum model length"
    r"|token count.* exceeds|max_new_tokens. must be <=",
    re.I,
)
_FILTERED = re.compile(r"content[ _](filter|management policy)|was flagged|moderation", re.I)
ONE_CHOICE = re.compile(r"multiple candidates|only one (completion )?(choice|candidate)", re.I)
FILTERED_ENDINGS = ("content_filter", "refusal")
NO_ATTEMPT_ENDINGS = ("error", "abort", "insufficient_system_resource", *FILTERED_ENDINGS)


class Kind(Enum):
    COMPLETE = auto()
    PASSING = auto()  # the same request may well succeed
    RATE_LIMIT = auto()
    OVERFLOW = auto()
    FILTERED_PROMPT = auto()
    FILTERED_REPLY = auto()
    REJECTED = auto()  # for one of its settings, or for the prompt
    FATAL = auto()  # no request will succeed


@dataclass(frozen=True)
class Answer:
    status: int
    """0 if there was none."""
    text: str
    wait_s: float | None = None
    body: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, status: int, text: str, wait_s: float | None = None) -> "Answer":
        """An error that is sent with status 200 is taken at its own code."""
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = None
        body = body[0] if isinstance(body, list) and body else body
        answer = cls(status, text, wait_s, body if isinstance(body, dict) else {})
        if status == HTTPStatus.OK and answer.body.get("error"):
            own = next((int(code) for code in answer.codes if re.fullmatch(r"[45]\d\d", code)), HTTPStatus.BAD_GATEWAY)
            return cls(own, text, wait_s, answer.body)
        return answer

    @property
    def codes(self) -> set[str]:
        error = self.body["error"] if isinstance(self.body.get("error"), dict) else self.body
        return {str(error.get(key)) for key in ("code", "type", "status")}

    @property
    def completions(self) -> list[Completion]:
        """Without those that were filtered, refused or failed, which are no attempt of the model's."""
        try:
            return [_completion(choice) for choice in self.body["choices"] if not why_no_attempt(choice)]
        except (KeyError, TypeError, AttributeError):
            return []

    @property
    def kind(self) -> Kind:
        status, codes = self.status, self.codes
        if status == HTTPStatus.OK:
            if self.completions:
                return Kind.COMPLETE
            choices = self.body["choices"] if isinstance(self.body.get("choices"), list) else []
            is_filtered = any(isinstance(c, dict) and why_no_attempt(c) in FILTERED_ENDINGS for c in choices)
            return Kind.FILTERED_REPLY if is_filtered else Kind.PASSING
        if codes & _NO_CREDIT_CODES:
            return Kind.FATAL
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return Kind.RATE_LIMIT
        if codes & _OVERFLOW_CODES or status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return Kind.OVERFLOW
        if codes & _FILTER_CODES:
            return Kind.FILTERED_PROMPT
        if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return Kind.REJECTED if ONE_CHOICE.search(self.text) else Kind.PASSING
        if status in (*_ABOUT_THE_REQUEST, HTTPStatus.FORBIDDEN) and _FILTERED.search(self.text):
            return Kind.FILTERED_PROMPT
        if status in _ABOUT_THE_REQUEST:
            return Kind.OVERFLOW if _OVERFLOW.search(self.text) else Kind.REJECTED
        return Kind.FATAL


def why_no_attempt(choice: dict[str, Any]) -> str:
    ending, message = ending_of(choice.get("finish_reason")), choice.get("message")
    if ending in NO_ATTEMPT_ENDINGS:
        return ending
    if choice.get("error") or not (isinstance(message, dict) or isinstance(choice.get("text"), str)):
        return "error"
    return "refusal" if isinstance(message, dict) and message.get("refusal") else ""


def _completion(choice: dict[str, Any]) -> Completion:
    message = choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    calls = [
        {"id": call.get("id") or f"call{number:05}", "type": "function", "function": call["function"], **_echoed(call)}
        for number, call in enumerate(message.get("tool_calls") or ())
    ]
    cut_off = is_cut_off(choice.get("finish_reason"))
    return Completion(str(content), str(reasoning), cut_off, (*calls,), _echoed(message))


def _echoed(part: dict[str, Any]) -> dict[str, Any]:
    return {name: part[name] for name in ECHOED_FIELDS if part.get(name) is not None}
