"""mendgym drift"""

import argparse
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from mendgym.cli import display
from mendgym.cli.options import add_output, add_workers, open_output, positive
from mendgym.cli.sandboxing import add_sandbox, grader_of, open_bench
from mendgym.cli.validate import report_fates
from mendgym.drift import Invalid, Lab, proposal_schema, scripts
from mendgym.drift.certify import OLD_STACK, Certificate, certify, install_old_stack
from mendgym.drift.corpus import REAL, SPLITS, Pair, read_pairs, real_index
from mendgym.drift.primitives import primitives
from mendgym.errors import DataError
from mendgym.grade.intent import Rig
from mendgym.runs.drifting import real_candidates, seeded_candidates
from mendgym.runs.pool import ordered_map
from mendgym.runs.sifting import Candidate, sift
from mendgym.sources.taskfile import task_to_row
from mendgym.sources.validate import Skip
from mendgym.task import Task
from mendgym.trees.folder import read_saved_text

_TIMEOUT_S = 60.0


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(
        name: str, action: Callable[[argparse.Namespace], int], *, runs_code: bool = True
    ) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=action.__doc__, description=action.__doc__, allow_abbrev=False)
        command.set_defaults(action=action, no_suffix=False)
        if runs_code:
            add_sandbox(command)
            command.set_defaults(timeout=_TIMEOUT_S)
        return command

    add("primitives", _list, runs_code=False).add_argument(
        "--schema", action="store_true", help="print the JSON schema"
    )
    inject, generate = add("inject", _inject), add("generate", _generate)
    real, imports, certifies = add("real", _real), add("import", _import), add("certify", _certify)
    inject.add_argument("script", metavar="SCRIPT", help="a file, or the name of a bundled script")
    inject.add_argument("proposal", metavar="JSON", help='{"primitive_type": ..., "params": {...}}')
    inject.add_argument("--category", default="", help="refuse a proposal of another category")
    add_output(inject, required=False, resumable=False)
    generate.add_argument("scripts", metavar="SCRIPT", nargs="*", help="your own scripts (default: the bundled ones)")
    generate.add_argument("-n", "--count", type=positive, default=100, help="default %(default)s")
    generate.add_argument("--seed", type=int, default=0)
    for command in (inject, generate):
        command.add_argument("--no-suffix", action="store_true", help="do not mark removed methods _DEPRECATED")
    for command, default in ((generate, "train"), (real, "all")):
        command.add_argument("--split", choices=SPLITS, default=default, help="default %(default)s")
    imports.add_argument("folder", type=Path, metavar="DIR", help="holds NAME.old.py and NAME.fixed.py")
    certifies.add_argument(
        "folder", type=Path, metavar="DIR", nargs="?", default=REAL, help="default: the bundled pairs"
    )
    certifies.add_argument("--old-stack", type=Path, default=OLD_STACK, metavar="FILE", help="pinned old versions")
    for command in (generate, real, imports):
        add_output(command, required=True)
    for command in (generate, real, imports, certifies):
        add_workers(command)


def run(options: argparse.Namespace) -> int:
    return int(options.action(options))


def _lab(options: argparse.Namespace) -> Lab:
    return Lab(grader_of(options), suffix=not options.no_suffix)


def _script(name: str) -> tuple[str, str]:
    bundled = scripts()
    if name in bundled and not Path(name).exists():
        return name, bundled[name]
    if not name.endswith(".py") and not Path(name).exists():
        raise DataError(f"{name} is neither a file nor a bundled script ({', '.join(bundled)}).")
    return Path(name).stem, read_saved_text(Path(name))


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
    name, script = _script(options.script)
    output = open_output(options, options.script) if options.output else None
    with _lab(options) as lab:
        result = lab.inject(script, options.proposal, category=options.category, name=name)
    if isinstance(result, Invalid):
        display.stderr.print(display.plain(f"{result.reason}: {result.detail}"))
        return 1
    display.stdout.print(display.plain(f"{result.statement}\n\n{result.gold}"))
    if output:
        with output:
            output.write(task_to_row(result))
    return 0


def _generate(options: argparse.Namespace) -> int:
    """make a seeded set of tasks, with no model"""
    chosen = dict(map(_script, options.scripts)) or scripts(options.split)
    if len(chosen) < len(options.scripts):
        raise DataError("two scripts have the same name, so their tasks could not be told apart.")
    with _lab(options) as lab:
        for name, script in chosen.items() if options.scripts else ():
            lab.require_fit(script, name)

        return _write(seeded_candidates(lab, chosen, options.seed), "proposals", options, options.count)


def _real(options: argparse.Namespace) -> int:
    """write the bundled tasks that real releases broke"""
    with _lab(options) as lab:
        return _write(real_candidates(lab, options.split), "pairs", options)


def _import(options: argparse.Namespace) -> int:
    """make tasks from your own pairs of old and fixed scripts"""

    def make(pair: Pair) -> Task | Skip:
        result = lab.from_pair(pair)
        if isinstance(result, Skip):
            display.stderr.print(display.plain(f"Skipped {pair.name}: {result.reason}. {result.detail}".strip()))
        return result

    with _lab(options) as lab:
        return _write(
            [Candidate(pair.name, partial(make, pair)) for pair in read_pairs(options.folder)], "pairs", options
        )


def _write(
    candidates: Iterable[Candidate | Skip], unit: str, options: argparse.Namespace, limit: int | None = None
) -> int:
    report_fates(
        sift(candidates, options.output, options.if_exists, workers=options.workers, limit=limit), unit, options
    )
    return 0


def _certify(options: argparse.Namespace) -> int:
    """check that each pair passes on the old stack and breaks on the current one"""
    pairs = list(read_pairs(options.folder))
    rough = (
        {name for name, entry in real_index().items() if entry.get("approximate")} if options.folder == REAL else set()
    )
    with open_bench(options) as bench:
        old_rig, rig = Rig(bench, 0, (install_old_stack(options.old_stack),)), Rig(bench, 0)

        def check(pair: Pair) -> Certificate:
            return certify(pair, old_rig, rig, approximate=pair.name in rough)

        for label, versions in (("old", old_rig.versions()), ("current", rig.versions())):
            print(f"{label}: {', '.join(map(' '.join, versions.items()))}")
        found = list(display.with_progress(ordered_map(check, pairs, options.workers, threads=True), "pairs"))
    for name, kind, note in found:
        print(display.plain(f"{kind or 'FAILED':7}{name}: {note[:160]}"))
    certified = sum(bool(certificate.kind) for certificate in found)
    print(f"{certified} of {len(found)} pairs are certified.")
    return 0 if certified == len(found) else 1
