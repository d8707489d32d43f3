"""Drive a shell episode with a model."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings
from mendgym.episodes.shell import ShellSession
from mendgym.episodes.tools import SCHEMAS
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.grade.model import Grading
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError
from mendgym.policy.model import Message
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.excerpts import estimate_tokens, fit_text
from mendgym.prompts.memory import patch_exchanges, recall
from mendgym.solve.asking import Asker
from mendgym.solve.conversation import within
from mendgym.workspace.model import Workspace

_NO_CHANGE = "The attempt ended without changing any file."
_ON_RETRIES = "Earlier attempts failed as follows. Their changes are gone, so make the whole fix anew."
_MEMORY_TOKENS = 6_000


def play(episode: ShellSession, asker: Asker, temperature: float) -> list[Message]:
    """Take turns until the episode ends or the run's tokens run out. Returns the conversation.

    Each turn is logged. A resumed run does the logged turns again, for their effect on the files.
    """
    conversation = [*episode.start().prompt]
    tools = SCHEMAS if episode.settings.protocol == "tools" else ()
    while not episode.ending:
        answers = asker.ask("agent", partial(within, conversation), asker.settings.prompt_tokens, temperature, 1, tools)
        if not answers:
            break
        ((call, completion),) = answers
        said = asker.once("turn", {"call": call, "said": episode.step(completion).messages})["said"]
        conversation += said
    return conversation


class AgentAttempt(NamedTuple):
    attempt: Attempt | None
    """None if the run's tokens ran out before any file was changed."""
    about: dict[str, object]
    """For its event in the log."""


class Agent(Protocol):
    def attempt(self, search: UngradedEpisode, grader: Grading, asker: Asker, temperature: float) -> AgentAttempt:
        """One episode in a fresh workspace. What it changed is then checked as any other patch is."""


@dataclass(frozen=True)
class ShellAgent:
    """mendgym's own."""

    settings: AgentSettings

    def attempt(self, search: UngradedEpisode, grader: Grading, asker: Asker, temperature: float) -> AgentAttempt:
        problem = search.survey.problem
        prompt = partial(agent_prompt, problem, self.settings, notes_for(search, asker.settings.memory))
        open_workspace = partial(grader.ungraded_workspace, problem.project)
        first_turn = asker.counts["turn"]
        with closing(ShellSession(problem.id, self.settings, prompt, open_workspace)) as episode:
            episode.workspace().write(generated_tests(search))
            conversation = play(episode, asker, temperature)
            changes, error = work_in(episode.workspace(), search)
        about: dict[str, object] = {
            "call": asker.calls - 1,
            "prompt": conversation[0]["content"],
            "turns": [first_turn, asker.counts["turn"]],
            "ending": episode.ending or "out_of_tokens",
        }
        if not (episode.ending or changes or error):
            return AgentAttempt(None, about)
        return AgentAttempt(tried(search, changes, error, is_done=episode.ending == "submitted"), about)


def generated_tests(search: UngradedEpisode) -> dict[str, str | None]:
    return {file.path: file.text for checklist in search.generated for file in checklist.suite.tests}


def work_in(workspace: Workspace, search: UngradedEpisode) -> tuple[list[FileChange], str]:
    """The agent's changes, or else why they are too many."""
    try:
        changes = search.survey.problem.without_scratch(workspace.changes().files)
    except PatchError as error:
        return [], str(error)
    tests = generated_tests(search)
    return [change for change in changes if change.path not in tests], ""


def tried(search: UngradedEpisode, changes: list[FileChange], error: str, *, is_done: bool) -> Attempt:
    """`is_done` says that the agent has stopped of its own accord."""
    if changes or error:
        return search.try_changes(changes, error)
    attempt = search.try_changes((), _NO_CHANGE)
    attempt.gives_up = is_done and search.survey.problem.may_give_up
    return attempt


def notes_for(search: UngradedEpisode, memory: str) -> str:
    """What an agent is told of the reproduction tests and of the earlier attempts."""
    problem = search.survey.problem
    notes = [checklist.as_reproduction() for checklist in search.generated]
    if problem.pinned and problem.needs_locating:
        notes.append(f"Start with: {', '.join(problem.pinned[:10])}.")
    summary, recent = recall(patch_exchanges(search.attempts, memory), _MEMORY_TOKENS)
    if recent:
        notes += [_ON_RETRIES, summary.strip(), *(message["content"] for message in recent)]
    return fit_text("\n\n".join(filter(None, notes)), 2 * _MEMORY_TOKENS, estimate_tokens)
