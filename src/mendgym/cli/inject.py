"""mendgym inject"""

import argparse
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from mendgym.candidates import Skip
from mendgym.cli import display, flags
from mendgym.cli.grading import add_environments, add_sandbox, grader_of
from mendgym.cli.mine import add_tests, runtime_of
from mendgym.cli.models import add_model, policy_of
from mendgym.errors import DataError, MendgymError
from mendgym.factory.bugs import MUTATION_KINDS, SOURCES
from mendgym.factory.codebase import Codebase
from mendgym.factory.measuring import UNFIT, measure
from mendgym.grade.model import Grading
from mendgym.mining.miner import describe_clone
from mendgym.policy.model import Sampling
from mendgym.runs.injecting import Injection, Writer, inject
from mendgym.runs.ledger import Ledger, Yield
from mendgym.runs.sifting import skips_path
from mendgym.solve.settings import AskingSettings
from mendgym.toolchains.matching import check_names
from mendgym.toolchains.model import Project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repos", type=Path, metavar="REPO", nargs="+", help="a local clone whose tests pass")
    flags.add_output(parser, required=True)
    parser.add_argument("--limit", type=flags.positive, metavar="N", help="stop after this many tasks of each REPO")
    sources = "where bugs come from (repeatable; default: mutation and undo, and model if one is named)"
    parser.add_argument("--source", action="append", choices=SOURCES, help=sources)
    parser.add_argument("--kind", action="append", choices=MUTATION_KINDS, help="only such mutations (repeatable)")
    flags.add_number(parser, "--max-function-lines", 0, "leave longer functions alone")
    parser.add_argument("--no-joins", dest="joins", action="store_false", help="never join mutations into one task")
    flags.add_flag(parser, "--hide-tests", "take the tests that a bug fails out of the tree")
    flags.add_flag(parser, "--reword", "have the model write each statement again")
    flags.add_text(parser, "--rev", "COMMIT", "the commit to break (default HEAD)", "HEAD")
    flags.add_text(parser, "--name", "OWNER/NAME", "the repository's name in task ids (default: from its origin)")
    flags.add_number(parser, "--repeats", 2, "runs of the whole suite, to find flaky tests")
    flags.add_workers(parser)
    add_environments(parser)
    add_sandbox(parser)
    add_tests(parser, "all the tests")
    add_model(parser, AskingSettings(temperature=0.8))


def run(options: argparse.Namespace) -> int:
    clones, grader = _clones(options), grader_of(options)
    check_names(grader.settings.choices, "repos", [*clones])
    failures: list[MendgymError] = []
    with grader, ExitStack() as stack:
        ledger, settings = Ledger(options.output, options.if_exists, stack), _injection(options)
        grader.require_sandbox()
        for repo, clone in clones.items():
            if options.limit and ledger.yields[repo].tasks >= options.limit:
                continue
            try:
                codebase = _measured(repo, clone, options, grader)
            except UNFIT as error:
                if len(clones) == 1:
                    raise
                failures.append(error)
                display.stderr.print(display.plain(f"{repo} is left out. {error}"))
                continue
            for result in display.with_progress(inject(codebase, grader, ledger, settings), _label(repo, ledger)):
                if isinstance(result, Skip) and not result.is_final:
                    display.stderr.print(display.plain(result.detail))
        if len(failures) == len(clones):  # so that an earlier output is not replaced by an empty one
            raise MendgymError("the tests of none of the repositories run.")
    _summarise({repo: ledger.yields[repo] for repo in clones}, options.output)
    return 1 if failures else 0


def _clones(options: argparse.Namespace) -> dict[str, str]:
    """By the repository's name."""
    if options.name and len(options.repos) > 1:
        raise DataError("--name is for one repository.")
    clones: dict[str, str] = {}
    for clone, name in map(describe_clone, options.repos):
        if clones.setdefault(options.name or name, clone) != clone:
            raise DataError(
                f"{clones[name]} and {clone} are both called {name}. Give each a run of its own, with --name."
            )
    return clones


def _injection(options: argparse.Namespace) -> Injection:
    names_a_model = bool(options.model or options.base_url or options.adapter)
    sources = options.source or [source for source in SOURCES if source != "model" or names_a_model]
    settings = Injection(
        sources=sorted(set(sources)),
        joins=options.joins,
        limit=options.limit,
        workers=options.workers,
        rewords=options.reword,
    )
    if "model" not in sources and not options.reword:
        return settings
    sampling = Sampling(temperature=options.temperature, max_tokens=options.reply_tokens, seed=options.seed)
    return replace(settings, writer=Writer(policy_of(options), sampling, options.concurrency))


def _measured(repo: str, clone: str, options: argparse.Namespace, grader: Grading) -> Codebase:
    display.stderr.print(display.plain(f"{repo}: running its tests, to see which lines they reach."))
    runtime = runtime_of(options, grader.settings.python)
    project = Project(runtime, clone=clone, commit=options.rev, repo=repo)
    codebase = measure(project, grader, targets=runtime.targets, command=options.test_command, repeats=options.repeats)
    tests, functions = (
        display.counted(codebase.test_count, "test"),
        display.counted(len(codebase.functions), "function"),
    )
    unusable = f" {codebase.record.unusable:,} more fail, are skipped or are flaky." if codebase.record.unusable else ""
    display.stderr.print(display.plain(f"{repo}: {tests} always pass, and reach {functions}.{unusable}"))
    codebase = replace(codebase, kinds=tuple(options.kind or ()), max_function_lines=options.max_function_lines)
    return replace(codebase, seed=options.seed, hides_tests=options.hide_tests)


def _label(repo: str, ledger: Ledger) -> display.Label:
    return lambda: display.plain(f"{repo}: {ledger.yields[repo].tasks:,} tasks. Bugs tried:")


def _summarise(yields: Mapping[str, Yield], output: Path) -> None:
    def row(repo: str, made: Yield) -> list[str]:
        tried = made.tasks + made.dropped.total()
        counts = made.tasks, *(made.by_source[source] for source in SOURCES), made.in_several_places, tried
        return [repo, *(f"{count:,}" for count in counts), f"{made.tasks / max(1, tried):.0%}"]

    if dropped := sum((made.dropped for made in yields.values()), Counter[str]()):
        display.table(("dropped", "bugs"), ((reason, f"{count:,}") for reason, count in dropped.most_common()))
        display.stdout.print()
    headers = "repository", "tasks", *SOURCES, "in several places", "tried", "yield"
    display.table(headers, (row(repo, made) for repo, made in yields.items()))
    print(f"{output} has {sum(made.tasks for made in yields.values()):,} tasks.")
    if skips_path(output).is_file():
        print(f"{skips_path(output)} says why each of the other bugs was dropped.")
