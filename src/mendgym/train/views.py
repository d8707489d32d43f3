"""What each role is asked in training, and the answers that the warm start shows it."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mendgym.drift.lab import Lab
from mendgym.drift.primitives import primitives
from mendgym.drift.prompts import compact_generator_prompt, generator_prompt
from mendgym.drift.proposal import Proposal
from mendgym.drift.seeded import seeded_proposals
from mendgym.errors import DataError
from mendgym.grade.intent import SCRIPT
from mendgym.patch.apply import apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError
from mendgym.patch.text import Text
from mendgym.runs.prompts import prompt_for
from mendgym.task import Task
from mendgym.train.config import Model
from mendgym.train.groups import Prompt, user_prompt


@dataclass(frozen=True)
class RepairView:
    model: Model
    count_tokens: Callable[[str], int]

    def prompt(self, task: Task) -> Prompt:
        try:
            return user_prompt(
                prompt_for(task, self.model.prompt_tokens, self.count_tokens, compact=self.model.compact)
            )
        except ValueError as error:
            raise DataError(f"model.prompt_tokens: {error}.") from error

    def fits(self, prompt: Prompt) -> bool:
        return sum(self.count_tokens(message["content"]) for message in prompt) <= self.model.prompt_tokens

    def answer(self, task: Task) -> str:
        """The gold patch. In the compact view it has no context lines, since the model is shown none."""
        if not (self.model.compact and task.runtime.runner == "training"):
            fence = "````" if "```" in task.gold else "```"
            return f"{fence}diff\n{task.gold.removesuffix(chr(10))}\n{fence}"
        fixed = apply_reply(task.files, task.gold).changes
        change = FileChange(SCRIPT, SCRIPT, Text.of(task.files[SCRIPT]), Text.of(fixed[SCRIPT] or ""))
        for numbered in (False, True):
            short = _bare_hunks(change, numbered=numbered)
            try:
                if apply_reply(task.files, short).changes == fixed:
                    return short
            except PatchError:
                continue
        return task.gold


def _bare_hunks(change: FileChange, *, numbered: bool) -> str:
    lines = []
    for block in change.blocks:
        old, new = (
            change.before.lines[block.old_start : block.old_end],
            change.after.lines[block.new_start : block.new_end],
        )
        places = f" -{block.old_start + bool(old)},{len(old)} +{block.new_start + bool(new)},{len(new)} @@"
        lines += ["@@" + places * numbered, *("-" + line for line in old), *("+" + line for line in new)]
    return "\n".join(lines) + "\n"


class Brief(NamedTuple):
    """What the generator is asked to break."""

    name: str
    script: str
    category: str
    prompt: Prompt


class DriftView:
    def __init__(self, scripts: Mapping[str, str], lab: Lab, *, compact: bool) -> None:
        self._scripts, self._lab, self._compact = scripts, lab, compact
        self._sites: dict[str, dict[str, list[tuple[str, Proposal]]]] = defaultdict(lambda: defaultdict(list))
        for name, proposal in seeded_proposals(scripts, 0):
            primitive = primitives()[proposal.primitive_type]
            self._sites[primitive.category][primitive.name].append((name, proposal))

    def draw(self, category: str, rng: random.Random) -> Brief:
        """A script that the category can act on, if any is known."""
        if by_primitive := list(self._sites[category].values()):
            return self.brief(*rng.choice(rng.choice(by_primitive)))
        return self._whole(rng.choice(list(self._scripts)), category)

    def brief(self, name: str, site: Proposal) -> Brief:
        """A brief that `site` would answer."""
        script, category = self._scripts[name], primitives()[site.primitive_type].category
        if not self._compact:
            return self._whole(name, category)
        return Brief(name, script, category, user_prompt(compact_generator_prompt(script, site)))

    def _whole(self, name: str, category: str) -> Brief:
        script = self._scripts[name]
        return Brief(name, script, category, user_prompt(generator_prompt(script, category, self._lab.versions)))

    @staticmethod
    def answer(proposal: Proposal) -> str:
        """With the parameters in the order of the prompt."""
        return json.dumps({"primitive_type": proposal.primitive_type, "params": proposal.params})
