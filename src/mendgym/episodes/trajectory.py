"""The model calls of an episode, and how they become training sequences.

An agent usually sends its last prompt again, with the reply and some tool output added. Such calls form one sequence,
in which only the sampled tokens carry loss:

    call 1   prompt A           reply x
    call 2   prompt A x b       reply y      ids   A x b y
    call 3   prompt S           reply z      mask  0 1 0 1     and a second sequence, S z

Call 3 comes after a compaction, or from a subagent. Nothing is tokenized here: if the server has split an earlier
reply differently in a later prompt, that prompt starts a new sequence too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from mendgym.errors import DataError

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One model call. Whichever API it used, its messages and tools are in OpenAI's chat format."""

    messages: list[Json] = field(repr=False)
    tools: list[Json] = field(default_factory=list, repr=False)
    reply: Json | None = None
    """None if there was an `error` instead."""
    finish_reason: str = ""
    error: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_ids: list[int] | None = field(default=None, repr=False)
    reply_ids: list[int] | None = field(default=None, repr=False)
    logprobs: list[float] | None = field(default=None, repr=False)
    """One for each of the reply's tokens. These three are None unless the endpoint gave them."""
    removed: list[str] = field(default_factory=list)
    """The tools and fields of the request that were not passed on."""
    seconds: float = 0.0
    parent: int | None = None
    """The index of the turn whose conversation this one continues."""

    @property
    def ids(self) -> list[int]:
        return (self.prompt_ids or []) + (self.reply_ids or [])


class TokenSequence(NamedTuple):
    ids: list[int]
    mask: list[int]
    """For each id, 1 if the model sampled it."""
    logprobs: list[float] | None
    """For each id, and 0 where the mask is."""
    turns: list[int]
    """The indexes of the turns whose replies it holds."""


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    turns: Sequence[Turn] = ()
    """In the order in which they were answered."""
    ending: str = ""
    """"finished", "crashed", "out_of_turns", "out_of_tokens", "out_of_time", "out_of_context" or "error"."""
    exit_code: int | None = None
    """The harness's, unless it had to be stopped."""
    output: str = field(default="", repr=False)
    """The start and the end of what it printed."""

    def conversations(self) -> list[Turn]:
        """The last turn of each conversation. Its messages and its reply are the whole of that conversation."""
        continued = {turn.parent for turn in self.turns if turn.reply}
        return [turn for at, turn in enumerate(self.turns) if turn.reply and turn.messages and at not in continued]

    def without_discarded(self) -> Self:
        """Less the replies that the harness threw away and asked for again, which are no examples to imitate."""
        continued = {turn.parent for turn in self.turns}

        def is_discarded(at: int, turn: Turn) -> bool:
            later = (other for other in self.turns[at + 1 :] if other.reply)
            is_asked_again = any(other.messages[: len(turn.messages)] == turn.messages for other in later)
            return bool(turn.messages) and at not in continued and is_asked_again

        turns = [replace(turn, reply=None) if is_discarded(at, turn) else turn for at, turn in enumerate(self.turns)]
        return replace(self, turns=turns)

    def sequences(self) -> list[TokenSequence]:
        """Each sampled token is in exactly one. Raises `DataError` if the endpoint gave no token ids."""
        found: list[TokenSequence] = []
        for at, turn in enumerate(self.turns):
            if not turn.reply:
                continue
            if turn.prompt_ids is None or turn.reply_ids is None:
                raise DataError("the endpoint did not give the token ids of a call. See docs/agents/harnesses.md.")
            extended = [old for old in found if turn.prompt_ids[: len(old.ids)] == old.ids]
            start = max(extended, key=lambda old: len(old.ids), default=TokenSequence([], [], [], []))
            if extended:
                found.remove(start)
            found.append(_extended(start, turn, at))
        return sorted(found, key=lambda sequence: sequence.turns)


def _extended(start: TokenSequence, turn: Turn, at: int) -> TokenSequence:
    sampled = len(turn.reply_ids or ())
    read = len(turn.ids) - sampled - len(start.ids)
    logprobs = None
    if start.logprobs is not None and turn.logprobs is not None:
        logprobs = start.logprobs + [0.0] * read + turn.logprobs
    return TokenSequence(turn.ids, start.mask + [0] * read + [1] * sampled, logprobs, [*start.turns, at])


def parent_of(turn: Turn, earlier: Sequence[Turn]) -> int | None:
    """The longest conversation that the turn continues. Of several replies to one prompt, the one that was used."""

    def is_continued(old: Turn) -> bool:
        following = turn.messages[len(old.messages) :]
        has_reply = bool(old.reply and old.messages and following) and following[0].get("role") == "assistant"
        return has_reply and turn.messages[: len(old.messages)] == old.messages

    def likelihood(at: int) -> tuple[int, bool, int]:
        length = len(earlier[at].messages)
        return length, _gist(earlier[at].reply or {}) == _gist(turn.messages[length]), at

    return max((at for at, old in enumerate(earlier) if is_continued(old)), key=likelihood, default=None)


def _gist(reply: Json) -> tuple[str, list[str]]:
    return str(reply.get("content")).strip(), [call["id"] for call in reply.get("tool_calls", ())]


def turn_to_row(turn: Turn, earlier: Sequence[Turn]) -> Json:
    """As JSON values, less what its parent holds. Otherwise a log would grow with the square of an episode's length."""
    row = dict(vars(turn))
    if turn.parent is None:
        return row
    parent = earlier[turn.parent]
    row["messages"] = turn.messages[len(parent.messages) :]
    if turn.tools == parent.tools:
        del row["tools"]
    if turn.prompt_ids is not None:
        pairs = zip(turn.prompt_ids, parent.ids, strict=False)
        differences = (at for at, (own, parents) in enumerate(pairs) if own != parents)
        shared = next(differences, min(len(turn.prompt_ids), len(parent.ids)))
        row |= {"shared_ids": shared, "prompt_ids": turn.prompt_ids[shared:]}
    return row


def turn_from_row(row: Mapping[str, Any], earlier: Sequence[Turn]) -> Turn:
    """It shares its parent's messages in memory too."""
    values = dict(row)
    if row["parent"] is not None:
        parent = earlier[row["parent"]]
        values = {"tools": parent.tools} | values | {"messages": parent.messages + row["messages"]}
        if row["prompt_ids"] is not None:
            values["prompt_ids"] = parent.ids[: values.pop("shared_ids")] + row["prompt_ids"]
    return Turn(**values)
