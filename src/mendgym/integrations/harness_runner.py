"""What the trainers' harness adapters share: their settings, and a thread for each episode."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from mendgym.agents.episode import HarnessSettings
from mendgym.agents.harness import HARNESSES, load_harness
from mendgym.agents.running import run_harness
from mendgym.episodes.trajectory import Trajectory
from mendgym.errors import DataError
from mendgym.grade.settings import OPTIONS
from mendgym.integrations.scoring import figures, read_task, shared_grader
from mendgym.policy.endpoint import Endpoint
from mendgym.sources.clones import Clones
from mendgym.tables import unknown_key
from mendgym.task import Task
from mendgym.verdict import Verdict

_LIMITS = ("turns", "episode_tokens", "episode_timeout", "context_tokens")
_SETTINGS = ["harness", *_LIMITS, "reply_tokens", "episodes_at_once", "clones", *OPTIONS]
_USUAL_EPISODES_AT_ONCE = 256
_MODEL_NAME = "policy"  # each trainer serves one model, whatever it is called

_clones = cache(Clones)
_threads = cache(ThreadPoolExecutor)  # asyncio's own pool has at most 32, which the trainer needs too


class HarnessRunner:
    """Plays episodes for a trainer's event loop. It is cheap to make: a process shares its graders and threads."""

    def __init__(self, settings: Mapping[str, Any], *, context_tokens: int | None = None) -> None:
        """`context_tokens` is the trainer's limit, which the setting outranks. Raises `DataError` at a bad setting."""
        if unknown := sorted(settings.keys() - _SETTINGS):
            raise DataError(f"mendgym's settings: {unknown_key(unknown[0], unknown[0], _SETTINGS)}.")
        if not settings.get("harness"):
            raise DataError(f"mendgym's settings name no harness. Choose from {', '.join(HARNESSES)}, or a TOML file.")
        self._harness = load_harness(settings["harness"])
        self._limits = {name: settings[name] for name in _LIMITS if name in settings}
        if context_tokens:
            self._limits.setdefault("context_tokens", context_tokens)
        self._sampling = {"max_tokens": settings["reply_tokens"]} if "reply_tokens" in settings else {}
        places = settings.get("clones") or ()
        self.clones = (places,) if isinstance(places, str | os.PathLike) else tuple(places)
        try:
            for name in settings.keys() & {"reply_tokens", "episodes_at_once"}:
                if not (isinstance(settings[name], int) and settings[name] > 0):
                    raise ValueError(f"{name} must be a whole number above 0")
            self._timeout_s = HarnessSettings(**self._limits).episode_timeout
            self._grader = shared_grader({"run": True} | {name: settings[name] for name in OPTIONS if name in settings})
        except (TypeError, ValueError) as error:
            raise DataError(f"mendgym's settings: {error}.") from error
        self._threads = _threads(settings.get("episodes_at_once", _USUAL_EPISODES_AT_ONCE))

    async def read_task(self, text: str) -> Task:
        """From a row's `ground_truth`. Raises `DataError`."""
        return await asyncio.to_thread(lambda: read_task(text, _clones(self.clones)))

    async def play(
        self, task: Task, url: str, *, key: str = "", sampling: Mapping[str, object] | None = None
    ) -> tuple[Verdict, Trajectory]:
        """Play one episode against the chat endpoint at `url`, and grade it."""

        def play() -> tuple[Verdict, Trajectory]:
            # A trainer's servers are busy, so one call may take as long as the episode.
            endpoint = Endpoint(url, _MODEL_NAME, key=key, timeout_s=self._timeout_s)
            chosen = {**self._sampling, **(sampling or {})}
            return run_harness(task, self._harness, endpoint, grader=self._grader, sampling=chosen, **self._limits)

        return await asyncio.get_running_loop().run_in_executor(self._threads, play)


def refuse_misplaced_settings(keywords: Iterable[str]) -> None:
    """Raises `DataError` at a setting of ours among the keywords of a framework, which would ignore it."""
    if misplaced := sorted(set(keywords).intersection(_SETTINGS)):
        raise DataError(f"{misplaced[0]} has no effect there. mendgym's settings go under `settings`.")


def episode_figures(verdict: Verdict, trajectory: Trajectory) -> dict[str, float]:
    finished = trajectory.ending == "finished"
    return figures(verdict) | {"model_calls": float(len(trajectory.turns)), "finished": float(finished)}
