"""mendgym drift"""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mendgym.candidates import Candidate, Skip
from mendgym.cli import display, flags
from mendgym.cli.grading import add_sandbox, grader_of
from mendgym.cli.scripts import add_max_steps, add_side, lab_of
from mendgym.cli.validate import sift_and_report
from mendgym.drift import Invalid, Lab, scripts
from mendgym.drift.candidates import real_candidates, seeded_candidates
from mendgym.drift.certify import OLD_STACK, Certificate, certify, install_old_stack
from mendgym.drift.corpus import SPLITS, Pair, read_pairs, real_index, real_pairs
from mendgym.drift.primitives import primitives
from mendgym.drift.proposal import proposal_schema
from mendgym.errors import DataError
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.prompt import Failure
from mendgym.runs.output import whole_rows
from mendgym.runs.parallel import ordered_map
from mendgym.sources.taskfile import task_to_row
from mendgym.task import Task


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, action: Callable[..., int | None], *, runs_code: bool = True) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=action.__doc__, description=action.__doc__, allow_abbrev=False)
        command.set_defaults(action=action, no_suffix=False, side="script", changes=1, release_notes="none")
        if runs_code:
            add_sandbox(command)
        return command

    flags.add_flag(add("primitives", _list, runs_code=False), "--schema", "print the JSON schema")
    inject, generate = add("inject", _inject), add("generate", _generate)
    real, imports, certifies = add("real", _real), add("import", _import), add("certify", _certify)
    inject.add_argument("script", metavar="SCRIPT", help="a file, or the name of a bundled script")
    inject.add_argument("proposal", metavar="JSON", help='{"primitive_type": ..., "params": {...}}')
    flags.add_output(inject, required=False, resumable=False)
    generate.add_argument("scripts", metavar="SCRIPT", nargs="*", help="your own scripts (default: the bundled ones)")
    flags.add_number(generate, "-n --count", 100, "tasks to make")
    generate.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for all that is drawn at random (default 0)"
    )
    for command in (inject, generate):
        flags.add_flag(command, "--no-suffix", "do not mark removed methods _DEPRECATED")
        add_side(command)
    for command in (inject, generate, imports):
        add_max_steps(command)
    for command, default in ((generate, "train"), (real, "all")):
        command.add_argument(
            "--split", choices=SPLITS, default=default, help="of the bundled data (default %(default)s)"
        )
    imports.add_argument("folder", type=Path, metavar="DIR", help="holds NAME.old.py and NAME.fixed.py")
    certifies.add_argument("folder", type=Path, metavar="DIR", nargs="?", help="default: the bundled pairs")
    certifies.add_argument("--old-stack", type=Path, default=OLD_STACK, metavar="FILE", help="pinned old versions")
    for command in (generate, real, imports):
        flags.add_output(command, required=True)
    for command in (generate, real, imports, certifies):
        flags.add_workers(command)


def run(options: argparse.Namespace) -> int:
    return int(options.action(options) or 0)


@contextmanager
def _lab(options: argparse.Namespace) -> Iterator[Lab]:
    with grader_of(options) as grader:
        yield lab_of(grader, options, suffix=not options.no_suffix)


def _script(name: str, lab: Lab, options: argparse.Namespace) -> tuple[str, str]:
    bundled = scripts()
    if name in bundled and not Path(name).exists():
        return name, bundled[name]
    if not name.endswith(".py") and not Path(name).exists():
        raise DataError(f"{name} is neither a file nor a bundled script ({', '.join(bundled)}).")
    return Path(name).stem, lab.read(name, options.script_arguments, max_steps=options.max_steps)


def _list(options: argparse.Namespace) -> int:
    """list the ways to break a script"""
    if options.schema:
        print(json.dumps(proposal_schema(), indent=2))
        return 0
    for primitive in primitives().values():
        print(f"{primitive.name}({', '.join(primitive.parameters)})\n    {primitive.category}: {primitive.effect}")
    return 0


def _inject(options: argparse.Namespace) -> int:
    """break one script, and show the trace and the repair"""
    with _lab(options) as lab:
        name, script = _script(options.script, lab, options)
        result = lab.inject(script, options.proposal, name=name)
    if isinstance(result, Invalid):
        display.stderr.print(display.plain(f"{result.reason}: {result.detail}"))
        return 1
    failure = Failure.of(result)
    parts = result.statement, failure.evidence.text, failure.release_notes, result.gold or "There is no repair."
    display.stdout.print(display.plain("\n\n".join(filter(None, parts))))
    if options.output:
        with whole_rows(flags.output_path(options, options.script), options.if_exists) as write:
            write(task_to_row(result))
    return 0


def _generate(options: argparse.Namespace) -> None:
    """make a seeded set of tasks, with no model"""
    with _lab(options) as lab:
        chosen = dict(_script(name, lab, options) for name in options.scripts) or scripts(options.split)
        if len(chosen) < len(options.scripts):
            raise DataError("two scripts have the same name, so their tasks could not be told apart.")
        for name, script in chosen.items() if options.scripts else ():
            lab.require_fit(script, name)
        candidates = seeded_candidates(lab, chosen, options.seed)
        sift_and_report(candidates, "proposals", options, options.workers, options.count)


def _real(options: argparse.Namespace) -> None:
    """write the bundled tasks that real releases broke"""
    with _lab(options) as lab:
        sift_and_report(real_candidates(lab, options.split), "pairs", options, options.workers)


def _import(options: argparse.Namespace) -> None:
    """make tasks from your own pairs of old and fixed scripts"""

    def make(pair: Pair) -> Task | Skip:
        lab.read(options.folder / f"{pair.name}.fixed.py", options.script_arguments, max_steps=options.max_steps)
        result = lab.from_pair(pair)
        if isinstance(result, Skip):
            display.stderr.print(display.plain(f"Skipped {pair.name}: {result.reason}. {result.detail}".strip()))
        return result

    with _lab(options) as lab:
        candidates = [Candidate(pair.name, partial(make, pair)) for pair in read_pairs(options.folder)]
        sift_and_report(candidates, "pairs", options, options.workers)


def _certify(options: argparse.Namespace) -> int:
    """check that each pair passes on the old stack and breaks on the current one"""
    pairs = list(read_pairs(options.folder) if options.folder else real_pairs())
    rough = set() if options.folder else {name for name, entry in real_index().items() if entry.get("approximate")}
    with grader_of(options) as grader:
        old_probe, probe = Probe(grader, 0, (install_old_stack(options.old_stack),)), Probe(grader, 0)

        def check(pair: Pair) -> Certificate:
            return certify(pair, old_probe, probe, approximate=pair.name in rough)

        for label, versions in (("old", old_probe.versions()), ("current", probe.versions())):
            print(f"{label}: {', '.join(map(' '.join, versions.items()))}")
        found = list(display.with_progress(ordered_map(check, pairs, options.workers, threads=True), "pairs"))
    for name, kind, note in found:
        print(display.plain(f"{kind or 'FAILED':7}{name}: {note[:160]}"))
    certified = sum(bool(certificate.kind) for certificate in found)
    print(f"{certified} of {len(found)} pairs are certified.")
    return 0 if certified == len(found) else 1
