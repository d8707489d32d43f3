"""The options of every command that asks a model."""

import argparse
import os

from mendgym.cli.options import amount, positive
from mendgym.errors import DataError
from mendgym.policy.endpoint import Endpoint
from mendgym.policy.local import DEFAULT_MODEL, LocalModel
from mendgym.policy.model import Policy


def add_model(parser: argparse.ArgumentParser, *, temperature: float, reply_tokens: int, prompt_tokens: int) -> None:
    group, shown = parser.add_argument_group("model"), "default %(default)s"
    group.add_argument(
        "--model", default="", metavar="NAME", help=f"default: the endpoint's only model, or {DEFAULT_MODEL}"
    )
    group.add_argument(
        "--base-url", metavar="URL", help="an OpenAI-compatible endpoint; without one, the model runs here"
    )
    group.add_argument(
        "--api-key-env", default="OPENAI_API_KEY", metavar="NAME", help="the variable with the key, if any"
    )
    group.add_argument("--adapter", default="", metavar="DIR", help="a LoRA adapter for a model that runs here")
    group.add_argument("--concurrency", type=positive, default=8, metavar="N", help=f"requests at a time ({shown})")
    group.add_argument("--request-timeout", type=positive, default=600, metavar="SECONDS", help=shown)
    group.add_argument("--temperature", type=amount, default=temperature, metavar="X", help=shown)
    group.add_argument("--prompt-tokens", type=positive, default=prompt_tokens, metavar="N", help=shown)
    group.add_argument("--reply-tokens", type=positive, default=reply_tokens, metavar="N", help=shown)
    group.add_argument("--seed", type=int, default=0)


def policy_of(options: argparse.Namespace) -> Policy:
    if not options.base_url:
        return LocalModel(options.model, options.adapter)
    if options.adapter:
        raise DataError(
            "--adapter is for a model that runs here. With an endpoint, name the served adapter with --model."
        )
    key = os.environ.get(options.api_key_env, "").strip()
    return Endpoint(
        options.base_url, options.model, key=key, concurrency=options.concurrency, timeout_s=options.request_timeout
    )
