"""mendgym solve"""

import argparse
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, fields, replace
from pathlib import Path

from mendgym.cli import display
from mendgym.cli.models import add_model, policy_of
from mendgym.cli.options import add_cluster, add_workers, cluster_of, positive, read_text
from mendgym.cli.sandboxing import add_sandbox, grader_of
from mendgym.errors import DataError, MendgymError
from mendgym.exports.swebench import prediction
from mendgym.patch.apply import apply_reply
from mendgym.patch.model import PatchError
from mendgym.policy.model import ContextOverflowError, PolicyError
from mendgym.runs.cluster import Cluster
from mendgym.runs.output import Output
from mendgym.runs.pool import ordered_map
from mendgym.solve import problem as problems
from mendgym.solve.batch import Worker, solving
from mendgym.solve.log import Event, RunLog
from mendgym.solve.memory import MEMORIES
from mendgym.solve.problem import Problem
from mendgym.solve.settings import Settings
from mendgym.sources.taskfile import load_tasks
from mendgym.trees.folder import FolderTree
from mendgym.trees.git import encode

_SUCCESSES = ("solved", "unverified")
_ADJUSTABLE = ("task_tokens", "run_tokens")  # a resumed run may raise these


def configure(parser: argparse.ArgumentParser) -> None:
    default, shown = Settings(), "default %(default)s"
    parser.add_argument("tasks", metavar="TASKS", nargs="?", help="a task file, or a Python script that crashes")
    parser.add_argument("--clones", action="append", default=[], metavar="DIR", help="where the tasks' clones are")
    parser.add_argument("--repo", type=Path, metavar="DIR", help="a checkout to repair, instead of TASKS")
    parser.add_argument("--issue", metavar="FILE", help="what is wrong with it (- for standard input)")
    parser.add_argument(
        "--file", action="append", default=[], metavar="PATH", help="always show this file (repeatable)"
    )
    parser.add_argument(
        "--test-command", metavar="CMD", help="its failing tests must come to pass, and the rest keep passing"
    )
    parser.add_argument("--apply", action="store_true", help="write a successful patch to the checkout or the script")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="RUN", help="a folder for the results and the log"
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with RUN (the default)")
    existing.add_argument("--overwrite", action="store_true", help="start RUN afresh")
    parser.add_argument(
        "--attempts", type=positive, default=default.attempts, metavar="N", help=f"rounds of patching ({shown})"
    )
    parser.add_argument(
        "--samples", type=positive, default=default.samples, metavar="N", help=f"patches in a round ({shown})"
    )
    parser.add_argument("--memory", choices=MEMORIES, default=default.memory, help=shown)
    parser.add_argument(
        "--test-attempts",
        type=positive,
        default=default.test_attempts,
        metavar="N",
        help=f"tries at a reproduction ({shown})",
    )
    parser.add_argument("--compact", action="store_true", help="drift tasks: the short prompt, for small models")
    parser.add_argument("--no-test-generation", dest="test_attempts", action="store_const", const=0)
    parser.add_argument(
        "--task-tokens", type=positive, default=0, metavar="N", help="stop asking about a task after this many"
    )
    parser.add_argument(
        "--run-tokens", type=positive, default=0, metavar="N", help="stop asking at all after this many"
    )
    add_workers(parser)
    add_cluster(parser)
    add_model(
        parser, temperature=default.temperature, reply_tokens=default.reply_tokens, prompt_tokens=default.prompt_tokens
    )
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    cluster = _cluster(options)
    single, folder = _single_problem(options)
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    stream: Iterable[Problem] = (
        [single] if single else map(problems.from_task, load_tasks(options.tasks, clones=options.clones))
    )
    if not single and not sum(1 for _ in map(problems.from_task, load_tasks(options.tasks, clones=options.clones))):
        raise DataError(f"{options.tasks}: no task.")  # and any bad row is found before a token is spent
    policy = policy_of(options)
    identity = {name: value for name, value in asdict(settings).items() if name not in _ADJUSTABLE}
    identity |= {
        "compact": settings.compact or None,  # as in logs that have no such key
        "model": policy.name,
        "files": options.file,
        "test_command": options.test_command,
        "problem": single and single.digest,
    }
    reasons: Counter[str] = Counter()
    with (
        grader_of(options) as grader,
        closing(RunLog(options.output, "overwrite" if options.overwrite else "resume", identity, _show)) as log,
        Output(options.output / "predictions.jsonl", "overwrite") as predictions,
        solving(Worker(policy, grader, settings), log, options.workers, cluster) as (solve, workers),
    ):

        def result_of(problem: Problem) -> tuple[str, Event]:
            problem = problems.with_files(problem, options.file)
            try:
                return problem.id, solve(
                    problems.with_test_command(problem, options.test_command, folder or Path())
                    if options.test_command
                    else problem
                )
            except MendgymError as error:
                if single or (isinstance(error, PolicyError) and not isinstance(error, ContextOverflowError)):
                    raise
                display.stderr.print(display.plain(f"{problem.id}: {error}"))
                return problem.id, {"reason": "error", "patch": ""}

        for name, result in ordered_map(result_of, stream, workers, threads=True):
            predictions.write(prediction(name, policy.name, result["patch"]) | {"stop_reason": result["reason"]})
            reasons[result["reason"]] += 1
    display.table(("stopped because", "tasks"), ((reason, f"{count:,}") for reason, count in reasons.most_common()))
    print(f"{log.tokens:,} tokens used. Wrote {predictions.path}.")
    if folder:
        _deliver(result, folder, options)
    return 0 if any(reasons[reason] for reason in _SUCCESSES) and not reasons["error"] else 1


def _cluster(options: argparse.Namespace) -> Cluster | None:
    cluster = cluster_of(options)
    if cluster and (options.run_tokens or not options.base_url):
        raise DataError("--ray needs --base-url, and cannot keep to --run-tokens. Use --task-tokens.")
    # Each actor has one request under way, so their number is what keeps to --concurrency.
    return cluster and replace(cluster, actors=min(cluster.actors or options.concurrency, options.concurrency))


def _single_problem(options: argparse.Namespace) -> tuple[Problem | None, Path | None]:
    """The problem and its folder, unless the input is a task file."""
    script = Path(options.tasks) if options.tasks and options.tasks.lower().endswith(".py") else None
    issue = read_text(options.issue).strip() if options.issue else ""
    if options.repo and (script or not options.tasks) and (issue or options.test_command or script):
        problem = problems.from_folder(options.repo, issue, options.output)
        return problems.with_script(problem, str(script)) if script else problem, options.repo
    if script and not options.repo:
        return replace(problems.from_script(script), statement=issue), script.parent
    if options.tasks and not (options.repo or options.issue or options.apply):
        return None, None
    raise DataError("give a task file, or a script that crashes, or --repo with --issue (not empty) or --test-command.")


def _deliver(result: Event, folder: Path, options: argparse.Namespace) -> None:
    path = options.output / "patch.diff"
    path.write_bytes(encode(result["patch"]))
    print(f"Wrote the best patch to {path}." if result["patch"] else f"No patch applied, so {path} is empty.")
    if result["reason"] == "unverified":
        print("It breaks no test, but no test shows that it fixes the issue.")
    if options.apply and result["reason"] in _SUCCESSES:
        tree = FolderTree(folder)
        try:
            tree.write(apply_reply(tree, result["patch"]))
        except PatchError as error:
            raise MendgymError(f"{folder} has changed meanwhile, and was left as it is. {error}") from error
        print(f"Applied it to {folder}.")


def _show(event: Event) -> None:
    first_line = str(event.get("feedback") or "").partition("\n")[0][:140]
    if event["kind"] == "located":
        text = (
            f"looking at {', '.join(event['sources'][:3]) or 'the given files'}, with {event['checks']} existing checks"
        )
    elif event["kind"] in ("attempt", "tests"):
        text = f"{event['kind']} {event['number'] + 1}: {event.get('outcome', '')} {first_line}".replace(":  ", ": ")
    elif event["kind"] == "result":
        text = event["reason"]
    else:
        return
    display.stderr.print(display.plain(f"{event['instance_id']}: {text}"))
