"""Training scripts, as something for a generator to break."""

import json
import random
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from mendgym.drift.candidates import proposals_for
from mendgym.drift.lab import Lab
from mendgym.drift.origin import Origin
from mendgym.drift.primitives import primitives
from mendgym.drift.prompts import compact_generator_prompt, generator_prompt
from mendgym.drift.proposal import Proposal, parse_proposal
from mendgym.drift.seeded import breakable
from mendgym.injector import Brief, Injector, Invalid
from mendgym.task import Task

_TRIES = 3  # at a similar task
_Sites = dict[str, list[tuple[str, Proposal]]]  # by primitive: a script's name, and a proposal that acts on it


@dataclass(frozen=True)
class ScriptInjector(Injector):
    scripts: Mapping[str, str]
    lab: Lab
    compact: bool = False
    """Show a small model only the lines that one primitive can act on."""

    @property
    def categories(self) -> list[str]:
        return [*dict.fromkeys(primitive.category for primitive in primitives().values())]

    @cached_property
    def topics(self) -> list[tuple[str, str]]:
        return breakable(self.scripts)

    def brief(self, name: str, category: str) -> Brief:
        lab = self.lab
        prompt = generator_prompt(self.scripts[name], category, lab.versions, side=lab.side, changes=lab.changes)
        return Brief(name, category, prompt)

    def draw(self, category: str, rng: random.Random) -> Brief:
        if by_primitive := list(self._sites[category].values()):
            return self._brief_for(*rng.choice(rng.choice(by_primitive)))
        return self.brief(rng.choice(list(self.scripts)), category)

    def has(self, brief: Brief) -> bool:
        return brief.name in self.scripts

    def inject(self, brief: Brief, reply: str) -> Task | Invalid:
        return self.lab.inject(self.scripts[brief.name], reply, category=brief.category, name=brief.name)

    def example(self, task: Task) -> tuple[Brief, str] | None:
        """The reply has the parameters in the order of the prompt."""
        proposal = parse_proposal(Origin.of(task).proposal.partition("\n")[0])
        if not (isinstance(proposal, Proposal) and task.repo in self.scripts):
            return None
        reply = json.dumps({"primitive_type": proposal.primitive_type, "params": proposal.params})
        return self._brief_for(task.repo, proposal), reply

    def similar(self, task: Task, rng: random.Random, known: Container[str]) -> Task | None:
        """The same primitive, on any of the scripts."""
        if task.repo not in self.scripts:
            return None
        sites = self._sites[Origin.of(task).category].get(str(task.extra.get("primitive")), [])
        shuffled = rng.sample(sites, len(sites))
        new = ((name, site) for name, site in shuffled if self.lab.id_of(name, self.scripts[name], [site]) not in known)
        made = (self.lab.inject(self.scripts[name], site.to_json(), name=name) for name, site in islice(new, _TRIES))
        return next((result for result in made if isinstance(result, Task)), None)

    def _brief_for(self, name: str, site: Proposal) -> Brief:
        """A brief that `site` would answer."""
        category = primitives()[site.primitive_type].category
        if self.compact:
            return Brief(name, category, compact_generator_prompt(self.scripts[name], site))
        return self.brief(name, category)

    @cached_property
    def _sites(self) -> dict[str, _Sites]:
        sites: dict[str, _Sites] = defaultdict(lambda: defaultdict(list))
        for name, proposal in proposals_for(self.lab, self.scripts, 0):
            primitive = primitives()[proposal.primitive_type]
            sites[primitive.category][primitive.name].append((name, proposal))
        return sites
