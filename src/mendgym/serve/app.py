"""The episodes as an OpenEnv environment, and a route that scores batches."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from fastapi.responses import JSONResponse
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from pydantic import BaseModel, Field

from mendgym.episodes.factory import EPISODES, EpisodeFactory, RequestError
from mendgym.episodes.model import Episode, Step
from mendgym.patch.text import as_unicode
from mendgym.policy.endings import is_cut_off
from mendgym.policy.model import Completion
from mendgym.runs.parallel import ordered_map
from mendgym.sources.replies import Reply, replies_in
from mendgym.sources.rows import row_of
from mendgym.verdict import Outcome, Verdict

MAX_BATCH = 1_024
_log = logging.getLogger(__name__)


class ReplyAction(Action):
    completion: str
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)
    """An agent's, in OpenAI's format."""
    instance_id: str | None = None
    """Starts an episode if none is under way, as over plain HTTP, which keeps no state."""


class TurnObservation(Observation):
    instance_id: str
    role: str
    prompt: str
    feedback: str
    messages: list[dict[str, str]]
    """For an agent: the feedback as chat messages, with one for each tool call."""
    outcome: str
    generator_reward: float | None
    attempts_left: int


class MendEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, factory: EpisodeFactory) -> None:
        super().__init__()
        self._factory = factory
        self._episode: Episode | None = None
        self._state = State()

    @property
    def state(self) -> Any:
        return self._state

    def reset(
        self, seed: Any = None, episode_id: Any = None, kind: Any = "repair", instance_id: Any = None, **others: Any
    ) -> TurnObservation:
        if others:
            raise RequestError(f"reset takes seed, episode_id, kind and instance_id, not {min(others)}.")
        if kind not in tuple(EPISODES):
            raise RequestError(f"kind must be one of {', '.join(EPISODES)}.")
        if not (isinstance(seed, int | None) and isinstance(instance_id, str | None)):
            raise RequestError("seed must be a whole number, and instance_id a string.")
        self._state = State(episode_id=episode_id or uuid4().hex)
        self.close()
        with self._working():
            episode = EPISODES[kind](self._factory, instance_id, random.Random(seed))
            return self._observe(episode, episode.start())

    def step(self, action: ReplyAction, timeout_s: float | None = None, **_: Any) -> TurnObservation:
        if not self._episode and action.instance_id is not None:
            self.reset(instance_id=action.instance_id)
        if not self._episode:
            raise RequestError("No episode is under way. Call reset first, or give the action an instance_id.")
        self._state.step_count += 1
        episode, self._episode = self._episode, None
        with self._working():
            return self._observe(episode, episode.step(_completion(action)))

    def close(self) -> None:
        if self._episode:
            self._episode.close()
        self._episode = None

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            yield
        except RequestError:
            raise
        except Exception:  # OpenEnv sends an error's text to the client, and ours may quote the gold
            _log.exception("An episode failed.")
            raise RuntimeError("The episode failed. The server's log says why.") from None

    def _observe(self, episode: Episode, step: Step) -> TurnObservation:
        self._episode = None if step.done else episode
        _log_fault(step.verdict)
        shown = {name: value for name, value in vars(step).items() if name != "verdict"}
        shown["messages"] = step.messages[1:]
        prompt = "".join(message["content"] for message in step.prompt)
        return TurnObservation(**shown | {"prompt": as_unicode(prompt), "feedback": as_unicode(step.feedback)})


class Batch(BaseModel, extra="forbid"):
    replies: list[dict[str, Any]] = Field(max_length=MAX_BATCH)
    """Rows as a file of replies has them."""


def _completion(reply: ReplyAction) -> Completion:
    return Completion(reply.completion, cut_off=is_cut_off(reply.finish_reason), tool_calls=reply.tool_calls)


def _log_fault(verdict: Verdict | None) -> None:
    if verdict and verdict.reward is None:
        _log.error("Unscored: %r", verdict.detail)


def create_app(factory: EpisodeFactory, workers: int, max_episodes: int) -> Any:
    environment = partial(MendEnvironment, factory)
    app = create_fastapi_app(environment, ReplyAction, TurnObservation, max_episodes, env_name="mendgym")

    def score_one(reply: Reply) -> dict[str, Any]:
        """Without the verdict's detail, parts and results, which tell of the gold and the hidden tests."""
        try:
            task = factory.task(reply.task_id)
        except RequestError:
            task = None
        if reply.problem or not task:
            return {"outcome": Outcome.BAD_INPUT, "similarity": 0.0, "reward": None}
        verdict = factory.grader.grade(task, reply.text, cut_off=reply.cut_off)
        _log_fault(verdict)
        return {"outcome": verdict.outcome, "similarity": verdict.similarity, "reward": verdict.reward}

    def score(batch: Batch) -> Any:
        rows = (row_of(f"reply {number}", values) for number, values in enumerate(batch.replies, 1))
        replies = [reply for row in rows for reply in replies_in(row)]
        return {"scores": list(ordered_map(score_one, replies, workers, threads=True))}

    app.post("/score")(score)
    app.add_exception_handler(RequestError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    return app
