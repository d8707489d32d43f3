"""The settings that the relay adds to a request, and those that it leaves out because the endpoint refuses them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from mendgym.agents.apis import CHAT, Api
from mendgym.agents.chat import without_images
from mendgym.episodes.trajectory import Json

_FOR_TOKEN_IDS = {"logprobs": True, "return_token_ids": True}
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ESSENTIAL = ("model", "messages", "input", "instructions", "system", "tools", "stream", "text")
_KNOWN_TO_ALL = ("temperature", "max_tokens")
_IMAGES = "images"


@dataclass(frozen=True)
class RequestSettings:
    """For an endpoint that speaks `api`."""

    api: Api
    sampling: Mapping[str, object]
    refused: frozenset[str] = frozenset()
    have_worked: bool = False

    def applied_to(self, body: Json) -> Json:
        sent = {**body, **self._added}
        limits = [self.sampling.get("max_tokens"), *(sent.pop(name, None) for name in _TOKEN_LIMITS)]
        sent = {name: value for name, value in sent.items() if name not in self.refused}
        if limit := next(filter(None, limits), None):
            sent[self._token_limit] = limit
        if _IMAGES in self.refused:
            sent["messages"] = without_images(sent["messages"])
        return sent

    def after_refusal(self, said: str, sent: Json) -> Self | None:
        """Without what the endpoint may have objected to. None if nothing is left to try."""
        optional = (name for name in sent if name not in (*_ESSENTIAL, *self.refused))
        suspects = [name for name in optional if re.search(rf"(?<![\w\\]){name}\b", said)][:1]
        if not suspects and self.api is CHAT and without_images(sent["messages"]) != sent["messages"]:
            suspects = [_IMAGES]
        if not (suspects or self.have_worked):  # not every server says which it does not know
            suspects = [name for name in self._added if name in sent and name not in _KNOWN_TO_ALL]
        return replace(self, refused=self.refused.union(suspects)) if suspects else None

    @property
    def _added(self) -> Json:
        return {**self.sampling, **(_FOR_TOKEN_IDS if self.api is CHAT else {})}

    @property
    def _token_limit(self) -> str:
        """OpenAI's reasoning models know it only by its newer name."""
        is_renamed = self.api is CHAT and "max_tokens" in self.refused
        return "max_completion_tokens" if is_renamed else self.api.token_limit
