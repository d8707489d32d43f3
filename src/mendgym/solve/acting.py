"""Drive a shell episode with a model."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings
from mendgym.episodes.shell import ShellSession
from mendgym.episodes.tools import SCHEMAS
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.grade.model import Grading
from mendgym.patch.model import PatchError
from mendgym.policy.model import Message
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.excerpts import estimate_tokens, fit_text
from mendgym.prompts.memory import patch_exchanges, recall
from mendgym.solve.asking import Asker
from mendgym.solve.conversation import within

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


def attempt_as_agent(
    search: UngradedEpisode, grader: Grading, asker: Asker, agent: AgentSettings, heat: float
) -> AgentAttempt:
    """One episode in a fresh workspace. What it changed is then checked as any other patch is."""
    tests = {file.path: file.text for checklist in search.generated for file in checklist.suite.tests}
    problem = search.survey.problem
    prompt = partial(agent_prompt, problem, agent, _notes(search, asker.settings.memory))
    open_workspace = partial(grader.ungraded_workspace, problem.project)
    first_turn = asker.counts["turn"]
    with closing(ShellSession(problem.id, agent, prompt, open_workspace)) as episode:
        episode.workspace().write(tests)
        conversation = play(episode, asker, heat)
        about: dict[str, object] = {
            "prompt": conversation[0]["content"],
            "turns": [first_turn, asker.counts["turn"]],
            "ending": episode.ending or "out_of_tokens",
        }
        try:
            changes = problem.without_scratch(episode.workspace().changes().files)
        except PatchError as error:
            return AgentAttempt(search.try_changes((), str(error)), about)
    changes = [change for change in changes if change.path not in tests]
    if changes:
        return AgentAttempt(search.try_changes(changes), about)
    if not episode.ending:
        return AgentAttempt(None, about)
    attempt = search.try_changes((), _NO_CHANGE)
    attempt.gives_up = episode.ending == "submitted" and problem.may_give_up
    return AgentAttempt(attempt, about)


def _notes(search: UngradedEpisode, memory: str) -> str:
    problem = search.survey.problem
    notes = [checklist.as_reproduction() for checklist in search.generated]
    if problem.pinned and problem.needs_locating:
        notes.append(f"Start with: {', '.join(problem.pinned[:10])}.")
    summary, recent = recall(patch_exchanges(search.attempts, memory), _MEMORY_TOKENS)
    if recent:
        notes += [_ON_RETRIES, summary.strip(), *(message["content"] for message in recent)]
    return fit_text("\n\n".join(filter(None, notes)), 2 * _MEMORY_TOKENS, estimate_tokens)
