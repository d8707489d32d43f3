"""Reply rows: model completions, SWE-bench predictions, and what batch services write."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mendgym.formats.versions import PREDICTION
from mendgym.policy.answers import NO_ATTEMPT_ENDINGS, why_no_attempt
from mendgym.policy.endings import ending_of, is_cut_off
from mendgym.sources import columns
from mendgym.sources.completions import reply_text
from mendgym.sources.layouts import multi_swe
from mendgym.sources.rows import Row, Source, read_rows
from mendgym.sources.spelling import respelled

_TEXT_COLUMNS = ("completion", "model_patch")
_REQUEST_IDS = ("custom_id", "request_id")
_OTHER_ENDINGS = ("stop_reason", "done_reason")  # Anthropic's and Ollama's. Others put a stop token or a verdict there
_COLUMNS = (
    *columns.ID_COLUMNS, *_REQUEST_IDS, *_TEXT_COLUMNS, *_OTHER_ENDINGS, "model_name_or_path", "finish_reason",
    "prompt", "messages", "response", "choices", "outputs", "error",
)  # fmt: skip
_CHOICE_KEYS = ("text", "message", "finish_reason", *_OTHER_ENDINGS)


class Reply(NamedTuple):
    place: str
    task_id: str
    text: str = ""
    model: str = ""
    cut_off: bool = False  # the server reported that it hit the token limit
    problem: str = ""  # why the row is not a reply
    tokens: int | None = None  # that the solver spent on it


def read_replies(source: Source) -> Iterator[Reply]:
    return (reply for row in read_rows(source) for reply in replies_in(row))


def replies_in(row: Row) -> list[Reply]:
    """One for each of its choices, and at least one."""
    task_id = ""
    try:
        if row.problem:
            raise ValueError(row.problem)
        values = respelled(row.values, _COLUMNS)
        if not (task_id := _task_id(values)):
            raise ValueError("the row has no 'instance_id'")
        if PREDICTION.has_stamped(values):
            values = PREDICTION.upgrade(values)
            if values.get("stop_reason") == "error":  # the solver failed on this task, so its empty patch is no answer
                values["finish_reason"] = "error"
        if multi_swe.fits(values):
            values = {"model_patch": values["fix_patch"]} | values
        return [_reply(row.place, task_id, values | choice) for choice in _choices(values)]
    except ValueError as error:
        return [Reply(row.place, task_id, problem=f"{row.place}: {error}.")]


def _task_id(values: Mapping[str, Any]) -> str:
    if multi_swe.fits(values):
        return multi_swe.id_of(values)
    request = columns.first_present(values, *_REQUEST_IDS)  # beside it, `id` is the service's own
    return columns.identifier({**values, "id": values[request]} if request else values)


def _choices(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """From the output of OpenAI's and vLLM's batches, of a chat request, or of vLLM's `generate`."""
    if any(name in values for name in _TEXT_COLUMNS):
        return [{}]
    body = values.get("response") if isinstance(values.get("response"), dict) else values
    body = body["body"] if body and isinstance(body.get("body"), dict) else body or {}
    choices = body.get("choices") or body.get("outputs")
    if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
        model = {"model_name_or_path": values.get("model_name_or_path") or body.get("model")}
        return [_in_our_columns(respelled(choice, _CHOICE_KEYS)) | model for choice in choices]
    if "messages" in values:
        return [{}]
    if failure := values.get("error") or body.get("error"):
        raise ValueError(f"the request failed, so there is no reply: {str(failure)[:200]}")
    raise ValueError(f"the row has neither 'completion' nor 'model_patch'; its columns are {', '.join(values)}")


def _in_our_columns(choice: dict[str, Any]) -> dict[str, Any]:
    message = choice.get("message")
    completion = {"role": "assistant"} | message if isinstance(message, dict) else choice.get("text") or ""
    return {"completion": completion, "finish_reason": why_no_attempt(choice) or _ending(choice)}


def _ending(values: Mapping[str, Any]) -> str:
    if values.get("finish_reason") is None and any(is_cut_off(values.get(name)) for name in _OTHER_ENDINGS):
        return "length"
    return ending_of(values.get("finish_reason"))


def _reply(place: str, task_id: str, values: Mapping[str, Any]) -> Reply:
    ending, model = _ending(values), str(values.get("model_name_or_path") or "")
    if ending in NO_ATTEMPT_ENDINGS:
        return Reply(place, task_id, model=model, problem=f"{place}: it ended with {ending}, so it is not the model's.")
    # SWE-bench writes a null patch where a model gave none.
    named = _TEXT_COLUMNS if any(name in values for name in _TEXT_COLUMNS) else ("messages",)
    filled = (name for name in named if values.get(name) is not None)
    texts = (reply_text(values[name], values.get("prompt") if name == "completion" else None, name) for name in filled)
    spent = values.get("tokens") if PREDICTION.has_stamped(values) else None
    tokens = int(spent) if isinstance(spent, int | float) and math.isfinite(spent) else None
    return Reply(place, task_id, next(filter(None, texts), ""), model, ending == "length", tokens=tokens)
