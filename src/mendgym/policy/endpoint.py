"""A model behind any OpenAI-compatible chat endpoint."""

import logging
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from mendgym.errors import DataError
from mendgym.policy.answers import ONE_CHOICE, Answer, Kind
from mendgym.policy.connection import Connection
from mendgym.policy.history import History
from mendgym.policy.model import ContextOverflowError, Message, PolicyError, PromptError, Response, Sampling, text_of
from mendgym.web import retried

_TRIES = {Kind.PASSING: 6, Kind.RATE_LIMIT: 11}  # the waits of the second outlast two minutes
_LONGEST_PAUSE_S, _MAX_WAIT_S = 30, 900
_SAMPLES_PAST_A_FILTER = 3
_FAILURES_IN_A_ROW = 4  # of different prompts, which then cannot be the cause
_OPTIONAL = ("max_tokens", "temperature", "seed", "n")
# As in training. Otherwise a server takes the model's own defaults, which may penalise copied lines.
PLAIN_SAMPLING = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_SMALLEST_WINDOW = 2_000

UNCHANGED = "unchanged"
ENDPOINT_APIS = ("chat", "responses", "messages", UNCHANGED)


class Endpoint:
    """A server with a model. Thread-safe.

    It tries again by its own rules, since the client gives up on a wait of over a minute and retries an overflow.
    """

    def __init__(
        self,
        base_url: str,
        model: str = "",
        *,
        key: str = "",
        api: str = "chat",
        headers: Mapping[str, str] | None = None,
        concurrency: int = 1_000,
        timeout_s: float = 600,
        wait: Callable[[float], None] = time.sleep,
    ) -> None:
        """Without a `model`, the server must have exactly one, or the URL must name a deployment.

        `api` is what a harness's requests are translated into. With "unchanged", each is passed on as it comes.
        """
        if api not in ENDPOINT_APIS:
            raise ValueError(f"unknown api {api!r}; choose from {', '.join(ENDPOINT_APIS)}")
        self._connection = Connection(base_url, key, concurrency, timeout_s, dict(headers or {}))
        self.api, self._wait = api, wait
        self._url, self._failures, self._has_answered = self._connection.url, 0, False
        self._refused: set[str] = set()  # optional settings that this server does not take
        self._history = History()
        self.name = model or self._url.partition("/deployments/")[2] or self._only_model()

    def complete(self, messages: Sequence[Message], sampling: Sampling) -> Response:
        """Raises `PromptError` if other prompts may still be answered, and otherwise `PolicyError`."""
        filtered = 0
        while True:
            sent = self._history.sendable(messages, with_tools=bool(sampling.tools))
            body = self._settings(sampling, filtered)
            answer = self.retried(partial(self._connection.chat, model=self.name, messages=sent, **body))
            if answer.kind is Kind.COMPLETE:
                self._failures, self._has_answered = 0, True
                return self._response(answer, messages, sampling.n)
            if answer.kind is Kind.REJECTED and self._history.learn(answer.text, sent):
                continue
            filtered += answer.kind is Kind.FILTERED_REPLY
            if answer.kind is Kind.REJECTED and (blamed := self._blamed(answer, body)):
                self._refused |= blamed
            elif answer.kind is not Kind.FILTERED_REPLY or filtered == _SAMPLES_PAST_A_FILTER:
                raise self.failure(answer, may_lack_tools=bool(sampling.tools))

    def post(self, route: str, body: Mapping[str, object], headers: Mapping[str, str]) -> Answer:
        """One try at any request, for a relay."""
        answer = self._connection.post(route, body, headers)
        if answer.status == HTTPStatus.OK:
            self._failures = 0
        return answer

    def _settings(self, sampling: Sampling, resampled: int) -> dict[str, Any]:
        body = {name: getattr(sampling, name) for name in _OPTIONAL} | PLAIN_SAMPLING
        body["seed"] += resampled * 1_000_000
        if "max_tokens" in self._refused:
            body["max_completion_tokens"] = sampling.max_tokens
        if sampling.tools:
            body["tools"] = sampling.tools
        return {name: value for name, value in body.items() if name not in self._refused}

    def _blamed(self, answer: Answer, body: dict[str, Any]) -> set[str]:
        named = [name for name in body if re.search(rf"(?<![\w\\]){name}\b", answer.text)]
        named += ["n"] if "n" in body and ONE_CHOICE.search(answer.text) else []
        optional = [name for name in named if name in _OPTIONAL]
        unusual = set() if self._has_answered else body.keys() & PLAIN_SAMPLING  # not every server says which
        return PLAIN_SAMPLING.keys() & named or {*optional[:1]} or unusual

    def failure(self, answer: Answer, *, may_lack_tools: bool = False) -> PolicyError:
        """The error for an answer that is no completion."""
        said, kind = answer.text[:300], answer.kind
        if kind is Kind.OVERFLOW:
            return ContextOverflowError(f"{self._url}: {said}")
        if kind in (Kind.FILTERED_PROMPT, Kind.FILTERED_REPLY):
            return PromptError(f"{self._url} refuses this prompt, or filters each reply to it: {said}")
        told = f"{self._url} answered {answer.status}: {said}"
        if answer.status == HTTPStatus.OK:
            told = f"{self._url} did not answer with a chat completion: {said}"
        elif kind in _TRIES:
            told = f"{self._url} failed {_TRIES[kind]} times, last with {answer.status or 'no answer'}: {said}"
        elif may_lack_tools and "tool" in answer.text:
            return PolicyError(f"{told} If it takes no tools, pass --protocol text.")
        self._failures += 1
        may_be_the_prompt = kind in (Kind.REJECTED, Kind.PASSING) and self._failures < _FAILURES_IN_A_ROW
        return (PromptError if may_be_the_prompt else PolicyError)(told)

    def _only_model(self) -> str:
        answer = self.retried(self._connection.models, is_done=lambda answer: answer.status == HTTPStatus.OK)
        if answer.status != HTTPStatus.OK and answer.kind in _TRIES:
            raise PolicyError(f"{self._url} cannot be asked for its models: {answer.text[:300]}")
        try:
            (model,) = answer.body["data"]
            return str(model["id"])
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{self._url} does not list exactly one model. Name one with --model.") from error

    def retried(self, send: Callable[[], Answer], is_done: Callable[[Answer], bool] = lambda answer: False) -> Answer:
        """Send it again for as long as its failure may pass."""

        def pause_after(answer: Answer, tries: int) -> float | None:
            if is_done(answer) or tries >= _TRIES.get(answer.kind, 0):
                return None
            if answer.wait_s is None:
                return min(_LONGEST_PAUSE_S, 2.0**tries / 4)
            if answer.wait_s > _MAX_WAIT_S:
                raise PolicyError(f"{self._url} asks for a wait of {answer.wait_s:.0f} s: {answer.text[:300]}")
            return answer.wait_s

        return retried(send, pause_after, self._wait)

    def require_whole_prompt(self, prompt: str, answer: Answer) -> None:
        """Raises `ContextOverflowError` if the server's count of tokens shows that it has silently cut the prompt."""
        if _was_cut(prompt, read := _usage(answer, "prompt")):
            told = f"{self._url} read only {read:,} tokens of a longer prompt. Give it a larger context window."
            logging.getLogger("mendgym.notices").warning(told)
            raise ContextOverflowError(told)

    def _response(self, answer: Answer, messages: Sequence[Message], n: int) -> Response:
        completions, prompt = answer.completions[:n], "\n".join(map(text_of, messages))
        self.require_whole_prompt(prompt, answer)
        read, written = _usage(answer, "prompt"), _usage(answer, "completion")
        # Without the server's counts, budgets must still bind.
        estimate = sum(len(completion.text + completion.reasoning) for completion in completions) // 3
        return Response(completions, read or len(prompt) // 3, written or estimate)


def _was_cut(prompt: str, tokens: int) -> bool:
    """Tokenizers give about a token for each word or run of signs. Windows are powers of two."""
    if tokens < _SMALLEST_WINDOW:
        return False
    is_a_window = abs(tokens / 2 ** round(math.log2(tokens)) - 1) < 0.003
    return tokens < (0.9 if is_a_window else 0.55) * len(re.findall(r"\w+|[^\w\s]+", prompt))


def _usage(answer: Answer, part: str) -> int:
    usage = answer.body.get("usage")
    count = usage.get(f"{part}_tokens") if isinstance(usage, dict) else 0
    return count if isinstance(count, int) else 0
