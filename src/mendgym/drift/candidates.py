"""Drift tasks that need no model, as candidates to sift."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from mendgym.candidates import Candidate, Skip
from mendgym.drift.corpus import real_index, real_pairs
from mendgym.drift.lab import Lab
from mendgym.drift.proposal import Proposal
from mendgym.drift.releases import library_changes
from mendgym.drift.seeded import in_turns, seeded_proposals
from mendgym.injector import Invalid
from mendgym.sources.sketch import changed_lines
from mendgym.task import Task

_MOST_BARREN_ROUNDS = 3
_TRIES_FOR_EACH_CHANGE = 6
_POOL = 40  # of a script's changes are combined, so that each is checked alone only once


def proposals_for(lab: Lab, scripts: Mapping[str, str], seed: int) -> Iterator[tuple[str, Proposal]]:
    """Script names with single changes on the lab's side."""
    if lab.side == "script":
        return seeded_proposals(scripts, seed)
    rng = random.Random(f"{seed} names")
    found = {name: library_changes(lab.require_fit(script, name).usage, rng) for name, script in scripts.items()}
    return in_turns(found, seed)


def seeded_candidates(lab: Lab, scripts: Mapping[str, str], seed: int) -> Iterator[Candidate | Skip]:
    """On the library's side, or with several changes, they come for as long as new ones turn up."""
    seen: set[str] = set()
    barren = 0
    for turn in count() if lab.side == "library" or lab.changes > 1 else [0]:
        known, own_seed = len(seen), seed + 1_000_003 * turn
        singles = proposals_for(lab, scripts, own_seed)
        for made in _combined(lab, scripts, singles, own_seed) if lab.changes > 1 else _single(lab, scripts, singles):
            yield Skip("duplicate") if made.id in seen else made
            seen.add(made.id)
        barren += len(seen) == known
        if barren == _MOST_BARREN_ROUNDS:
            return


def _single(lab: Lab, scripts: Mapping[str, str], singles: Iterator[tuple[str, Proposal]]) -> Iterator[Candidate]:
    for name, proposal in singles:
        script = scripts[name]
        yield Candidate(lab.id_of(name, script, [proposal]), partial(_made, lab, name, script, [proposal]))


def _made(lab: Lab, name: str, script: str, proposals: Sequence[Proposal]) -> Task | Skip:
    result = lab.inject(script, "\n".join(proposal.to_json() for proposal in proposals), name=name)
    return Skip(*result) if isinstance(result, Invalid) else result


def _combined(
    lab: Lab, scripts: Mapping[str, str], singles: Iterator[tuple[str, Proposal]], seed: int
) -> Iterator[Candidate]:
    pools: dict[str, list[Proposal]] = defaultdict(list)
    for name, proposal in singles:
        pools[name].append(proposal)
    rng = random.Random(f"{seed} combinations")
    for _ in range(_POOL):
        for name, pool in pools.items():
            order = rng.sample(pool[:_POOL], len(pool[:_POOL]))
            made = f"{lab.id_of(name, scripts[name], order[:1])}-{rng.getrandbits(24):06x}"
            yield Candidate(made, partial(_combination, lab, made, name, scripts[name], order))


def _combination(lab: Lab, task_id: str, name: str, script: str, order: Sequence[Proposal]) -> Task | Skip:
    """The first changes that hold alone, have a fix, and touch different lines."""
    chosen: list[Proposal] = []
    taken: set[str] = set()
    for proposal in order[: _TRIES_FOR_EACH_CHANGE * lab.changes]:
        alone = _made(lab, name, script, [proposal])
        if isinstance(alone, Task) and alone.gold and taken.isdisjoint(touched := _touched(alone, script)):
            chosen.append(proposal)
            taken |= touched
        if len(chosen) == lab.changes:
            made = _made(lab, name, script, chosen)
            return replace(made, id=task_id) if isinstance(made, Task) else made
    return Skip("too few changes fit together")


def _touched(task: Task, script: str) -> set[str]:
    changed = {line[1:] for _, line in changed_lines(task.gold)}
    return changed.intersection(script.split("\n")) or changed


def real_candidates(lab: Lab, split: str) -> Iterator[Candidate]:
    for pair in real_pairs():
        entry = real_index()[pair.name]
        if split in ("all", entry["split"]):
            yield Candidate(pair.name, partial(lab.from_pair, pair, entry["category"]))
