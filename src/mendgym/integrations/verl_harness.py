"""A harness's episode as an agent loop of verl.

verl's servers take tokens and give tokens. `_Model` puts a chat endpoint in front of them for the harness.
"""

import asyncio
from typing import Any
from uuid import uuid4

from aiohttp import web
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput
from verl.experimental.agent_loop.tool_parser import ToolParser
from verl.tools.schemas import OpenAIFunctionToolSchema

from mendgym.episodes.trajectory import Json, TokenSequence
from mendgym.errors import DataError, MendgymError
from mendgym.integrations.chat_proxy import Call, History, context_is_full, for_template, serve_chat
from mendgym.integrations.harness_runner import HarnessRunner, episode_figures, refuse_misplaced_settings
from mendgym.integrations.verl_agent import with_served_fields

__all__ = ["HarnessLoop"]

# SGLang keeps a token of the context for itself, and a reply needs one.
_LEAST_ROOM = 2


class HarnessLoop(AgentLoopBase):
    """verl makes one for each rollout. docs/integrations/harnesses.md lists the `settings`."""

    def __init__(self, *arguments: Any, settings: Any = None, **others: Any) -> None:
        refuse_misplaced_settings(others)
        super().__init__(*arguments, **others)
        self._runner = HarnessRunner(settings or {}, context_tokens=_context_tokens(self.rollout_config))

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> list[Any]:
        """Play one episode, and give an output for each of its token sequences.

        Raises `MendgymError` if there is nothing to train on. verl then logs it and leaves the rollout out.
        """
        if "session_id" not in row:  # which only the workers of the current trainer add
            raise DataError("A harness needs trainer.use_v1=true. The older trainer takes one sequence for a rollout.")
        task = await self._runner.read_task(row["reward_model"]["ground_truth"])
        model = _Model(self, sampling_params)
        async with serve_chat(model.answer) as url:
            verdict, trajectory = await self._runner.play(task, url)
        if verdict.reward is None:
            raise MendgymError(f"An episode of {task.id} is unscored: {verdict.detail}")
        sequences = trajectory.sequences()
        if not sequences:
            raise MendgymError(f"An episode of {task.id} ended without a reply from the model.")
        fields = model.served | {"reward_extra_info": episode_figures(verdict, trajectory)}
        return [
            AgentLoopOutput(
                **_split_at_first_reply(sequence),
                reward_score=verdict.reward,
                num_turns=2 * len(trajectory.turns),
                metrics={},
                extra_fields=fields,
            )
            for sequence in sequences
        ]


class _Model:
    """Answers the chat requests of one episode. The trainer decides how to sample, whatever the harness asks for."""

    def __init__(self, loop: HarnessLoop, sampling: dict[str, Any]) -> None:
        self._servers, self._tokenizer = loop.server_manager, loop.tokenizer
        self._builder = loop.continuous_token_builder
        self._parser = ToolParser.get_tool_parser(loop.rollout_config.multi_turn.format, loop.tokenizer)
        self._context_tokens = _context_tokens(loop.rollout_config)
        self._sampling = dict(sampling)
        if self._parser.stop_token_ids:
            self._sampling["stop_token_ids"] = self._parser.stop_token_ids
        self._history = History()
        self._session = uuid4().hex  # keeps the episode on one server, which has its prefix cached
        self.served: dict[str, Any] = {}

    async def answer(self, request: Json) -> Json:
        messages, tools = request["messages"], request.get("tools") or []
        prompt_ids = await asyncio.to_thread(self._prompt_ids, messages, tools)
        room = self._context_tokens - len(prompt_ids)
        if room < _LEAST_ROOM:
            raise context_is_full()
        most = min(room, request.get("max_tokens") or room)
        output = await self._servers.generate(
            request_id=self._session, prompt_ids=prompt_ids, sampling_params=self._sampling | {"max_tokens": most}
        )
        if output.stop_reason in ("abort", "aborted") or not output.token_ids:
            raise web.HTTPServiceUnavailable(text="verl's server gave up on the reply.")
        self.served = with_served_fields(self.served, output.extra_fields)

        reply_ids = list(output.token_ids)
        reply = await self._reply(reply_ids, tools)
        if output.stop_reason == "length" or len(reply_ids) >= most:
            finish_reason = "length"  # it lacks the token that ends a turn, so no prompt can continue it
        else:
            finish_reason = "tool_calls" if "tool_calls" in reply else "stop"
            self._history.add(Call(messages, tools, reply, prompt_ids, reply_ids))
        choice = {"index": 0, "message": reply, "finish_reason": finish_reason, "token_ids": reply_ids}
        if output.log_probs:
            choice["logprobs"] = {"content": [{"logprob": logprob} for logprob in output.log_probs]}
        usage = {"prompt_tokens": len(prompt_ids), "completion_tokens": len(reply_ids)}
        return {"choices": [choice], "usage": usage, "prompt_token_ids": prompt_ids}

    def _prompt_ids(self, messages: list[Json], tools: list[Json]) -> list[int]:
        """Tokenize only the new messages if they continue a call, and otherwise the whole conversation."""
        plain = [for_template(message) for message in messages]
        earlier = self._history.continued_by(messages, tools)
        if earlier is None:
            # The loop's own ct_build_initial_tokens would cut the start off a long prompt.
            return list(self._builder.build_initial_tokens(plain, tools=tools or None))
        known, known_ids = plain[: len(earlier.messages) + 1], earlier.prompt_ids + earlier.reply_ids
        return list(self._builder.merge_context_tokens(known, plain, known_ids, tools=tools or None).token_ids)

    async def _reply(self, reply_ids: list[int], tools: list[Json]) -> Json:
        if tools:
            text, calls = await self._parser.extract_tool_calls(reply_ids, [_schema(tool) for tool in tools])
        else:
            text, calls = self._tokenizer.decode(reply_ids), []
        if not self._tokenizer.decode(reply_ids[-1:], skip_special_tokens=True):
            text = text.removesuffix(self._tokenizer.decode(reply_ids[-1:]))
        reply: Json = {"role": "assistant", "content": text}
        if calls:
            reply["tool_calls"] = [_tool_call(call) for call in calls]
        return reply


def _context_tokens(rollout: Any) -> int:
    tokens: int = rollout.prompt_length + rollout.response_length
    return min(tokens, rollout.max_model_len or tokens)


def _schema(tool: Json) -> Any:
    """What verl's parsers read of a tool. They need one type for each parameter, and parse an "object" as JSON."""
    parameters = tool["function"].get("parameters") or {}
    properties = {}
    for name, schema in parameters.get("properties", {}).items():
        types = [option.get("type") for option in schema.get("anyOf", [schema])]
        if isinstance(schema.get("type"), list):
            types = schema["type"]
        properties[name] = {"type": "string" if "string" in types else "object"}
    parameters = {"type": "object", "properties": properties, "required": parameters.get("required", [])}
    function = {"name": tool["function"]["name"], "description": "", "parameters": parameters}
    return OpenAIFunctionToolSchema(type="function", function=function)


def _tool_call(call: Any) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.tool_call_id or f"call_{uuid4().hex[:24]}", "type": "function", "function": function}


def _split_at_first_reply(sequence: TokenSequence) -> Json:
    start = sequence.mask.index(1)
    return {
        "prompt_ids": sequence.ids[:start],
        "response_ids": sequence.ids[start:],
        "response_mask": sequence.mask[start:],
        "response_logprobs": sequence.logprobs[start:] if sequence.logprobs else None,
    }
