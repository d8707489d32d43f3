"""Reply rows: model completions, or SWE-bench predictions."""

from collections.abc import Iterator
from typing import NamedTuple

from mendgym.sources import columns
from mendgym.sources.completions import reply_text
from mendgym.sources.rows import Row, Source, read_rows

_TEXT_COLUMNS = ("completion", "model_patch")


class Reply(NamedTuple):
    place: str
    task_id: str
    text: str = ""
    model: str = ""
    cut_off: bool = False  # the server reported that it hit the token limit
    problem: str = ""  # why the row is not a reply


def read_replies(source: Source) -> Iterator[Reply]:
    return map(_reply, read_rows(source))


def _reply(row: Row) -> Reply:
    values, task_id = row.values, ""
    try:
        if row.problem:
            raise ValueError(row.problem)
        if not (task_id := columns.identifier(values)):
            raise ValueError("the row has no 'instance_id'")
        if not any(name in values for name in _TEXT_COLUMNS):
            raise ValueError(f"the row has neither 'completion' nor 'model_patch'; its columns are {', '.join(values)}")
        # SWE-bench writes a null patch where a model gave none.
        filled = (name for name in _TEXT_COLUMNS if values.get(name) is not None)
        texts = (
            reply_text(values[name], values.get("prompt") if name == "completion" else None, name) for name in filled
        )
        text = next(filter(None, texts), "")
    except ValueError as error:
        return Reply(row.place, task_id, problem=f"{row.place}: {error}.")
    model, cut_off = str(values.get("model_name_or_path") or ""), values.get("finish_reason") == "length"
    return Reply(row.place, task_id, text, model, cut_off)
