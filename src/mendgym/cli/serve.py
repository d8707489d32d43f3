"""mendgym serve"""

import argparse
import logging
import os
import re
import signal
import socket
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from mendgym.agents.harness import HARNESSES, load_harness
from mendgym.cli import flags
from mendgym.cli.agents import add_agent, agent_of
from mendgym.cli.grading import add_reward, grader_of
from mendgym.cli.prompt import add_prompt, prompt_settings
from mendgym.cli.scripts import add_side, lab_of
from mendgym.drift import scripts
from mendgym.drift.injector import ScriptInjector
from mendgym.episodes.factory import EpisodeFactory, SelfPlaySetUp
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import prompted_tasks
from mendgym.episodes.selfplay import SelfPlay
from mendgym.errors import DataError, MissingExtraError
from mendgym.factory.injector import RepositoryInjector
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.injector import Injector, Injectors
from mendgym.remote.client import TOKEN_VARIABLE
from mendgym.remote.door import Door
from mendgym.remote.leases import LEASE_S
from mendgym.remote.node import Node
from mendgym.serve.gate import Gate, is_loopback
from mendgym.serve.grading import GradingRoute
from mendgym.sources.taskstore import TaskStore
from mendgym.toolchains.matching import check_tables

_LAST_PORT = 65_535


def configure(parser: argparse.ArgumentParser) -> None:
    shown = "default %(default)s"
    flags.add_tasks(parser, required=False)
    parser.add_argument("--host", default="127.0.0.1", help=f"any but loopback needs ${TOKEN_VARIABLE} ({shown})")
    parser.add_argument("--port", type=int, default=8765, help=f"0 takes a free one ({shown})")
    flags.add_flag(parser, "--grading-only", "answer only mendgym.connect and --remote, which needs no extra")
    flags.add_number(parser, "--attempts", 3, "in a repair episode")
    flags.add_number(parser, "--max-episodes", 64, "open at a time; as many workspaces, beyond which clients wait")
    flags.add_number(parser, "--idle-seconds", int(LEASE_S), "close a workspace whose client has been silent this long")
    flags.add_number(parser, "--max-request-mb", 16, "refuse larger requests")
    flags.add_list(parser, "--harness", "FILE.toml", "also install this harness for clients that ask for it")
    flags.add_workers(parser)
    add_prompt(parser)
    add_side(parser)
    flags.add_list(parser, "--repo", "DIR", "drift episodes: break this clone, instead of the bundled scripts")
    flags.add_number(parser, "--real-share", 0.0, "drift episodes: the share that are plain repairs of TASKS")
    add_agent(parser, "text")
    add_reward(parser, may_be_remote=False)


def run(options: argparse.Namespace) -> int:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token or is_loopback(options.host)):
        raise DataError(f"--host {options.host} is open to other machines. Put a secret in {TOKEN_VARIABLE} first.")
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise DataError(f"{TOKEN_VARIABLE} needs at least 16 ASCII characters, and no spaces.")
    if not 0 <= options.port <= _LAST_PORT:
        raise DataError(f"--port must be from 0 to {_LAST_PORT}.")
    if options.real_share > 1 or (options.real_share and not options.tasks):
        raise DataError("--real-share must be from 0 to 1, and needs TASKS to draw from.")
    if not (options.grading_only or find_spec("openenv")):
        raise MissingExtraError.of("serve", "Without --grading-only, serving")
    import uvicorn

    programs = [load_harness(name).program for name in (*HARNESSES, *options.harness)]
    logging.basicConfig(format="%(message)s")
    # Only what runs code waits its turn, so that hung patches hold up nothing else.
    grader, max_bytes = grader_of(options, max_runs=options.workers), options.max_request_mb << 20
    settings = replace(prompt_settings(options), attempts=options.attempts)
    checked = prompted_tasks(options.tasks, options.clones, settings) if options.tasks else ()
    running = _running_grader(grader)
    with (
        closing(TaskStore(task for task, _ in checked)) as tasks,
        running,
        grader,
        _listen(options.host, options.port) as listener,
        ExitStack() as stack,
    ):
        if len(tasks):
            check_tables(grader.settings.choices, tasks.values())
        if grader.settings.run:
            grader.require_sandbox()
        door = Door(grader.settings, tasks.values(), programs)
        node = Node(options.workers, options.max_episodes, door, options.idle_seconds)
        stack.callback(node.close)
        episodes = None if options.grading_only else _episodes(options, tasks, grader, running, settings)
        app = Gate(GradingRoute(node, max_bytes, episodes), token, max_bytes)
        host = f"[{options.host}]" if ":" in options.host else options.host
        config = uvicorn.Config(app, log_level="warning", ws_max_size=max_bytes, timeout_graceful_shutdown=5)
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn would take them over only once it runs
            signal.signal(number, server.handle_exit)
        print(f"Serving {len(tasks):,} tasks at http://{host}:{listener.getsockname()[1]}", flush=True)
        server.run([listener])
    return 0


def _episodes(
    options: argparse.Namespace, tasks: TaskStore, grader: Grading, running: Grading, settings: EpisodeSettings
) -> Any:
    """OpenEnv's app."""
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")  # OpenEnv imports gradio
    from mendgym.serve.app import create_app

    self_play = SelfPlaySetUp(SelfPlay(_injector(options, running)), running, options.real_share)
    factory = EpisodeFactory(tasks, grader, self_play, settings, agent_of(options))
    return create_app(factory, options.workers, options.max_episodes)


def _injector(options: argparse.Namespace, grader: Grading) -> Injector:
    if options.repo:
        return Injectors([RepositoryInjector.of(folder, grader) for folder in options.repo])
    return ScriptInjector(scripts("train"), lab_of(grader, options))


def _running_grader(grader: Grading) -> Grading:
    """Drift episodes run code, even where the served tasks are paid by similarity alone."""
    if grader.settings.run:
        return grader
    return Grader.of(replace(grader.settings, run=True, baseline=""))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DataError(f"cannot listen on {host}, port {port}: {error.strerror}.") from error
