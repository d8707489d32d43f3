"""A shell episode as an agent loop of verl."""

import asyncio
import logging
from contextlib import closing
from typing import Any
from uuid import uuid4

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput
from verl.experimental.agent_loop.tool_agent_loop import SPEC_DECODE_EXTRA_KEYS

from mendgym.episodes.shell import ShellEpisode
from mendgym.integrations.scoring import agent_setup, figures, read_task, refuse_misplaced
from mendgym.patch.extract import continuing
from mendgym.policy.model import Completion

__all__ = ["ShellLoop"]

_log = logging.getLogger(__name__)


class ShellLoop(AgentLoopBase):
    """verl makes one for each rollout. `settings` are the reward's and the agent's."""

    def __init__(self, *arguments: Any, settings: Any = None, **others: Any) -> None:
        refuse_misplaced(others, "under `settings`")
        super().__init__(*arguments, **others)
        self._grader, self._settings = agent_setup({**(settings or {}), "protocol": "text"})
        self._tokens: list[int] = []  # the prompt's, then the response's
        self._mask: list[int] = []  # over the response: 1 for what the model wrote
        self._logprobs: list[float] | None = None
        self._served: dict[str, Any] = {}  # what the server says of the replies, such as the weights that made them

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        with closing(
            ShellEpisode(read_task(row["reward_model"]["ground_truth"]), self._grader, self._settings)
        ) as episode:
            await self._converse(episode, sampling_params)
            verdict = await asyncio.to_thread(episode.finish)
        if verdict.reward is None:
            _log.warning("An episode is unscored: %s", verdict.detail)
        start, most = len(self._tokens) - len(self._mask), self.rollout_config.response_length
        return AgentLoopOutput(
            prompt_ids=self._tokens[:start],
            response_ids=self._tokens[start:][:most],
            response_mask=self._mask[:most],
            response_logprobs=self._logprobs and self._logprobs[:most],
            reward_score=verdict.reward or 0.0,
            num_turns=2 * episode.turns,
            metrics={},
            extra_fields=self._served | {"reward_extra_info": figures(verdict), "turn_scores": [], "tool_rewards": []},
        )

    async def _converse(self, episode: ShellEpisode, sampling: dict[str, Any]) -> None:
        """Until the episode ends or the response is full."""
        messages, name = [*(await asyncio.to_thread(episode.start)).prompt], uuid4().hex
        self._tokens = await self.ct_build_initial_tokens(messages)
        while True:
            asked = self.tokenizer.decode(self._tokens[-8:])
            reply = await self.server_manager.generate(
                request_id=name, prompt_ids=self._tokens, sampling_params=sampling
            )
            self._served = with_served_fields(self._served, reply.extra_fields)
            so_far, new = (self._logprobs or [], reply.log_probs) if reply.log_probs else (None, None)
            self._keep(*await self.ct_merge_assistant_token(self._tokens, reply.token_ids, self._mask, so_far, new))
            if len(self._mask) >= self.rollout_config.response_length:
                return
            text = continuing(asked, self.tokenizer.decode(reply.token_ids, skip_special_tokens=True))
            step = await asyncio.to_thread(episode.step, Completion(text))
            if step.done:
                return
            earlier, messages = [*messages, step.messages[0]], [*messages, *step.messages]
            merged = await self.ct_merge_context_msg(earlier, messages, self._tokens, self._mask, self._logprobs)
            if len(merged[1]) >= self.rollout_config.response_length:
                return
            self._keep(*merged)

    def _keep(self, merged: Any, mask: list[int], logprobs: list[float] | None) -> None:
        self._tokens, self._mask, self._logprobs = merged.token_ids, mask, logprobs


def with_served_fields(earlier: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """The trainer needs the oldest and the newest version of the weights, and sums of the decoding counts."""
    served = fields | earlier
    if fields.get("max_global_steps") is not None:
        served["max_global_steps"] = fields["max_global_steps"]
    for name in earlier.keys() & fields.keys() & set(SPEC_DECODE_EXTRA_KEYS):
        served[name] = earlier[name] + fields[name]
    return served
