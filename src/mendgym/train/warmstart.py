"""Supervised steps before GRPO. A model that never writes a usable reply gives no gradient."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from mendgym.errors import DataError
from mendgym.policy.model import user_prompt
from mendgym.task import Task
from mendgym.train.config import Config
from mendgym.train.data import Data
from mendgym.train.groups import Group, Rollout, Sample, Update
from mendgym.train.prompters import RepairPrompter
from mendgym.train.transcripts import Example, Template, read_examples


def examples(
    config: Config, data: Data, repair_prompter: RepairPrompter, template: Template
) -> dict[str, list[Example]]:
    """By role. Raises `DataError` if there are fewer than the configuration asks for."""

    def repairs(tasks: Iterable[Task]) -> Iterator[Example]:
        for task in tasks:
            yield from (Example(*lesson) for lesson in repair_prompter.lessons(task) if repair_prompter.fits(lesson[0]))

    def proposals(tasks: Iterable[Task]) -> Iterator[Example]:
        for brief, reply in filter(None, map(data.injector.example, tasks)):
            yield Example(user_prompt(brief.prompt), reply)

    settings, found = config.warm_start, {}
    for role, make, wanted in (("repair", repairs, settings.repair), ("drift", proposals, settings.drift)):
        order = random.Random(f"{config.seed} {role} examples").sample(range(len(data.tasks)), len(data.tasks))
        found[role] = list(islice(make(data.tasks[at] for at in order), wanted))
        if len(found[role]) < wanted:
            raise DataError(f"warm_start.{role} asks for {wanted} examples, and the tasks give {len(found[role])}.")
    for path in settings.episodes:
        for role, example in read_examples(path, list(config.roles), template):
            found[role].append(example)
    return found


def warm_up(config: Config, by_role: dict[str, list[Example]]) -> Iterator[Update]:
    """The learning rate falls linearly over each role's steps."""
    settings = config.warm_start
    for role, found in by_role.items():
        rng, batches = random.Random(f"{config.seed} {role} epochs"), []
        for _ in range(settings.epochs):
            order = rng.sample(found, len(found))
            groups = [
                Group(prompt=one.prompt, samples=[Sample(Rollout(one.answer, tokens=one.tokens), 0.0)]) for one in order
            ]
            batches += [groups[at : at + settings.batch_size] for at in range(0, len(groups), settings.batch_size)]
        for step, batch in enumerate(batches):
            yield Update(role, batch, settings.learning_rate * (1 - step / len(batches)), supervised=True)
