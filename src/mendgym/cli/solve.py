"""mendgym solve"""

import argparse
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from mendgym.cli import display, flags
from mendgym.cli.agents import add_agent, chosen_agent
from mendgym.cli.grading import add_environments, add_sandbox, grader_of
from mendgym.cli.harnesses import add_harness, chosen_harness, harness_agent
from mendgym.cli.models import add_model, policy_of, prompt_budget, tasks_at_a_time
from mendgym.cli.scripts import add_max_steps
from mendgym.encoding import encode
from mendgym.errors import DataError, MendgymError
from mendgym.exports.swebench import prediction
from mendgym.formats.versions import stored_solver_settings
from mendgym.kinds import problem_of
from mendgym.kinds.plan import require_clone
from mendgym.kinds.problem import Problem
from mendgym.kinds.repository.checkout import from_folder
from mendgym.kinds.script.problem import from_script, in_checkout
from mendgym.kinds.script.users import STEPS
from mendgym.patch.apply import apply_reply
from mendgym.patch.model import PatchError, clip
from mendgym.policy.model import PolicyError, PromptError, text_of
from mendgym.prompts.memory import MEMORIES
from mendgym.runs.output import Event, Output
from mendgym.runs.parallel import ordered_map
from mendgym.sandbox.model import SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.solve.acting import ShellAgent
from mendgym.solve.log import RunLog, starting_event
from mendgym.solve.settings import SolverSettings
from mendgym.solve.solver import SUCCESSES, Solver
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.toolchains.matching import check_tables
from mendgym.trees.folder import FolderTree

_ADJUSTABLE = ("task_tokens", "run_tokens")  # a resumed run may raise these


def configure(parser: argparse.ArgumentParser) -> None:
    default, shown = SolverSettings(), "what an attempt is told of the earlier ones (default %(default)s)"
    parser.add_argument("tasks", metavar="TASKS", nargs="?", help="a task file, or a Python script that crashes")
    flags.add_list(parser, "--clones", "DIR", "where the tasks' clones are")
    parser.add_argument("--limit", type=flags.positive, metavar="N", help="only the first N tasks of the file")
    parser.add_argument("--repo", type=Path, metavar="DIR", help="a checkout to repair, instead of TASKS")
    flags.add_text(parser, "--issue", "FILE", "what is wrong with it (- for standard input)")
    flags.add_list(parser, "--file", "PATH", "always show this file")
    flags.add_text(parser, "--test-command", "CMD", "its failing tests must come to pass, and the rest keep passing")
    flags.add_flag(parser, "--apply", "write a successful patch to the checkout or the script")
    flags.add_run_folder(parser, "a folder for the results and the log")
    flags.add_flag(parser, "--overwrite", "start RUN afresh, instead of going on with it")
    flags.add_number(parser, "--attempts", default.attempts, "rounds of patching")
    flags.add_number(parser, "--samples", default.samples, "patches in a round")
    parser.add_argument("--memory", choices=MEMORIES, default=default.memory, help=shown)
    flags.add_number(parser, "--test-attempts", default.test_attempts, "tries at a reproduction")
    flags.add_flag(parser, "--compact", "drift tasks: the short prompt, for small models")
    flags.add_evidence(parser)
    add_max_steps(parser)
    flags.add_text(parser, "--old-python", "INTERPRETER", "the script works under it, and must come to train the same")
    meaning = "do not have the model write a reproduction"
    parser.add_argument("--no-test-generation", dest="test_attempts", action="store_const", const=0, help=meaning)
    flags.add_number(parser, "--task-tokens", 0, "stop asking about a task after this many")
    flags.add_number(parser, "--run-tokens", 0, "stop asking at all after this many")
    flags.add_workers(parser)
    add_model(parser, default)
    add_agent(parser)
    add_harness(parser)
    add_environments(parser)
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    single, folder = _single_problem(options)
    if single and (options.build or options.settings):
        raise DataError("--build and --settings are for a task file.")
    grader = grader_of(options, max_runs=options.workers)
    settings = replace(flags.filled(SolverSettings, options), prompt_tokens=prompt_budget(options, SolverSettings()))
    if not options.overwrite and starting_event(options.output).get("predates_evidence"):
        settings = replace(settings, evidence=False)
    shell, harness = chosen_agent(options), chosen_harness(options)

    tasks = TaskStore(() if single else islice(load_tasks(options.tasks, clones=options.clones), options.limit))

    check_tables(grader.settings.choices, tasks.values())
    for task in tasks.values():
        require_clone(task)

    def stream() -> Iterable[Problem]:
        return [single] if single else (problem_of(grader.settings.prepared(tasks[name])) for name in tasks)

    if not (digests := {problem.id: problem.digest for problem in stream()}):
        raise DataError(f"{options.tasks}: no task.")  # and any bad row is found before a token is spent
    policy = policy_of(options)
    in_harness = harness_agent(harness, policy, options, settings) if harness else None
    agent = in_harness or (ShellAgent(shell) if shell else None)
    solved_by = in_harness.name if in_harness else policy.name
    identity = {name: value for name, value in asdict(settings).items() if name not in _ADJUSTABLE}
    identity |= {
        "arguments": options.script_arguments,
        "max_steps": None if options.max_steps == STEPS else options.max_steps,
        "build": options.build,
        "environments": grader.settings.choices.tables if options.settings else None,
        "old_python": options.old_python,
        "agent": shell and asdict(shell),
        "harness": in_harness and in_harness.identity,
        "model": policy.name,
        "files": options.file,
        "test_command": options.test_command,
        "problem": single and single.digest,
    }
    identity = stored_solver_settings(identity)
    solver = Solver(policy, grader, settings, agent)
    reasons: Counter[str] = Counter()
    with (
        closing(tasks),
        grader,
        closing(RunLog(options.output, "overwrite" if options.overwrite else "resume", identity, _show)) as log,
        Output(options.output / "predictions.jsonl", "overwrite") as predictions,
    ):
        log.require_unchanged(digests)
        is_finished = all(log.earlier(name, "result", 0) for name in digests)
        if (agent or settings.test_attempts) and not is_finished:
            grader.require_sandbox()  # before a token is spent

        def result_of(problem: Problem) -> tuple[str, Event]:
            problem = problem.with_files(options.file)
            try:
                if options.test_command:
                    problem = problem.with_test_command(options.test_command, folder or Path())
                return problem.id, solver.solve(log, problem)
            except MendgymError as error:
                if single or (isinstance(error, PolicyError) and not isinstance(error, PromptError)):
                    raise
                if isinstance(error, SandboxError):
                    grader.require_sandbox()  # or every task would fail in the same way
                display.stderr.print(display.plain(f"{problem.id}: {error}"))
                return problem.id, {"reason": "error", "patch": ""}

        for name, result in ordered_map(result_of, stream(), tasks_at_a_time(options), threads=True):
            about = {"stop_reason": result["reason"], "tokens": result.get("tokens")}
            predictions.write(prediction(name, solved_by, result["patch"]) | about)
            reasons[result["reason"]] += 1
    display.table(("stopped because", "tasks"), ((reason, f"{count:,}") for reason, count in reasons.most_common()))
    print(f"{log.tokens:,} tokens used. Wrote {predictions.path}.")
    if reasons["solved"] and not single:
        print('"solved" means that the visible checks pass. `mendgym score --run` judges by the hidden ones.')
    if folder:
        _deliver(result, folder, options)
    return 0 if any(reasons[reason] for reason in SUCCESSES) and not reasons["error"] else 1


def _single_problem(options: argparse.Namespace) -> tuple[Problem | None, Path | None]:
    """The problem and its folder, unless the input is a task file."""
    script = Path(options.tasks) if options.tasks and options.tasks.lower().endswith(".py") else None
    issue = flags.read_text(options.issue).strip() if options.issue else ""
    if options.old_python and not script:
        raise DataError("--old-python needs a script.")
    how = options.script_arguments, options.max_steps
    try:
        old = find_python(options.old_python).command if options.old_python else ""
    except SandboxError as error:
        raise DataError(f"--old-python: {error}") from error
    if options.repo and (script or not options.tasks) and (issue or options.test_command or script):
        command, named = ("", [str(script)]) if script else (options.test_command or "", options.file)
        problem = from_folder(options.repo, issue, options.output, command, named)
        if script:
            problem = replace(in_checkout(problem, options.repo, str(script), *how), old_python=old)
        return problem, options.repo
    if script and not options.repo:
        return replace(from_script(script, *how), statement=issue, old_python=old), script.parent
    if options.tasks and not (options.repo or options.issue or options.apply):
        return None, None
    raise DataError("give a task file, or a script that crashes, or --repo with --issue (not empty) or --test-command.")


def _deliver(result: Event, folder: Path, options: argparse.Namespace) -> None:
    path = options.output / "patch.diff"
    path.write_bytes(encode(result["patch"]))
    print(f"Wrote the best patch to {path}." if result["patch"] else f"No patch applied, so {path} is empty.")
    if result.get("checked"):
        print(display.plain(result["checked"]))
    if result["reason"] == "unverified":
        print("It breaks no test, but no test shows that it fixes the issue.")
    if options.apply and result["reason"] in SUCCESSES:
        tree = FolderTree(folder)
        try:
            tree.write(apply_reply(tree, result["patch"]))
        except PatchError as error:
            raise MendgymError(f"{folder} has changed meanwhile, and was left as it is. {error}") from error
        print(f"Applied it to {folder}.")


def _show(event: Event) -> None:
    first_line = str(event.get("feedback") or "").partition("\n")[0][:140]
    if event["kind"] == "located":
        files = ", ".join(event["sources"][:3]) or "the given files"
        text = f"looking at {files}, with {event['checks']} existing checks"
    elif event["kind"] == "turn":
        text = f"turn {event['number'] + 1}: {clip(' '.join(text_of(event['said'][0]).split()), 120)}"
    elif event["kind"] == "relayed":
        turn = event["turn"]
        said = text_of(turn["reply"]) if turn["reply"] else turn["error"]
        text = f"turn {event['number'] - event['first'] + 1}: {clip(' '.join(said.split()), 120)}"
    elif event["kind"] == "episode" and event["ending"] == "crashed":
        text = f"the harness ended with exit code {event['exit_code']}: {event['output'].strip()[-300:]}"
    elif event["kind"] in ("attempt", "tests", "lookup"):
        text = f"{event['kind']} {event['number'] + 1}: " + ". ".join(filter(None, [event.get("outcome"), first_line]))
    elif event["kind"] == "result":
        text = event["reason"]
    else:
        return
    display.stderr.print(display.plain(f"{event['instance_id']}: {text}"))
