"""The options of every command that can run an agent's own program."""

import argparse

from mendgym.agents.episode import HarnessSettings
from mendgym.agents.harness import HARNESSES, Harness, load_harness
from mendgym.cli import flags
from mendgym.errors import DataError
from mendgym.policy.endpoint import ENDPOINT_APIS, PLAIN_SAMPLING, UNCHANGED, Endpoint
from mendgym.policy.model import Policy
from mendgym.solve.harnessing import HarnessAgent
from mendgym.solve.settings import AskingSettings


def add_harness(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("harness", "An agent's own program, in place of --agent.")
    flags.add_text(group, "--harness", "NAME", f"{', '.join(HARNESSES)}, or a TOML file")
    flags.add_text(group, "--harness-command", "COMMAND", "any other, as a bash command; see docs/agents/harnesses.md")
    flags.add_number(group, "--episode-timeout", HarnessSettings.episode_timeout, "for an episode", unit="SECONDS")
    meaning = "what the endpoint speaks; unchanged passes each request on as it comes (default %(default)s)"
    group.add_argument("--endpoint-api", choices=ENDPOINT_APIS, default="chat", help=meaning)


def chosen_harness(options: argparse.Namespace) -> Harness | None:
    if sum([options.agent, options.harness is not None, options.harness_command is not None]) > 1:
        raise DataError("give only one of --agent, --harness and --harness-command.")
    if options.harness is None and options.harness_command is None:
        if options.endpoint_api != "chat":
            raise DataError("--endpoint-api needs --harness or --harness-command.")
        return None
    if not options.base_url:
        raise DataError("a harness needs a model server. Name one with --base-url.")
    if options.harness is not None:
        return load_harness(options.harness)
    if not options.harness_command.strip():
        raise DataError("--harness-command is empty.")
    return Harness(command=options.harness_command)


def harness_agent(
    harness: Harness, endpoint: Policy, options: argparse.Namespace, asking: AskingSettings
) -> HarnessAgent:
    assert isinstance(endpoint, Endpoint)
    sampling = {"max_tokens": asking.reply_tokens} | (PLAIN_SAMPLING if endpoint.api == "chat" else {})
    try:
        settings = HarnessSettings(
            turns=options.turns,
            episode_tokens=options.episode_tokens,
            episode_timeout=options.episode_timeout,
            context_tokens=asking.prompt_tokens + asking.reply_tokens,
            sampling={} if endpoint.api == UNCHANGED else sampling,
        )
    except ValueError as error:
        raise DataError(f"{error}.") from error
    return HarnessAgent(harness, endpoint, settings)
