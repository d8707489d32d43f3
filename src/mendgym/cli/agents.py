"""The options of every command that runs shell episodes."""

import argparse

from mendgym.cli import flags
from mendgym.episodes.model import PROTOCOLS, AgentSettings
from mendgym.errors import DataError


def add_agent(parser: argparse.ArgumentParser, protocol: str = "") -> None:
    """Without a default `protocol`, agents are a choice that --agent makes."""
    group, default = parser.add_argument_group("agent"), AgentSettings()
    if not protocol:
        flags.add_flag(group, "--agent", "let the model work through a shell")
    shown = protocol or "tools with --base-url, else text"
    group.add_argument(
        "--protocol", choices=PROTOCOLS, default=protocol, help=f"tool calls or bash blocks (default {shown})"
    )
    flags.add_number(group, "--turns", default.turns, "in an episode")
    flags.add_number(group, "--episode-tokens", default.episode_tokens, "of its whole conversation, estimated")
    flags.add_number(group, "--command-timeout", default.command_timeout, "for each command", unit="SECONDS")
    flags.add_number(group, "--output-chars", default.output_chars, "of a command's output that the model sees")


def agent_of(options: argparse.Namespace) -> AgentSettings:
    protocol = options.protocol or ("tools" if options.base_url else "text")
    try:
        return flags.filled(AgentSettings, argparse.Namespace(**vars(options) | {"protocol": protocol}))
    except ValueError as error:
        raise DataError(f"{error}.") from error


def chosen_agent(options: argparse.Namespace) -> AgentSettings | None:
    if options.protocol and not options.agent:
        raise DataError("--protocol needs --agent.")
    return agent_of(options) if options.agent else None
