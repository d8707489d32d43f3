"""Drive a shell episode with a model."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from mendgym.episodes.attempt import Attempt
from mendgym.episodes.memory import patch_exchanges, recall, reproduction
from mendgym.episodes.model import AgentSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.shell import ShellEpisode
from mendgym.episodes.tools import SCHEMAS
from mendgym.grade.grader import Grader
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError
from mendgym.policy.model import Message
from mendgym.prompts.excerpts import estimate_tokens, fit_text
from mendgym.similarity.litter import litter_in
from mendgym.solve.asking import Asker
from mendgym.solve.conversation import within

_NO_CHANGE = "The attempt ended without changing any file."
_ON_RETRIES = "Earlier attempts failed as follows. Their changes are gone, so make the whole fix anew."
_MEMORY_TOKENS = 6_000


class Played(NamedTuple):
    conversation: list[Message]
    is_over: bool
    """If not, the run's tokens ran out first."""


def play(episode: ShellEpisode, asker: Asker, temperature: float) -> Played:
    """Each turn is logged. A resumed run does the logged turns again, for their effect on the files."""
    conversation = [*episode.start().prompt]
    tools = SCHEMAS if episode.settings.protocol == "tools" else ()
    while not episode.ending:
        answers = asker.ask("agent", partial(within, conversation), asker.settings.prompt_tokens, temperature, 1, tools)
        if not answers:
            return Played(conversation, False)
        ((call, completion),) = answers
        said = asker.once("turn", {"call": call, "said": episode.step(completion).messages})["said"]
        conversation += said
    return Played(conversation, True)


class AgentAttempt(NamedTuple):
    attempt: Attempt | None
    """None if the run's tokens ran out before any file was changed."""
    about: dict[str, object]


def attempt_as_agent(
    patching: ReplyEpisode, grader: Grader, asker: Asker, agent: AgentSettings, heat: float
) -> AgentAttempt:
    """One episode in a fresh workspace. What it changed is then checked as any other patch is."""
    tests = {file.path: file.text for checklist in patching.generated for file in checklist.suite.tests}
    first_turn = asker.counts["turn"]
    with closing(
        ShellEpisode(patching.survey.problem, grader, agent, _notes(patching, asker.settings.memory))
    ) as episode:
        episode.workspace().shell.write(tests)
        conversation, is_over = play(episode, asker, heat)
        about: dict[str, object] = {
            "prompt": conversation[0]["content"],
            "turns": [first_turn, asker.counts["turn"]],
            "ending": episode.ending or "out_of_tokens",
        }
        try:
            changes = _without_scratch(episode.workspace().changes().files, patching)
        except PatchError as error:
            return AgentAttempt(patching.take_changes((), str(error)), about)
    changes = [change for change in changes if change.path not in tests]
    attempt = patching.take_changes(changes, "" if changes else _NO_CHANGE) if changes or is_over else None
    if attempt and not changes and episode.ending == "submitted":
        attempt.gives_up = bool(patching.problem.project.runtime.release)
    return AgentAttempt(attempt, about)


def _notes(patching: ReplyEpisode, memory: str) -> str:
    problem = patching.survey.problem
    notes = [*map(reproduction, patching.generated)]
    if problem.pinned and not problem.script:
        notes.append(f"Start with: {', '.join(problem.pinned[:10])}.")
    summary, recent = recall(patch_exchanges(patching.attempts, memory), _MEMORY_TOKENS)
    if recent:
        notes += [_ON_RETRIES, summary.strip(), *(message["content"] for message in recent)]
    return fit_text("\n\n".join(filter(None, notes)), 2 * _MEMORY_TOKENS, estimate_tokens)


def _without_scratch(changes: Sequence[FileChange], patching: ReplyEpisode) -> list[FileChange]:
    """Deeper in a project, a file that nothing names may still be found by its place, as a migration is."""
    litter = litter_in(changes, ())
    return [c for c in changes if c.path not in litter or ("/" in c.path and not patching.problem.script)]
