"""Repair through a shell, over many turns. Every trainer and the solver drive this one episode."""

from collections.abc import Sequence
from dataclasses import replace

from mendgym.episodes.actions import actions_in
from mendgym.episodes.agent_prompt import REMINDERS, agent_prompt
from mendgym.episodes.model import AgentSettings, Step
from mendgym.episodes.problem import Problem, from_task
from mendgym.episodes.tools import Toolbox
from mendgym.grade.grader import Grader, fault_verdict
from mendgym.patch.model import PatchError
from mendgym.patch.text import as_unicode
from mendgym.policy.model import Completion, Message, text_of, user_prompt
from mendgym.prompts.excerpts import estimate_tokens
from mendgym.task import Task
from mendgym.verdict import Verdict
from mendgym.workspace.model import Workspace

_CUT_OFF = "The reply hit the token limit, so nothing in it was run. Keep it shorter."
_BROKEN = "The workspace has failed, which is no fault of yours. The episode is over."
_OVER = "The episode is over, so nothing more is run."
_IDLE_TURNS = 3  # in a row, after which the model is taken to be done
_WARNING_TURNS = 3


class ShellEpisode:
    """A `Task`'s tree is graded at the end, however that comes. A `Problem`'s is left open, for its driver to read."""

    def __init__(self, subject: Task | Problem, grader: Grader, settings: AgentSettings, notes: str = "") -> None:
        self._subject, self._grader, self.settings, self._notes = subject, grader, settings, notes
        self._tools = Toolbox(self.workspace, settings)
        self._workspace: Workspace | None = None
        self._verdict: Verdict | None = None
        self._tokens = self._idle = self.turns = 0

    def workspace(self) -> Workspace:
        """It opens when it is first needed."""
        subject, grader = self._subject, self._grader
        if not self._workspace and isinstance(subject, Task):
            self._workspace = grader.workspace(subject)
        elif not self._workspace and isinstance(subject, Problem):
            environment = grader.check_for(subject.project.runtime).environment(subject.project)
            self._workspace = Workspace(subject.project, environment, grader.executor)
        assert self._workspace
        return self._workspace

    @property
    def ending(self) -> str:
        """Why it is over. Empty while it goes on."""
        reasons = {
            "submitted": self._tools.submitted,
            "out_of_turns": self.turns >= self.settings.turns,
            "out_of_tokens": self._tokens >= self.settings.episode_tokens,
            "idle": self._idle >= _IDLE_TURNS,
            "stopped": self._verdict,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def start(self) -> Step:
        subject = self._subject
        problem = from_task(self._grader.prepared(subject)) if isinstance(subject, Task) else subject
        prompt = agent_prompt(problem, self.settings, self._notes)
        self._tokens = estimate_tokens(prompt)
        return replace(self._step(), prompt=user_prompt(prompt))

    def step(self, completion: Completion) -> Step:
        if self.ending:
            return replace(self._step(), feedback=_OVER)
        self.turns += 1
        told = [*map(as_unicode, self._answer(completion))]
        if 0 < (left := self.settings.turns - self.turns) <= _WARNING_TURNS and not self.ending:
            told[-1] += f"\n[turns left: {left}]"
        messages = _exchange(completion, told)
        self._tokens += sum(estimate_tokens(text_of(message)) for message in messages)
        step = replace(self._step(), feedback="\n\n".join(told), messages=messages)
        if not (self.ending and isinstance(self._subject, Task)):
            return step
        verdict = self.finish()
        return replace(step, outcome=verdict.outcome, reward=verdict.reward, verdict=verdict)

    def finish(self) -> Verdict:
        """Grade the tree as it stands, and close it."""
        assert isinstance(self._subject, Task), "a Problem has nothing to be graded by"
        if not self._verdict:
            self._verdict = self._workspace.grade() if self._workspace else self._grader.grade(self._subject, "")
        self.close()
        return self._verdict

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()

    def _step(self) -> Step:
        left = self.settings.turns - self.turns
        return Step(instance_id=self._subject.id, role="repair", attempts_left=left, done=bool(self.ending))

    def _answer(self, completion: Completion) -> list[str]:
        """What the model is told: a text for each native call, and otherwise at least one."""
        self._idle += 1
        answers = max(1, len(completion.tool_calls))
        if completion.cut_off:
            return [_CUT_OFF] * answers
        try:
            patch, calls = actions_in(completion)
            self._idle = 0 if patch or calls else self._idle
            told = [self._tools.patch(patch)] if patch else []
            return [*told, *map(self._tools.use, calls)] or [REMINDERS[self.settings.protocol]]
        except PatchError as error:
            return [f"Nothing was done. {error}"]
        except Exception as error:  # a trainer would show it to the model, and train on the episode
            return [self._failed(error)] * answers

    def _failed(self, error: Exception) -> str:
        """The error's own words may quote the task, so the model never sees them."""
        if isinstance(self._subject, Problem):
            raise error
        self._verdict = fault_verdict(self._subject, error)
        return _BROKEN


def _exchange(completion: Completion, told: Sequence[str]) -> list[Message]:
    reply = completion.message
    if not (calls := completion.tool_calls):
        return [reply, {"role": "user", "content": "\n\n".join(told)}]
    answers = zip(calls, told, strict=True)
    return [reply, *(Message(role="tool", tool_call_id=call.get("id", ""), content=text) for call, text in answers)]
