"""Supervised steps before GRPO. A model that never writes a usable reply gives no gradient."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from mendgym.episodes.trajectory import Trajectory
from mendgym.errors import DataError
from mendgym.policy.model import user_prompt
from mendgym.task import Task
from mendgym.train.config import Config
from mendgym.train.data import Data
from mendgym.train.groups import Group, Sample, Update
from mendgym.train.rules import RepairRules
from mendgym.train.template import Template
from mendgym.train.transcripts import Example, read_examples


def examples(config: Config, data: Data, rules: RepairRules, template: Template) -> dict[str, list[Example]]:
    """By role. Raises `DataError` if there are fewer than the configuration asks for."""

    def repairs(tasks: Iterable[Task]) -> Iterator[Example]:
        for task in tasks:
            yield from (Example.of(prompt, answer) for prompt, answer in rules.lessons(task) if rules.fits(prompt))

    def proposals(tasks: Iterable[Task]) -> Iterator[Example]:
        for brief, reply in filter(None, map(data.injector.example, tasks)):
            yield Example.of(user_prompt(brief.prompt), reply)

    settings, found = config.warm_start, {}
    order = data.tasks.order(config.seed, 0)
    for role, make, wanted in (("repair", repairs, settings.repair), ("drift", proposals, settings.drift)):
        found[role] = list(islice(make(data.tasks[at] for at in order), wanted))
        if len(found[role]) < wanted:
            raise DataError(f"warm_start.{role} asks for {wanted} examples, and the tasks give {len(found[role])}.")
    found["repair"] += repairs(data.tasks[at] for at in order[: round(settings.repair_share * len(order))])
    for path in settings.episodes:
        for role, example in read_examples(path, list(config.roles), template):
            found[role].append(example)
    return found


def warm_up(config: Config, by_role: dict[str, list[Example]], template: Template) -> Iterator[Update]:
    """The learning rate falls linearly over each role's steps."""
    settings = config.warm_start
    for role, found in by_role.items():
        rng, batches = random.Random(f"{config.seed} {role} epochs"), []
        for _ in range(settings.epochs):
            order = rng.sample(found, len(found))
            batches += [order[at : at + settings.batch_size] for at in range(0, len(order), settings.batch_size)]
        for step, batch in enumerate(batches):
            groups = [Group(samples=[Sample(Trajectory(turns=[template.demonstration(*one)]), 0.0)]) for one in batch]
            yield Update(role, groups, settings.learning_rate * (1 - step / len(batches)), supervised=True)
