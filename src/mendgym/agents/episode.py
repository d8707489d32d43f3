"""One episode of a harness: start it, serve its model calls within the limits, and record them."""

import math
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from mendgym.agents.blame import Blame, HarnessError
from mendgym.agents.calls import Call, call_in, response_without_model
from mendgym.agents.harness import Harness
from mendgym.agents.http import Request, TunnelServer
from mendgym.agents.relay import Relay
from mendgym.episodes.model import AgentSettings
from mendgym.episodes.trajectory import Json, Trajectory, Turn, parent_of, turn_from_row, turn_to_row
from mendgym.patch.model import PatchError
from mendgym.policy.endpoint import Endpoint
from mendgym.sandbox.model import CommandResult
from mendgym.workspace.model import Workspace

_PLACEHOLDER_KEY = "sk-mendgym-placeholder"
_USUAL_REPLY_TOKENS = 4_096
_LONGEST_WAIT_S, _KEEP_ALIVE_S = 5.0, 15.0
# While the model works, the tunnel is checked for further requests: at first often, and then ever more rarely.
_FIRST_PAUSE_S, _LAST_PAUSE_S, _PAUSE_GROWTH = 0.01, 1.0, 1.3


@dataclass(frozen=True, kw_only=True)
class HarnessSettings:
    turns: int = AgentSettings.turns
    """Model calls, those of subagents included."""
    episode_tokens: int = AgentSettings.episode_tokens
    """Of all its conversations. What a prompt repeats of its own conversation is not counted again."""
    episode_timeout: float = 1_800.0
    """In seconds, less the time that the endpoint's failed tries take."""
    context_tokens: int = 64_000
    """What the harness is told of the model, so that it compacts in time."""
    sampling: Mapping[str, object] = field(default_factory=dict)
    """Replaces what the harness asks for, such as its temperature."""

    def __post_init__(self) -> None:
        if unset := [name for name, value in vars(self).items() if name != "sampling" and not 0 < value < math.inf]:
            raise ValueError(f"{unset[0]} must be a finite number above 0")


class HarnessEpisode:
    """Played once. `on_turn` gets each turn with its row, and `may_ask` can end the episode before a call."""

    def __init__(
        self,
        harness: Harness,
        endpoint: Endpoint,
        settings: HarnessSettings,
        on_turn: Callable[[Turn, Json], None] = lambda turn, row: None,
        may_ask: Callable[[], bool] = lambda: True,
    ) -> None:
        self.harness, self._settings, self._on_turn, self._may_ask = harness, settings, on_turn, may_ask
        self._model, self._relay = endpoint.name, Relay(endpoint, settings.sampling)
        self._turns: list[Turn] = []
        self._waiting: dict[int, Call] = {}  # for the endpoint, by connection
        self._answered: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._blame = Blame(harness.name, endpoint)
        self._ending, self._tokens, self._deadline = "", 0, math.inf
        self._result = CommandResult(0, "", timed_out=True)

    @property
    def trajectory(self) -> Trajectory:
        """What has been recorded, also if `play` has raised."""
        exit_code = None if self._result.timed_out else self._result.exit_code
        return Trajectory(turns=self._turns, ending=self._ending, exit_code=exit_code, output=self._result.output)

    def play(self, workspace: Workspace, prompt: str) -> None:
        """Afterwards the workspace holds the agent's work, and nothing runs in it.

        Raises `MendgymError` if the endpoint, the relay or the sandbox has failed, or the harness could not start.
        """
        self._start(workspace, prompt)
        self._serve(TunnelServer(workspace.tunnel))
        self._result = workspace.tunnel.stop()
        while self._waiting:  # a call that never comes back is the endpoint's failure, and not a slow agent
            self._record(self._waiting.pop(self._answered.get()), was_abandoned=not self._ending)
        self._remove_own_files(workspace)
        if self._turns or self._ending != "out_of_tokens":  # or else `may_ask` has allowed no call at all
            self._blame.require_fair(self._result, workspace)
        self._ending = self._ending or self._blame.ending_of(self._result)

    def _start(self, workspace: Workspace, prompt: str) -> None:
        url, home = f"http://127.0.0.1:{workspace.tunnel.listen()}", workspace.run("echo ~").output.strip()
        variables = {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": _PLACEHOLDER_KEY,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": _PLACEHOLDER_KEY,
            "MENDGYM_MODEL": self._model,
            "MENDGYM_PROMPT_FILE": f"{home}/.mendgym/prompt.md",
            "MENDGYM_CONTEXT_TOKENS": str(self._settings.context_tokens),
            "MENDGYM_REPLY_TOKENS": str(self._settings.sampling.get("max_tokens", _USUAL_REPLY_TOKENS)),
        }
        files = self.harness.files_with(variables)
        files |= {".mendgym/prompt.md": prompt, ".mendgym/start": self.harness.script_with(variables)}
        if refusal := workspace.write({f"{home}/{path}": text for path, text in files.items()}):
            raise HarnessError(f"The harness {self.harness.name} cannot be set up: {refusal}")
        workspace.tunnel.start("exec bash ~/.mendgym/start")
        self._deadline = time.monotonic() + self._settings.episode_timeout

    def _serve(self, server: TunnelServer) -> None:
        """Until the harness ends or reaches a limit."""
        pause_s = _FIRST_PAUSE_S
        while not (self._ending or server.has_ended):
            has_delivered = bool(self._waiting) and self._deliver(server, pause_s)
            self._keep_streams_alive(server)
            left_s = self._deadline - time.monotonic()
            if left_s <= 0 and not self._waiting:
                self._ending = "out_of_time"
                return
            requests = server.exchange(0 if self._waiting else min(left_s, _LONGEST_WAIT_S))
            for request in requests:
                self._admit(request, server)
            is_busy = has_delivered or requests or server.is_receiving
            pause_s = _FIRST_PAUSE_S if is_busy else min(_LAST_PAUSE_S, pause_s * _PAUSE_GROWTH)

    def _keep_streams_alive(self, server: TunnelServer) -> None:
        for connection, call in self._waiting.items():
            if call.wants_stream and time.monotonic() > max(call.asked_at, call.kept_alive_at) + _KEEP_ALIVE_S:
                call.kept_alive_at = time.monotonic()
                server.keep_alive(connection)

    def _admit(self, request: Request, server: TunnelServer) -> None:
        """Pass a model call on, unless a limit is reached. Any other request is answered here."""
        call = call_in(request)
        if not call:
            server.respond(request.connection, response_without_model(request, self._model))
            return
        self._ending = self._ending or self._limit_reached()
        if self._ending:
            return

        def complete() -> None:
            self._relay.complete(call)
            self._answered.put(request.connection)

        self._waiting[request.connection] = call
        threading.Thread(target=complete, daemon=True).start()

    def _limit_reached(self) -> str:
        limits = {
            "out_of_turns": len(self._turns) + len(self._waiting) >= self._settings.turns,
            "out_of_tokens": self._tokens >= self._settings.episode_tokens or not self._may_ask(),
            "out_of_time": time.monotonic() >= self._deadline,
        }
        return next((ending for ending, is_reached in limits.items() if is_reached), "")

    def _deliver(self, server: TunnelServer, wait_s: float) -> bool:
        """Give the harness the next answer, if one comes in that time."""
        try:
            connection = self._answered.get(timeout=wait_s)
        except queue.Empty:
            return False
        call = self._waiting.pop(connection)
        self._record(call, was_abandoned=server.has_ended or not server.is_open(connection))
        server.respond(connection, call.response(has_begun=server.is_streaming(connection)))
        return True

    def _record(self, call: Call, *, was_abandoned: bool) -> None:
        """Raises `PolicyError` if the endpoint has failed."""
        parent = parent_of(call.turn, self._turns)
        row = turn_to_row(replace(call.turn, parent=parent), self._turns)
        counted = 0 if parent is None else self._turns[parent].prompt_tokens + self._turns[parent].completion_tokens
        self._turns.append(turn := turn_from_row(row, self._turns))
        self._tokens += max(0, turn.prompt_tokens - counted) + turn.completion_tokens
        self._deadline += call.lost_s
        self._on_turn(turn, row)
        self._blame.note(call, was_abandoned=was_abandoned)

    def _remove_own_files(self, workspace: Workspace) -> None:
        with suppress(PatchError):  # grading will say so
            new = [change.path for change in workspace.changes().files if not change.source]
            workspace.write(dict.fromkeys(filter(self.harness.owns, new)))
