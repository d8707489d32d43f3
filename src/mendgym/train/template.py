"""From chat messages to token ids, by the model's own template."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from mendgym.episodes.rollout import Request, completion_of
from mendgym.episodes.trajectory import Turn
from mendgym.patch.text import as_unicode
from mendgym.policy.model import Message

Messages = Sequence[Mapping[str, Any]]


class Template(NamedTuple):
    tokenizer: Any
    options: Mapping[str, Any]

    def prompt_ids(self, request: Request) -> list[int]:
        """A conversation that goes on keeps the ids that were sampled: their text, tokenized again, may give others.

        Some templates rewrite earlier turns, as by dropping their reasoning. Then the prompt is tokenized afresh, as a
        server would, and starts a new training sequence.
        """
        text, previous = self._text(request.messages, [], asks=True), request.previous
        if not previous:
            return self._ids(text)
        so_far = self._text(previous.messages, [], asks=True) + completion_of(previous).text
        if not text.startswith(so_far):
            return self._ids(text)
        added = self._ids(text[len(so_far) :])
        has_ended_its_turn = added[:1] == previous.ids[-1:]
        return previous.ids + (added[1:] if has_ended_its_turn else added)

    def demonstration(self, prompt: Sequence[Message], reply: Message, tools: Sequence[Any] = ()) -> Turn:
        """A turn that was not sampled, such as a gold patch or an agent's recorded reply."""
        asked = self._ids(self._text(prompt, tools, asks=True))
        if tools or "tool_calls" in reply:
            answer = self._as_the_template_writes_it(asked, self._ids(self._text([*prompt, reply], tools)))
        else:
            answer = [*self._ids(as_unicode(reply["content"])), self.tokenizer.eos_token_id]
        return Turn(messages=[*map(dict, prompt)], reply=dict(reply), prompt_ids=asked, reply_ids=answer)

    def count_tokens(self, text: str) -> int:
        return len(self._ids(as_unicode(text)))

    def shows_calls(self, messages: Sequence[Message], tools: Sequence[Any]) -> bool:
        """Many templates leave tool calls out, and some refuse them."""
        from jinja2 import TemplateError

        bare = [{key: value for key, value in message.items() if key != "tool_calls"} for message in messages]
        try:
            return self._text(messages, tools) != self._text(bare, tools)
        except (TemplateError, TypeError):
            return False

    def _as_the_template_writes_it(self, asked: list[int], answered: list[int]) -> list[int]:
        """The tokens that a reply adds to its prompt, up to the one that ends it."""
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(asked, answered, strict=False)))
        end = self.tokenizer.eos_token_id
        added = [*answered[shared:], end]
        return added[: added.index(end) + 1]

    def _text(self, messages: Messages, tools: Sequence[Any], *, asks: bool = False) -> str:
        options = {"tools": list(tools) or None, "add_generation_prompt": asks, "tokenize": False, **self.options}
        return as_unicode(self.tokenizer.apply_chat_template(list(messages), **options))

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
