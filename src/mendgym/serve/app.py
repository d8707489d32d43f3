"""The episodes as an OpenEnv environment, and a route that scores batches."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from typing import Any
from uuid import uuid4

from fastapi.responses import JSONResponse
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from pydantic import BaseModel, Field

from mendgym.patch.text import as_unicode
from mendgym.policy.model import Completion
from mendgym.runs.pool import ordered_map
from mendgym.serve.episodes import Host, Play, RequestError, Turn
from mendgym.verdict import Outcome

MAX_BATCH = 1_024
_log = logging.getLogger(__name__)


class ReplyAction(Action):
    completion: str
    finish_reason: str | None = None
    instance_id: str | None = None
    """Starts an episode if none is under way, as over plain HTTP, which keeps no state."""


class TurnObservation(Observation):
    instance_id: str
    role: str
    prompt: str
    feedback: str
    outcome: str
    generator_reward: float | None
    attempts_left: int


class MendEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._play: Play | None = None
        self._state = State()

    @property
    def state(self) -> Any:
        return self._state

    def reset(
        self, seed: Any = None, episode_id: Any = None, kind: Any = "repair", instance_id: Any = None, **others: Any
    ) -> TurnObservation:
        if others:
            raise RequestError(f"reset takes seed, episode_id, kind and instance_id, not {min(others)}.")
        if kind not in ("repair", "drift") or (kind == "drift" and instance_id is not None):
            raise RequestError('kind must be "repair", which may name an instance_id, or "drift".')
        if not (isinstance(seed, int | None) and isinstance(instance_id, str | None)):
            raise RequestError("seed must be a whole number, and instance_id a string.")
        self._state = State(episode_id=episode_id or uuid4().hex)
        self._play = play = self._host.drift(seed) if kind == "drift" else self._host.repair(instance_id, seed)
        return self._advance(partial(next, play))

    def step(self, action: ReplyAction, timeout_s: float | None = None, **_: Any) -> TurnObservation:
        if not self._play and action.instance_id is not None:
            self.reset(instance_id=action.instance_id)
        if not self._play:
            raise RequestError("No episode is under way. Call reset first, or give the action an instance_id.")
        self._state.step_count += 1
        return self._advance(partial(self._play.send, _completion(action)))

    def _advance(self, move: Callable[[], Turn]) -> TurnObservation:
        play, self._play = self._play, None
        try:
            with self._host.slots:
                turn = move()
        except RequestError:
            raise
        except Exception:  # OpenEnv sends an error's text to the client, and ours may quote the gold
            _log.exception("An episode failed.")
            raise RuntimeError("The episode failed. The server's log says why.") from None
        self._play = None if turn.done else play
        texts = {name: as_unicode(getattr(turn, name)) for name in ("prompt", "feedback")}
        return TurnObservation(**asdict(turn) | texts)


class ReplyRow(BaseModel):
    instance_id: str
    completion: str
    finish_reason: str | None = None


class Batch(BaseModel):
    replies: list[ReplyRow] = Field(max_length=MAX_BATCH)


def _completion(reply: ReplyAction | ReplyRow) -> Completion:
    return Completion(reply.completion, cut_off=reply.finish_reason == "length")


def _score(host: Host, reply: ReplyRow) -> dict[str, Any]:
    """Without the verdict's detail, parts and results, which tell of the gold and the hidden tests."""
    try:
        with host.slots:
            verdict = host.score(reply.instance_id, _completion(reply))
    except RequestError:
        return {"outcome": Outcome.BAD_INPUT, "similarity": 0.0, "reward": None}
    return {"outcome": verdict.outcome, "similarity": verdict.similarity, "reward": verdict.reward}


def create_app(host: Host, max_episodes: int) -> Any:
    app = create_fastapi_app(
        partial(MendEnvironment, host), ReplyAction, TurnObservation, max_episodes, env_name="mendgym"
    )

    def score(batch: Batch) -> dict[str, Any]:
        return {"scores": list(ordered_map(partial(_score, host), batch.replies, host.rules.workers, threads=True))}

    app.post("/score")(score)
    app.add_exception_handler(
        RequestError, lambda _, error: JSONResponse({"detail": str(error)}, HTTPStatus.BAD_REQUEST)
    )
    return app
