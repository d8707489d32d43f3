"""What does a warm Java, Go or Rust verdict cost, beside the project's own test command after an edit?

Needs an idle machine. Every verdict and every command meets a new declaration in a file of the gold patch, so each has
to compile. The commands run in a workspace that has already run them, with the gold patch and its tests applied.
"""

import argparse
import difflib
import shlex
import time
from collections import Counter, defaultdict
from pathlib import PurePosixPath
from statistics import median
from uuid import uuid4

import mendgym
from mendgym.kinds.plan import plan_for
from mendgym.toolchains.roots import nearest

REPEATS = 3
DECLARATIONS = {
    ".go": "var mark{} = 1\n",
    ".rs": "#[allow(dead_code)]\nfn mark{}() {{}}\n",
    ".java": "class Mark{} {{}}\n",
}


def commands(task):
    """For all the project's tests, as its README would say, and for only the task's."""
    runtime, units = task.runtime, sorted({test.partition("::")[0] for test in task.fail_to_pass + task.pass_to_pass})
    start = f"cd {shlex.quote(runtime.root or '.')} && "
    if runtime.runner == "go":
        return start + "go test ./...", start + shlex.join(["go", "test", *units])
    if runtime.runner == "cargo":
        crate = nearest(units[0], lambda folder: str(PurePosixPath(folder, "Cargo.toml")) in task.tree)
        whole = ["cargo", "test", f"--manifest-path={PurePosixPath(crate, 'Cargo.toml')}", *runtime.command]
        return shlex.join(whole), shlex.join([*whole, *map(cargo_target, units)])
    classes = [PurePosixPath(unit).stem for unit in units]
    if runtime.runner == "gradle":
        return start + "gradle test", start + "gradle test " + " ".join(f"--tests {name}" for name in classes)
    whole = f"mvn -q test -am -pl {runtime.root or '.'}"
    return whole, f"{whole} -Dsurefire.failIfNoSpecifiedTests=false -Dtest={','.join(classes)}"


def cargo_target(unit):
    path = PurePosixPath(unit)
    if "tests" in path.parts:
        return f"--test={path.parent.name if path.stem == 'main' else path.stem}"
    return "--lib" if path.stem == "lib" else "--bins"


def edited_file(task):
    sources = (file.path for file in plan_for(task).gold if file.text and file.path in task.tree)
    return next(path for path in sources if PurePosixPath(path).suffix in DECLARATIONS)


def declaration(path):
    return "\n" + DECLARATIONS[PurePosixPath(path).suffix].format(uuid4().hex)


def patch_to(task, texts):
    def lines(text):
        return (text or "").splitlines(keepends=True)

    diffs = (
        difflib.unified_diff(lines(task.tree.get(path)), lines(text), f"a/{path}", f"b/{path}")
        for path, text in texts.items()
    )
    return "".join(line for diff in diffs for line in diff)


def warm_seconds(attempt):
    """After one attempt that is not timed. None if any fails."""
    found = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        if not attempt():
            return None
        found.append(time.perf_counter() - start)
    return median(found[1:])


def verdict_seconds(grader, task, texts, outcome):
    path = edited_file(task)
    text = texts.get(path, task.tree[path])
    return warm_seconds(
        lambda: grader.grade(task, patch_to(task, texts | {path: text + declaration(path)})).outcome == outcome
    )


def command_seconds(workspace, task, command):
    """A whole suite may have a test that needs the network, so only its running to an end is asked."""
    path = edited_file(task)

    def attempt():
        result = workspace.run(f"printf %s {shlex.quote(declaration(path))} >>{shlex.quote(path)}; {command}", 900)
        if result.exit_code:
            print(f"  `{command}` ended with {result.exit_code}: {result.output[-300:]!r}")
        return not result.timed_out and (command == commands(task)[0] or not result.exit_code)

    return warm_seconds(attempt)


def measure(grader, task):
    gold = {file.path: file.text for file in plan_for(task).gold}
    seconds = {
        "failing": verdict_seconds(grader, task, {}, "unresolved"),
        "passing": verdict_seconds(grader, task, gold, "resolved"),
    }
    with grader.workspace(task) as workspace:
        for patch in filter(str.strip, (task.gold, task.test_patch)):
            workspace.run(f"printf %s {shlex.quote(patch)} | git apply")
        for name, command in zip(("all tests", "the task's tests"), commands(task), strict=True):
            seconds[name] = command_seconds(workspace, task, command)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="validated Java, Go or Rust tasks")
    totals = defaultdict(Counter)
    with mendgym.Grader(limits=mendgym.Limits(disk_mb=8192)) as grader:
        for task in mendgym.load_tasks(parser.parse_args().tasks):
            seconds = measure(grader, task)
            print(task.id, {name: value and round(value, 2) for name, value in seconds.items()}, flush=True)
            if all(seconds.values()):
                totals[task.runtime.runner].update(seconds, tasks=1)
    for runner, total in totals.items():
        for command in ("all tests", "the task's tests"):
            ratios = ", ".join(f"{name} {total[name] / total[command]:.2f}" for name in ("failing", "passing"))
            print(f"{runner}, {total['tasks']} tasks, over the command for {command}: {ratios}")


if __name__ == "__main__":
    main()
