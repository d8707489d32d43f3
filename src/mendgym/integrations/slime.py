"""A harness's episode as slime's custom generate function.

slime's own chat adapter is the endpoint. It records the tokens of each call, and makes the samples from them.
"""

import logging
import statistics
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from typing import Any
from uuid import uuid4

from aiohttp import web
from slime.agent.adapters import OpenAIAdapter
from slime.agent.aiohttp_threaded import run_app_in_thread
from slime.rollout.sglang_rollout import GenerateState
from slime.utils.misc import SingletonMeta
from slime.utils.types import Sample

from mendgym.errors import DataError
from mendgym.integrations.chat_proxy import context_is_full
from mendgym.integrations.harness_runner import HarnessRunner, episode_figures

__all__ = ["generate", "normalize_rewards"]

_CHOSEN_BY_THE_TRAINER = ("temperature", "top_p", "top_k")
_DIVIDE_BY_SPREAD = ("grpo", "gspo", "cispo")
_SUBTRACT_THE_MEAN = (*_DIVIDE_BY_SPREAD, "reinforce_plus_plus_baseline")

_log = logging.getLogger(__name__)


async def generate(
    args: Namespace, sample: Any, sampling_params: dict[str, Any], evaluation: bool = False
) -> list[Any]:
    """Play one episode, and give a sample for each of its token sequences. An evaluation gets only the last.

    If there is nothing to train on, the one sample has the status `FAILED` and is masked.
    """
    if not (isinstance(sample.label, dict) and "ground_truth" in sample.label):
        raise DataError("A sample has no task. Export the tasks with --to verl, and pass --label-key reward_model.")
    context_tokens = (args.eval_max_context_len if evaluation else args.rollout_max_context_len) or 0
    runner = HarnessRunner(getattr(args, "mendgym", {}), context_tokens=context_tokens)
    task = await runner.read_task(sample.label["ground_truth"])
    adapter, session = _Adapter(args), uuid4().hex
    sampling = {name: sampling_params[name] for name in _CHOSEN_BY_THE_TRAINER if name in sampling_params}
    adapter.open_session(session, sampling_defaults=sampling_params, max_context_tokens=context_tokens)
    try:
        verdict, trajectory = await runner.play(task, adapter.url, key=session, sampling=sampling)
        about = sample.metadata | episode_figures(verdict, trajectory)
        about |= {"instance_id": task.id, "ending": trajectory.ending}
        samples = await adapter.finish_session(session, base_sample=sample, reward=verdict.reward, extra_metadata=about)
    finally:
        await adapter.drop_session(session)
    if verdict.reward is None:
        _log.warning("An episode of %s is unscored: %s", task.id, verdict.detail)
        return [_left_out(sample, about)]
    if not samples:
        _log.warning("An episode of %s ended without a reply from the model.", task.id)
        return [_left_out(sample, about)]
    return list(samples[-1:] if evaluation else samples)


def normalize_rewards(args: Namespace, samples: list[Any]) -> tuple[list[float], list[float]]:
    """Give the samples' rewards, and the same relative to the other episodes of their group.

    slime's own step takes the whole batch for one group as soon as an episode has two samples. It also counts the 0 of
    an unscored episode. Here each scored episode counts once, in its own group.
    """
    rewards = [sample.reward for sample in samples]
    if not (args.rewards_normalization and args.advantage_estimator in _SUBTRACT_THE_MEAN):
        return rewards, rewards
    groups: dict[int, dict[int, float]] = defaultdict(dict)
    for sample in samples:
        if not sample.remove_sample:
            groups[sample.group_index][sample.index] = sample.reward

    def relative(sample: Any) -> float:
        group = groups[sample.group_index].values()
        if sample.remove_sample or len(group) < 2:
            return 0.0
        advantage: float = sample.reward - statistics.fmean(group)
        if args.grpo_std_normalization and args.advantage_estimator in _DIVIDE_BY_SPREAD:
            return advantage / (statistics.stdev(group) + 1e-6)
        return advantage

    return rewards, [relative(sample) for sample in samples]


class _Adapter(OpenAIAdapter, metaclass=SingletonMeta):
    """One for the process, served on loopback from a thread of its own. A request's key names its episode."""

    def __init__(self, args: Namespace) -> None:
        self._rollout = GenerateState(args)
        super().__init__(
            tokenizer=self._rollout.tokenizer,
            sglang_url=f"http://{args.sglang_router_ip}:{args.sglang_router_port}",
            tool_parser=getattr(args, "sglang_tool_call_parser", None),
            reasoning_parser=getattr(args, "sglang_reasoning_parser", None),
            # Otherwise slime masks a reply that comes back in other tokens. This keeps it, in a sample of its own.
            fork_threshold_tokens=0,
        )
        options = {"handler_cancellation": True, "access_log": None}
        self.url = f"http://127.0.0.1:{run_app_in_thread(self.app, host='127.0.0.1', runner_kwargs=options).port}/v1"

    def _session_id(self, request: web.Request, body: dict[str, Any]) -> str:
        """Refuse strangers. Also end the episodes that are left over when slime has its batch, as it waits for them."""
        session: str = super()._session_id(request, body)
        if session not in self.store:
            raise web.HTTPUnauthorized(text="No episode has that key.")
        if self._rollout.aborted:
            raise web.HTTPForbidden(text="slime has ended this round of rollouts.")
        return session

    def _build_reply(self, parsed: Any, raw_finish: str, *others: Any) -> Any:
        if raw_finish == "abort":
            raise web.HTTPServiceUnavailable(text="SGLang gave up on the reply.")
        # If the token that ends a turn stayed in the text, the next prompt would have it twice.
        parsed = replace(parsed, text=parsed.text.removesuffix(self.tokenizer.eos_token))
        return super()._build_reply(parsed, raw_finish, *others)

    async def _respond(
        self, request: web.Request, body: Any, reply: Any, in_tok: int, out_tok: int, stream: bool
    ) -> Any:
        if reply.finish_reason == "length" and not out_tok:  # slime's answer to a prompt that fills the context
            raise context_is_full()
        return await super()._respond(request, body, reply, in_tok, out_tok, stream)


def _left_out(sample: Any, metadata: dict[str, Any]) -> Any:
    """slime needs a sample for every rollout. This one has a token of prompt and a masked token of response."""
    return replace(
        sample,
        rollout_id=sample.index if sample.rollout_id is None else sample.rollout_id,
        tokens=[0, 0],
        response_length=1,
        loss_mask=[0],
        rollout_log_probs=[0.0],
        reward=0.0,
        remove_sample=True,
        status=Sample.Status.FAILED,
        metadata=metadata,
    )
