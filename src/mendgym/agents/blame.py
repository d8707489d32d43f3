"""Decide whether an episode's end was the model's doing, so that its work can be graded."""

from mendgym.agents.calls import Call
from mendgym.errors import MendgymError
from mendgym.patch.model import PatchError
from mendgym.policy.answers import Kind
from mendgym.policy.endpoint import Endpoint
from mendgym.policy.model import ContextOverflowError, PolicyError, PromptError
from mendgym.sandbox.model import CommandResult
from mendgym.workspace.model import Workspace
from mendgym.workspace.programs import LACKS_VARIABLE

_SHOWN_OUTPUT = 2_000


class HarnessError(MendgymError):
    """A harness could not start."""


class Blame:
    """Follows an episode's calls. One that went wrong is forgotten once the harness has got on without it."""

    def __init__(self, harness_name: str, endpoint: Endpoint) -> None:
        self._harness, self._endpoint = f"The harness {harness_name}", endpoint
        self._refused: Call | None = None
        self._abandoned: Call | None = None
        self._has_replied = False

    def note(self, call: Call, *, was_abandoned: bool) -> None:
        """`was_abandoned` says that the harness did not wait for it. Raises `PolicyError` at a fatal failure."""
        if call.kind in (Kind.REJECTED, Kind.OVERFLOW):
            self._refused = call
        elif call.kind is not Kind.COMPLETE:
            raise self._failure(call)
        elif was_abandoned:
            self._has_replied, self._abandoned = True, call
        else:
            self._has_replied = True
            if self._refused and call.asked_at > self._refused.answered_at:
                self._refused = None
            if self._abandoned and call.asked_at > self._abandoned.asked_at:
                self._abandoned = None

    def ending_of(self, result: CommandResult) -> str:
        """For a harness that has ended by itself."""
        if self._refused:
            return "out_of_context"
        return "crashed" if result.exit_code else "finished"

    def require_fair(self, result: CommandResult, workspace: Workspace) -> None:
        """Raises `MendgymError` unless the model had its say, and nothing else is what stopped it."""
        has_crashed = bool(result.exit_code) and not result.timed_out
        if self._refused and self._refused.kind is Kind.REJECTED:
            raise self._failure(self._refused)
        if self._refused and not self._has_replied:
            raise ContextOverflowError(f"The harness's first prompt does not fit the model: {self._refused.turn.error}")
        if self._abandoned and (has_crashed or self._abandoned.lost_s):
            seconds = self._abandoned.turn.seconds
            raise PromptError(f"{self._harness} gave up on a call that took {seconds:.0f} s. Raise its own time-out.")
        if has_crashed and (lacked := workspace.run(f"echo ${LACKS_VARIABLE}").output.strip()):
            cause = f"depends on this very project ({lacked}). That release could hold the fix, so it is hidden"
            raise self._not_started(cause, result)
        if self._has_replied:
            return
        if result.exit_code or not _has_changes(workspace):  # a script may do its work with no model
            how = "ran out of time" if result.timed_out else f"ended with exit code {result.exit_code}"
            raise self._not_started(f"{how} before it called the model", result)

    def _failure(self, call: Call) -> PolicyError:
        """Asked for once in an episode, since the endpoint takes several in a row for a sign that it is broken."""
        return self._endpoint.failure(call.refusal) if call.refusal else PromptError(call.turn.error)

    def _not_started(self, cause: str, result: CommandResult) -> HarnessError:
        printed = result.output.strip()[-_SHOWN_OUTPUT:] or "(nothing)"
        return HarnessError(f"{self._harness} {cause}. It printed:\n{printed}")


def _has_changes(workspace: Workspace) -> bool:
    try:
        return bool(workspace.changes().files)
    except PatchError:
        return True
