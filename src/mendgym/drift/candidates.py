"""Drift tasks that need no model, as candidates to sift."""

from collections.abc import Iterator, Mapping
from functools import partial

from mendgym.drift.corpus import real_index, real_pairs
from mendgym.drift.lab import Lab, task_id
from mendgym.drift.proposal import Invalid
from mendgym.drift.seeded import seeded_proposals
from mendgym.sources.candidates import Candidate, Skip
from mendgym.task import Task


def seeded_candidates(lab: Lab, scripts: Mapping[str, str], seed: int) -> Iterator[Candidate | Skip]:
    def inject(name: str, reply: str) -> Task | Skip:
        result = lab.inject(scripts[name], reply, name=name)
        return Skip(*result) if isinstance(result, Invalid) else result

    seen = set()
    for name, proposal in seeded_proposals(scripts, seed):
        made = task_id(name, lab.broken(scripts[name], proposal))
        yield Skip("duplicate") if made in seen else Candidate(made, partial(inject, name, proposal.to_json()))
        seen.add(made)


def real_candidates(lab: Lab, split: str) -> Iterator[Candidate]:
    for pair in real_pairs():
        entry = real_index()[pair.name]
        if split in ("all", entry["split"]):
            yield Candidate(pair.name, partial(lab.from_pair, pair, entry["category"]))
