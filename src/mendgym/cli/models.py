"""The options of every command that asks a model."""

import argparse
import os

from mendgym.cli import flags
from mendgym.errors import DataError
from mendgym.policy.endpoint import Endpoint
from mendgym.policy.local import DEFAULT_MODEL, LocalModel
from mendgym.policy.model import Policy
from mendgym.solve.settings import AskingSettings

_AGENT_PROMPT_TOKENS = 64_000


def add_model(parser: argparse.ArgumentParser, default: AskingSettings) -> None:
    group = parser.add_argument_group("model")
    flags.add_text(group, "--model", "NAME", f"default: the endpoint's only model, or {DEFAULT_MODEL}", "")
    flags.add_text(group, "--base-url", "URL", "an OpenAI-compatible endpoint; without one, the model runs here")
    flags.add_text(group, "--api-key-env", "NAME", "the variable with the key, if any", "OPENAI_API_KEY")
    flags.add_list(group, "--header", "NAME:VALUE", "send this with every request, such as a trainer's session")
    flags.add_text(group, "--adapter", "DIR", "a LoRA adapter for a model that runs here", "")
    flags.add_number(group, "--concurrency", 8, "tasks under way with an endpoint; -j caps their test runs")
    flags.add_number(group, "--request-timeout", 600, "for one answer of the endpoint", unit="SECONDS")
    flags.add_number(group, "--temperature", default.temperature, "of sampling")
    flags.add_number(
        group,
        "--prompt-tokens",
        0,
        f"of a prompt (default {default.prompt_tokens}, or {_AGENT_PROMPT_TOKENS} for an agent)",
    )
    flags.add_number(group, "--reply-tokens", default.reply_tokens, "of a reply")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="for all that is drawn at random (default 0)")
    parser.set_defaults(endpoint_api="chat")


def policy_of(options: argparse.Namespace) -> Policy:
    if not options.base_url:
        return LocalModel(options.model, options.adapter)
    if options.adapter:
        raise DataError("--adapter is for a model that runs here. Name an adapter that is served with --model.")
    key = os.environ.get(options.api_key_env, "").strip()
    if not all(":" in header for header in options.header):
        raise DataError("--header takes NAME:VALUE.")
    pairs = (header.split(":", 1) for header in options.header)
    return Endpoint(
        options.base_url,
        options.model,
        key=key,
        api=options.endpoint_api,
        headers={name.strip(): value.strip() for name, value in pairs},
        concurrency=options.concurrency,
        timeout_s=options.request_timeout,
    )


def prompt_budget(options: argparse.Namespace, default: AskingSettings) -> int:
    is_agent = options.agent or options.harness or options.harness_command
    return options.prompt_tokens or (_AGENT_PROMPT_TOKENS if is_agent else default.prompt_tokens)


def tasks_at_a_time(options: argparse.Namespace) -> int:
    """A task that waits for an endpoint needs no core, so only its test runs are held to -j."""
    return int(options.concurrency if options.base_url else options.workers)
