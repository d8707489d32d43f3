"""Let an agent's own program make one attempt."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass, replace

from mendgym.agents.episode import HarnessEpisode, HarnessSettings
from mendgym.agents.harness import Harness
from mendgym.episodes.agent_prompt import harness_prompt
from mendgym.episodes.trajectory import Json, Turn
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.grade.model import Grading
from mendgym.patch.change import FileChange
from mendgym.patch.parse import parse_reply
from mendgym.policy.endpoint import UNCHANGED, Endpoint
from mendgym.runs.output import Event
from mendgym.similarity.reading import Reading
from mendgym.solve.acting import AgentAttempt, generated_tests, notes_for, tried, work_in
from mendgym.solve.asking import Asker

_KEPT_OUTPUT = 4_000


@dataclass(frozen=True)
class HarnessAgent:
    harness: Harness
    endpoint: Endpoint
    settings: HarnessSettings

    @property
    def name(self) -> str:
        """Of the model in this harness, so that `compare` sets harnesses side by side."""
        return f"{self.endpoint.name}+{self.harness.name}"

    @property
    def identity(self) -> Json:
        """What a resumed run must not change, as its log holds it."""
        return dict(json.loads(json.dumps(asdict(self.harness) | asdict(self.settings) | {"api": self.endpoint.api})))

    def settings_at(self, temperature: float) -> HarnessSettings:
        """A trainer's proxy does its own sampling."""
        if self.endpoint.api == UNCHANGED:
            return self.settings
        return replace(self.settings, sampling={**self.settings.sampling, "temperature": temperature})

    def attempt(self, search: UngradedEpisode, grader: Grading, asker: Asker, temperature: float) -> AgentAttempt:
        """A resumed run takes a finished episode from the log. One that was under way is played anew."""
        if played := asker.log.earlier(asker.task, "episode", asker.counts["episode"]):
            changes = _changes_in(played["patch"], search)
            asker.tokens += played["tokens"]
        else:
            tokens_before = asker.tokens
            asker.tokens += _tokens_of_unfinished(asker)
            if not asker.has_tokens_left:
                return AgentAttempt(None, {})
            played, changes = self._play(search, grader, asker, temperature)
            played["tokens"] = asker.tokens - tokens_before
            is_paused = played["ending"] == "out_of_tokens" and not asker.has_tokens_left
            if is_paused and not (changes or played["error"]):
                return AgentAttempt(None, {})
        asker.counts["relayed"] = played["relayed"][1]
        about = {"episode": asker.counts["episode"], "ending": asker.once("episode", played)["ending"]}
        return AgentAttempt(tried(search, changes, played["error"], is_done=played["ending"] == "finished"), about)

    def _play(
        self, search: UngradedEpisode, grader: Grading, asker: Asker, temperature: float
    ) -> tuple[Event, list[FileChange]]:
        problem = search.survey.problem
        first = asker.log.count(asker.task, "relayed")

        def log_turn(turn: Turn, row: Json) -> None:
            number = asker.log.count(asker.task, "relayed")
            counts = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": turn.completion_tokens}
            asker.log.write(asker.task, "relayed", number, {"first": first, **counts, "turn": row})
            asker.tokens += sum(counts.values())

        settings = self.settings_at(temperature)
        episode = HarnessEpisode(self.harness, self.endpoint, settings, log_turn, lambda: asker.has_tokens_left)
        with closing(grader.ungraded_workspace(problem.project, self.harness.program)) as workspace:
            workspace.write(generated_tests(search))
            episode.play(workspace, harness_prompt(problem, notes_for(search, asker.settings.memory)))
            changes, error = work_in(workspace, search)
        trajectory = episode.trajectory
        played = {
            "relayed": [first, first + len(trajectory.turns)],
            "ending": trajectory.ending,
            "exit_code": trajectory.exit_code,
            "output": trajectory.output[-_KEPT_OUTPUT:],
            "patch": "".join(change.render() for change in changes),
            "error": error,
        }
        return played, changes


def _tokens_of_unfinished(asker: Asker) -> int:
    """What earlier runs spent on the task after its last finished episode."""
    events = (event for event in asker.log.all_earlier(asker.task) if event["kind"] == "relayed")
    uncounted = (event for event in events if event["number"] >= asker.counts["relayed"])
    return sum(event["prompt_tokens"] + event["completion_tokens"] for event in uncounted)


def _changes_in(patch: str, search: UngradedEpisode) -> list[FileChange]:
    if not patch:
        return []
    return [*Reading.of(parse_reply(patch), search.problem.tree, lambda path: False, strict=False).files]
