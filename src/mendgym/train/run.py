"""Set a run up, checking all that can be checked before the model loads, and start it."""

import atexit
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mendgym import __version__
from mendgym.defaults import is_given
from mendgym.drift.curriculum import Curriculum
from mendgym.drift.lab import Lab
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.errors import DataError, MendgymError, MissingExtraError
from mendgym.grade.baselines import BASELINES
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.grade.settings import Settings
from mendgym.remote.client import grader_for
from mendgym.runs.output import Event
from mendgym.train.arena import Arena
from mendgym.train.checkpoint import latest_checkpoint, publish
from mendgym.train.config import Config, DriftSettings
from mendgym.train.data import TaskSet, load_data
from mendgym.train.log import TrainingLog, flat_settings
from mendgym.train.loop import Loop
from mendgym.train.repositories import TaskFolder
from mendgym.train.rounds import Game
from mendgym.train.rules import RepairRules
from mendgym.train.state import State
from mendgym.train.template import Template
from mendgym.train.warmstart import examples
from mendgym.verdict import REWARD_VERSION


def train(config: Config, folder: Path, workers: int, on_event: Callable[[Event], None], *, dry: bool = False) -> bool:
    """Start the run in `folder`, or go on with it. A dry run stops before the model loads.

    Returns whether this process led the run, as against helping with its share of the samples.
    """
    if not all(map(find_spec, ("trl", "peft", "torch"))):
        raise MissingExtraError.of("train", "Training")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or TRL reports each trainer that is made
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # about `rollout_func`
    from mendgym.train.adapters import load_tokenizer
    from mendgym.train.learner import Learner, leave_process_group
    from mendgym.train.preflight import require_fit
    from mendgym.train.trl_options import trl_options

    options, tokenizer = trl_options(config, folder), load_tokenizer(config.model.name)
    require_fit(config, options, tokenizer)
    template = Template(tokenizer, options.chat_template_kwargs or {})
    if leads := not options.process_index:
        _lead(config, options, template, folder, workers, on_event, dry=dry)
    elif not dry:
        Learner(config, options, template).learn(iter(()))
    if options.world_size > 1:  # not after a failure, when the others still wait for an order and leaving could hang
        atexit.register(leave_process_group)
    return leads


def _lead(
    config: Config,
    options: Any,
    template: Template,
    folder: Path,
    workers: int,
    on_event: Callable[[Event], None],
    *,
    dry: bool,
) -> None:
    from mendgym.train.learner import Learner

    with ExitStack() as stack:
        log = stack.enter_context(closing(TrainingLog(folder, on_event)))
        checkpoint = latest_checkpoint(folder)
        settings = flat_settings(config)
        if checkpoint:
            log.require_same(settings)
        elif (folder / "adapters").exists():
            raise DataError(f"{folder} holds adapters but no checkpoint to go on from. Use another folder.")
        stack.enter_context((lab := _lab(config)).grader)
        if config.sandbox.remote and not is_given(workers):
            workers = lab.grader.parallelism
        on_event({"kind": "preparing", "self_play": bool(config.drift)})
        data = stack.enter_context(
            closing(load_data(config, lab, TaskFolder(folder / "tasks", lab.grader, workers, on_event)))
        )
        payer = _payer(config, lab.grader)
        examiner = lab.grader if config.evaluation.run_tests else payer
        _check_grading(payer, [data.tasks, data.real])
        _check_grading(examiner, data.held_out.values())
        rules = _rules(config, lab.grader, template)
        rules.prompt((data.tasks or data.real)[0])
        shown = examples(config, data, rules, template)
        digest = data.digest
        if checkpoint and log.started["data"] != digest:
            raise DataError(f"{folder} was started with other tasks, scripts or commits. Use another folder.")
        sizes = {"tasks": len(data.tasks), "real": len(data.real)}
        sizes |= {f"held out: {name}": len(tasks) for name, tasks in data.held_out.items()}
        on_event({"kind": "checked", "sizes": sizes, "round": checkpoint and checkpoint.state.round})
        if dry:
            return
        log.rewind(checkpoint.log_bytes if checkpoint else 0)
        if checkpoint:
            publish(folder, checkpoint.folder, config.roles, config.keep_checkpoints)
            if log.reward_version != REWARD_VERSION and checkpoint.state.round < config.rounds:
                log.note_new_reward(checkpoint.state.round)
        else:
            log.write("settings", 0, version=__version__, settings=settings, data=digest)
        learner = Learner(config, options, template)
        state = (
            checkpoint.state
            if checkpoint
            else State(Curriculum(data.injector.categories, seed=config.seed), config.seed)
        )
        arena = Arena(learner.sample, rules, payer, workers, max(config.episodes_a_round, config.model.sample_batch))
        loop = Loop(Game(config, data, arena, template, state), learner, examiner, log, folder)
        learner.learn(loop.updates(shown, checkpoint.folder if checkpoint else None))


def _rules(config: Config, grader: Grading, template: Template) -> RepairRules:
    model = config.model
    settings = EpisodeSettings(
        prompt_tokens=model.prompt_tokens,
        count_tokens=template.count_tokens,
        compact=model.compact,
        oracle=model.oracle,
        evidence=model.evidence,
        attempts=config.repair.attempts,
    )
    agent = AgentSettings(protocol="text", **vars(config.agent)) if config.agent else None
    return RepairRules(settings, grader, agent)


def _lab(config: Config) -> Lab:
    drift = config.drift or DriftSettings()
    settings = Settings(**vars(config.sandbox), shaping=config.shaping, tests_alone=config.repair.reward == "tests")
    grader = grader_for(settings)
    return Lab(grader, suffix=drift.suffix, side=drift.side, changes=drift.changes, release_notes=drift.release_notes)


def _payer(config: Config, grader: Grading) -> Grading:
    if config.repair.runs_tests:
        return grader
    baseline = config.repair.reward if config.repair.reward in BASELINES else ""
    return Grader.of(replace(grader.settings, run=False, baseline=baseline))


def _check_grading(grader: Grading, task_sets: Iterable[TaskSet]) -> None:
    """The first gold patch of each set must pass, or the sandbox or the environment is not ready."""
    if not grader.settings.run:
        return
    for tasks in task_sets:
        task = next((task for task in tasks if task.fail_to_pass), None)
        if task and (verdict := grader.grade(task, task.gold)).outcome != "resolved":
            raise MendgymError(f"the gold patch of task {task.id} does not resolve it here: {verdict.detail}")
