"""A harness's episode as an agent server of NeMo Gym.

The harness's calls reach Gym's model server through `_Model`, which gives them what Gym's own agents send.
"""

import time
from typing import Any
from uuid import uuid4

from fastapi import HTTPException
from nemo_gym.base_resources_server import BaseRunRequest, BaseVerifyResponse
from nemo_gym.base_responses_api_agent import BaseResponsesAPIAgentConfig, SimpleResponsesAPIAgent
from nemo_gym.config_types import ModelServerRef
from nemo_gym.failure_kinds import AGENT_RUN_ERROR, VERIFIER_ERROR
from nemo_gym.openai_utils import (
    NeMoGymChatCompletionCreateParamsNonStreaming,
    NeMoGymResponse,
    NeMoGymResponseCreateParamsNonStreaming,
)
from nemo_gym.responses_converter import ResponsesConverter
from pydantic import ConfigDict, model_validator

from mendgym.agents.tokens import ID_FIELDS
from mendgym.episodes.trajectory import Json, TokenSequence, Trajectory, Turn
from mendgym.errors import DataError
from mendgym.integrations.chat_proxy import Call, History, RefusalError, context_is_full, serve_chat, text_of
from mendgym.integrations.harness_runner import HarnessRunner, episode_figures, refuse_misplaced_settings
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task

__all__ = ["HarnessAgent"]


class HarnessConfig(BaseResponsesAPIAgentConfig):
    model_server: ModelServerRef
    tasks: list[str]
    """Task files, or data sets on Hugging Face."""
    settings: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _refuse_misplaced(cls, values: Json) -> Json:
        refuse_misplaced_settings(values.keys() - {"settings"})
        return values


class HarnessRequest(BaseRunRequest):
    model_config = ConfigDict(extra="allow")

    instance_id: str


class HarnessResult(BaseVerifyResponse):
    model_config = ConfigDict(extra="allow")  # Gym averages each number at this level


class HarnessAgent(SimpleResponsesAPIAgent):
    config: HarnessConfig
    ray_enabled = False

    def setup_webserver(self) -> Any:
        """Raises `DataError` at a bad setting or task, before any rollout."""
        self._runner = HarnessRunner(self.config.settings)
        self._tasks: dict[str, Task] = {}
        for source in self.config.tasks:
            for task in load_tasks(source, clones=self._runner.clones):
                if self._tasks.setdefault(task.id, task) != task:
                    raise DataError(f"{source}: an earlier file has another task with the id {task.id!r}.")
        return super().setup_webserver()

    async def responses(self, body: NeMoGymResponseCreateParamsNonStreaming) -> NeMoGymResponse:
        raise HTTPException(400, "This agent plays whole episodes. Post a row with an instance_id to /run.")

    async def run(self, body: HarnessRequest) -> HarnessResult:
        if body.instance_id not in self._tasks:
            raise HTTPException(404, f"No task in {', '.join(self.config.tasks)} has the id {body.instance_id!r}.")
        path, asked = self.url_path_for_run("/v1/chat/completions", body), body.responses_create_params
        model = _Model(self.server_client, self.config.model_server.name, path, asked.max_output_tokens)
        sampling = asked.model_dump(include={"temperature", "top_p"}, exclude_none=True)
        async with serve_chat(model.answer) as url:
            verdict, trajectory = await self._runner.play(self._tasks[body.instance_id], url, sampling=sampling)
        has_tokens = all(turn.reply_ids for turn in trajectory.turns if turn.reply)
        sequences = trajectory.sequences() if has_tokens else []
        failure: Json = {}
        if verdict.reward is None:
            kind = AGENT_RUN_ERROR if trajectory.ending == "error" else VERIFIER_ERROR
            failure = {"mask_sample": True, "failure_kind": kind, "failure_reason": verdict.detail}
        return HarnessResult(
            responses_create_params=asked,
            response=_response(_turns_to_train_on(trajectory, sequences), self.config.model_server.name),
            reward=verdict.reward or 0.0,
            instance_id=body.instance_id,
            ending=trajectory.ending,
            sequences=len(sequences),
            **episode_figures(verdict, trajectory),
            **failure,
        )


class _Model:
    """Passes the chat requests of one episode to Gym's model server."""

    def __init__(self, client: Any, server_name: str, path: str, most_tokens: int | None) -> None:
        self._client, self._server_name, self._path = client, server_name, path
        self._most_tokens = most_tokens
        self._history = History()
        self._cookies: Json = {}  # keep the episode on one inference server, which has its prefix cached

    async def answer(self, request: Json) -> Json:
        messages, tools = request["messages"], request.get("tools") or []
        known = NeMoGymChatCompletionCreateParamsNonStreaming.model_fields  # the server refuses any other field
        body = {name: value for name, value in request.items() if name in known}
        if self._most_tokens:
            body["max_tokens"] = min(self._most_tokens, body.get("max_tokens") or self._most_tokens)
        if earlier := self._history.continued_by(messages, tools):
            # A trainer's server finds the sampled tokens on the reply, and starts the new prompt with them.
            at = len(earlier.messages)
            body["messages"] = [*messages[:at], earlier.reply, *messages[at + 1 :]]

        response = await self._client.post(self._server_name, self._path, json=body, cookies=self._cookies)
        self._cookies = response.cookies or self._cookies
        if not response.ok:
            raise RefusalError(response.status, await response.text())
        answer: Json = await response.json()
        choice = answer["choices"][0]
        reply = {name: value for name, value in choice["message"].items() if value is not None}
        is_empty = not (reply.get("content") or reply.get("tool_calls") or reply.get("generation_token_ids"))
        if choice["finish_reason"] == "length" and is_empty:  # Gym's answer to a prompt that fills the context
            raise context_is_full()
        if reply.get("generation_token_ids"):
            self._history.add(Call(messages, tools, reply, reply["prompt_token_ids"], reply["generation_token_ids"]))
        return answer


def _turns_to_train_on(trajectory: Trajectory, sequences: list[TokenSequence]) -> list[Turn]:
    """Gym's trainers need each prompt to extend the last, so take the sequence with the most sampled tokens.

    If the model server gives no tokens, nothing can be trained on, and all replies are kept.
    """
    if sequences:
        longest = max(sequences, key=lambda sequence: sum(sequence.mask))
        return [trajectory.turns[at] for at in longest.turns]
    return list(trajectory.turns)


def _response(turns: list[Turn], model: str) -> Any:
    """Each reply with its tokens, after the messages that it answers."""
    messages: list[Json] = []
    for turn in turns:
        if not turn.reply:
            continue
        replies = [at for at, message in enumerate(turn.messages) if message["role"] == "assistant"]
        new_messages = turn.messages[replies[-1] + 1 :] if replies else turn.messages
        messages += [message | {"content": text_of(message)} for message in new_messages]
        tokens = dict(zip(ID_FIELDS, (turn.prompt_ids, turn.reply_ids, turn.logprobs), strict=True))
        messages.append(turn.reply | tokens if turn.reply_ids else turn.reply)
    return NeMoGymResponse(
        id=f"resp_{uuid4().hex}",
        object="response",
        created_at=int(time.time()),
        model=model,
        output=ResponsesConverter(return_token_id_information=True).chat_completions_messages_to_responses_items(
            messages
        ),
        parallel_tool_calls=True,
        tool_choice="auto",
        tools=[],
    )
