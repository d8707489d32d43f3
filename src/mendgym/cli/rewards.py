"""The options of every command that gives rewards."""

import argparse
from dataclasses import replace

from mendgym.cli.options import amount
from mendgym.cli.sandboxing import add_sandbox, grader_of
from mendgym.errors import DataError
from mendgym.grade.baselines import BASELINES
from mendgym.grade.judge import Judge
from mendgym.grade.judgement import RULES
from mendgym.grade.shaping import Shaping

_SHAPING = {
    "power": "raise the similarity to this power",
    "exact_bonus": "add this for a similarity of exactly 1",
    "format_penalty": "what an unusable reply costs",
    "repair_cost": "what each repair costs",
}


def add_reward(parser: argparse.ArgumentParser) -> None:
    reward, shown = parser.add_argument_group("reward"), "(default %(default)s)"
    reward.add_argument("--run", action="store_true", help="also run each task's tests, in a sandbox")
    reward.add_argument("--rules", choices=RULES, default="strict", help=f"what counts as a pass {shown}")
    for name, meaning in _SHAPING.items():
        flag = "--" + name.replace("_", "-")
        reward.add_argument(flag, type=amount, default=getattr(Shaping, name), metavar="X", help=f"{meaning} {shown}")
    reward.add_argument("--strict", action="store_true", help="refuse a patch that needs any repair")
    reward.add_argument("--baseline", choices=BASELINES, help="use a published formula instead of ours")
    add_sandbox(parser)


def judge_of(options: argparse.Namespace) -> Judge:
    try:
        shaping = Shaping(**{name: getattr(options, name) for name in _SHAPING})
    except ValueError as error:
        raise DataError(f"{error}.") from error
    if options.baseline and (shaping != Shaping() or options.strict or options.run):
        raise DataError("--baseline gives a published formula as it is, and takes no other reward option.")
    grader = replace(grader_of(options), rules=options.rules, shaping=shaping, strict=options.strict)
    return Judge(shaping, options.strict, options.baseline, grader if options.run else None)
