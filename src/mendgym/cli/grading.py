"""The options of every command that runs code or gives rewards."""

import argparse
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mendgym.cli import flags
from mendgym.defaults import is_given
from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.grade.settings import ENVIRONMENT_OPTIONS, OPTIONS, REWARD_OPTIONS, SANDBOX_OPTIONS, Option, Settings
from mendgym.remote.client import grader_for
from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.client import WITHOUT_IMAGES
from mendgym.sandbox.executor import SandboxSettings
from mendgym.sandbox.model import SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task
from mendgym.toolchains.matching import check_tables


def add_sandbox(parser: argparse.ArgumentParser, *, may_be_remote: bool = True) -> None:
    options = {name: option for name, option in SANDBOX_OPTIONS.items() if may_be_remote or name != "remote"}
    _add_group(parser, "sandbox", options)


def add_environments(parser: argparse.ArgumentParser) -> None:
    _add_group(parser, "environments", ENVIRONMENT_OPTIONS)


def add_reward(parser: argparse.ArgumentParser, *, may_be_remote: bool = True) -> None:
    _add_group(parser, "reward", REWARD_OPTIONS)
    add_environments(parser)
    add_sandbox(parser, may_be_remote=may_be_remote)


def _add_group(parser: argparse.ArgumentParser, title: str, options: Mapping[str, Option]) -> None:
    group = parser.add_argument_group(title)
    for name, option in options.items():
        flag, metavar = f"--{name.replace('_', '-')}", option.metavar
        match option.default:
            case bool():
                flags.add_flag(group, flag, option.help)
            case tuple():
                flags.add_list(group, flag, metavar, option.help)
            case str(default):
                meaning = f"{option.help} (default {default})" if default else option.help
                names = flag, *(["--ray"] if name == "remote" else [])
                group.add_argument(
                    *names, default=default, metavar=metavar or None, choices=option.choices, help=meaning
                )
            case default:
                flags.add_number(group, flag, default, option.help, metavar)


def settings_of(options: argparse.Namespace) -> Settings:
    given = {name: value for name, value in vars(options).items() if name in OPTIONS}
    try:
        return Settings.from_options(given | {"python": _python_of(options)})
    except ValueError as error:
        raise DataError(f"{error}.") from error


def grader_of(options: argparse.Namespace, *, max_runs: int = 0) -> Grading:
    """Every command gets its grader here. A remote one also decides `options.workers`, unless -j was given."""
    grader = grader_for(replace(settings_of(options), max_runs=max_runs))
    if grader.settings.remote and not is_given(getattr(options, "workers", 0)):
        options.workers = grader.parallelism if grader.settings.run else options.workers
    return grader


def checked_tasks(options: argparse.Namespace, settings: Settings) -> Iterator[Task]:
    """The tasks. With --settings they are all read first, to check its tables against them."""
    tasks = load_tasks(options.tasks, clones=options.clones)
    if not settings.choices.tables:
        return tasks
    stored = TaskStore(tasks)
    check_tables(settings.choices, stored.values())
    return stored.values()


def _python_of(options: argparse.Namespace) -> str:
    """The interpreter's absolute path, after checking that the sandbox options make sense together."""
    if missing := next((path for path in options.mount if not os.path.exists(path)), None):
        raise DataError(f"--mount {missing}: there is no such path.")
    chosen = SandboxSettings(sandbox=options.sandbox, image=options.image)
    if options.image and not any(SANDBOXES[name].capabilities.takes_images for name in chosen.candidates):
        raise DataError(f"--sandbox {options.sandbox} takes no --image. {WITHOUT_IMAGES}")
    if chosen.needs_image:
        return str(options.python)
    try:
        return find_python(options.python).command if options.python else ""
    except SandboxError as error:
        raise DataError(str(error)) from error
