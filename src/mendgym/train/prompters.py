"""What each role is asked in training, and the answers that the warm start shows it."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mendgym.drift.candidates import proposals_for
from mendgym.drift.lab import Lab
from mendgym.drift.origin import Origin
from mendgym.drift.primitives import primitives
from mendgym.drift.prompts import compact_generator_prompt
from mendgym.drift.proposal import Proposal
from mendgym.episodes.breaking import Brief
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.problem import from_task
from mendgym.episodes.replies import ReplyEpisode
from mendgym.errors import DataError, MendgymError
from mendgym.grade.grader import Grader
from mendgym.kinds import check_type
from mendgym.kinds.script.staging import SCRIPT
from mendgym.patch.apply import apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.model import PatchError
from mendgym.patch.text import Text
from mendgym.task import Task
from mendgym.train.groups import Prompt, Rollout


@dataclass(frozen=True)
class RepairPrompter:
    settings: EpisodeSettings
    grader: Grader

    def prompt(self, task: Task) -> Prompt:
        try:
            return ReplyEpisode(task, self.grader, self.settings).start().prompt
        except ValueError as error:
            raise DataError(f"model.prompt_tokens: {error}.") from error

    def retry(self, task: Task, reply: Rollout) -> Prompt | None:
        """What the solver would ask after this reply, or None if the tests that it can see find nothing wrong."""
        try:
            episode = ReplyEpisode(from_task(self.grader.prepared(task)), self.grader, self.settings)
            return episode.prompt(self.settings.prompt_tokens) if episode.step(reply).feedback else None
        except MendgymError:  # a fresh task takes its place
            return None

    def fits(self, prompt: Prompt) -> bool:
        return sum(self.settings.count_tokens(message["content"]) for message in prompt) <= self.settings.prompt_tokens

    def answer(self, task: Task) -> str:
        """The gold patch. In the compact view it has no context lines, since the model is shown none."""
        if task.has_no_fix or not (self.settings.compact and check_type(task.runtime).script):
            fence = "````" if "```" in task.gold else "```"
            return f"{fence}diff\n{task.gold.removesuffix(chr(10))}\n{fence}"
        return _shortest(_gold_change(task)) or task.gold

    def lessons(self, task: Task) -> Iterator[tuple[Prompt, str]]:
        """Prompts with their answers. The compact view shows one fault at a time, so several are taught in turns."""
        prompt = self.prompt(task)
        if not (self.settings.compact and task.gold and "\n" in Origin.of(task).proposal.strip()):
            yield prompt, self.answer(task)
            return
        gold, known = _gold_change(task), 0
        problem = from_task(self.grader.prepared(task))
        episode = ReplyEpisode(problem, self.grader, replace(self.settings, attempts=len(gold.blocks)))
        while len(blocks := _shown_blocks(gold, prompt)) > known and (answer := _shortest(_part(gold, blocks))):
            yield prompt, answer
            if (known := len(blocks)) == len(gold.blocks) or not episode.step(Rollout(answer)).feedback:
                return
            prompt = episode.prompt(self.settings.prompt_tokens)


def _gold_change(task: Task) -> FileChange:
    fixed = apply_reply(task.files, task.gold).changes[SCRIPT] or ""
    return FileChange(SCRIPT, SCRIPT, Text.of(task.files[SCRIPT]), Text.of(fixed))


def _shown_blocks(change: FileChange, prompt: Prompt) -> list[Block]:
    shown = {line.partition("| ")[2].strip() for message in prompt for line in message["content"].split("\n")} - {""}
    return [b for b in change.blocks if shown & {*map(str.strip, change.before.lines[b.old_start : b.old_end])}]


def _part(change: FileChange, blocks: Sequence[Block]) -> FileChange:
    lines = list(change.before.lines)
    for block in reversed(blocks):
        lines[block.old_start : block.old_end] = change.after.lines[block.new_start : block.new_end]
    return FileChange(SCRIPT, SCRIPT, change.before, Text.of("".join(f"{line}\n" for line in lines)))


def _shortest(change: FileChange) -> str:
    """Hunks without context, and with line numbers only if they are needed. Empty if neither applies."""
    for numbered in (False, True):
        short = _bare_hunks(change, numbered=numbered)
        with suppress(PatchError):
            if apply_reply({SCRIPT: change.before.joined}, short).changes == {SCRIPT: change.after.joined}:
                return short
    return ""


def _bare_hunks(change: FileChange, *, numbered: bool) -> str:
    lines = []
    for block in change.blocks:
        old, new = (
            change.before.lines[block.old_start : block.old_end],
            change.after.lines[block.new_start : block.new_end],
        )
        places = f" -{block.old_start + bool(old)},{len(old)} +{block.new_start + bool(new)},{len(new)} @@"
        lines += [f"@@{places}" if numbered else "@@", *("-" + line for line in old), *("+" + line for line in new)]
    return "\n".join(lines) + "\n"


class DriftPrompter:
    def __init__(self, scripts: Mapping[str, str], lab: Lab, *, compact: bool) -> None:
        self._scripts, self._lab, self._compact = scripts, lab, compact
        self._sites: dict[str, dict[str, list[tuple[str, Proposal]]]] = defaultdict(lambda: defaultdict(list))
        for name, proposal in proposals_for(lab, scripts, 0):
            primitive = primitives()[proposal.primitive_type]
            self._sites[primitive.category][primitive.name].append((name, proposal))

    def draw(self, category: str, rng: random.Random) -> Brief:
        """A script that the category can act on, if any is known."""
        if by_primitive := list(self._sites[category].values()):
            return self.brief(*rng.choice(rng.choice(by_primitive)))
        name = rng.choice(list(self._scripts))
        return Brief.of(name, self._scripts[name], category, self._lab)

    def brief(self, name: str, site: Proposal) -> Brief:
        """A brief that `site` would answer."""
        script, category = self._scripts[name], primitives()[site.primitive_type].category
        if not self._compact:
            return Brief.of(name, script, category, self._lab)
        return Brief(name, script, category, compact_generator_prompt(script, site))

    @staticmethod
    def answer(proposal: Proposal) -> str:
        """With the parameters in the order of the prompt."""
        return json.dumps({"primitive_type": proposal.primitive_type, "params": proposal.params})
