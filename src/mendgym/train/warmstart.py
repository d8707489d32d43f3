"""Supervised steps before GRPO. A model that never writes a usable reply gives no gradient."""

import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mendgym.drift.origin import Origin
from mendgym.drift.proposal import Proposal, parse_proposal
from mendgym.errors import DataError
from mendgym.policy.model import user_prompt
from mendgym.sources.rows import read_rows
from mendgym.task import Task
from mendgym.train.config import Config
from mendgym.train.data import Data
from mendgym.train.groups import Group, Prompt, Rollout, Sample, Update
from mendgym.train.prompters import DriftPrompter, RepairPrompter


class Example(NamedTuple):
    prompt: Prompt
    answer: str


def examples(
    config: Config, data: Data, repair_prompter: RepairPrompter, drift_prompter: DriftPrompter
) -> dict[str, list[Example]]:
    """By role. Raises `DataError` if there are fewer than the configuration asks for."""

    def repairs(tasks: Iterable[Task]) -> Iterator[Example]:
        for task in tasks:
            yield from (Example(*lesson) for lesson in repair_prompter.lessons(task) if repair_prompter.fits(lesson[0]))

    def proposals(tasks: Iterable[Task]) -> Iterator[Example]:
        for task in tasks:
            proposal = parse_proposal(Origin.of(task).proposal.partition("\n")[0])
            if isinstance(proposal, Proposal) and task.repo in data.scripts:
                brief = drift_prompter.brief(task.repo, proposal)
                yield Example(user_prompt(brief.prompt), drift_prompter.answer(proposal))

    found = {}
    for role, make, wanted in (
        ("repair", repairs, config.warm_start.repair),
        ("drift", proposals, config.warm_start.drift),
    ):
        order = random.Random(f"{config.seed} {role} examples").sample(range(len(data.tasks)), len(data.tasks))
        made = make(data.tasks[at] for at in order)
        found[role] = [example for _, example in zip(range(wanted), made, strict=False)]
        if len(found[role]) < wanted:
            raise DataError(f"warm_start.{role} asks for {wanted} examples, and the tasks give {len(found[role])}.")
    for path in config.warm_start.episodes:
        for role, example in _episodes(path, config.roles):
            found[role].append(example)
    return found


def _episodes(path: Path, roles: Sequence[str]) -> Iterator[tuple[str, Example]]:
    for row in read_rows(path):
        role = row.values.get("role") or "repair"
        try:
            if row.problem or role not in roles:
                raise ValueError(row.problem or f"this run trains no role named {role!r}")
            (answer,) = _messages(row.values, "completion", most=1)
            yield role, Example(_messages(row.values, "prompt"), answer["content"])
        except ValueError as error:
            raise DataError(f"{row.place}: {error}.") from error


def _messages(row: dict[str, Any], column: str, most: int | None = None) -> Prompt:
    value = user_prompt(row[column]) if isinstance(row.get(column), str) else row.get(column)
    if (
        not isinstance(value, list)
        or not 0 < len(value) <= (most or len(value))
        or not all(isinstance(m, dict) and isinstance(m.get("content"), str) and m.get("role") for m in value)
    ):
        raise ValueError(f"{column!r} must be text, or a list of {'one chat message' if most else 'chat messages'}")
    return [{"role": message["role"], "content": message["content"]} for message in value]


def warm_up(config: Config, by_role: dict[str, list[Example]]) -> Iterator[Update]:
    """The learning rate falls linearly over each role's steps."""
    settings = config.warm_start
    for role, found in by_role.items():
        rng, batches = random.Random(f"{config.seed} {role} epochs"), []
        for _ in range(settings.epochs):
            order = rng.sample(found, len(found))
            groups = [Group(prompt=prompt, samples=[Sample(Rollout(answer), 0.0)]) for prompt, answer in order]
            batches += [groups[at : at + settings.batch_size] for at in range(0, len(groups), settings.batch_size)]
        for step, batch in enumerate(batches):
            yield Update(role, batch, settings.learning_rate * (1 - step / len(batches)), supervised=True)
