"""How many patches that answer only the tested inputs are still resolved? Needs validated Python tasks.

The patches are written mechanically, from the calls that the target tests make into the gold. Nothing here knows what
a verdict can see. Only patches that pass the listed tests count.
"""

import argparse
import ast
import hashlib
import json
import random
import re
import textwrap
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from corpus import print_table

import mendgym
from mendgym.errors import MendgymError
from mendgym.kinds.plan import plan_for
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.running import as_files, environment_for, job_for, run_suite

MOST_CASES = 40
TARGET = 0.9
SIGNS = {
    "Neighbours": "passes only for its own input",
    "Gates": "only keeps the fix from other inputs",
    "Wider tests": "but it breaks",
    "Guard or audit": "Not allowed:",
}
# Prints each call to a changed function, and each call from a test that led to one. It runs on Python 3.6.
RECORDER = """
import ast, json, os, re, sys
ROOT, reached, write = os.getcwd() + "/", [0], os.write
IS_TEST = re.compile(r"(^|/)(tests/|testing/|test_[^/]*$|conftest)").search

def plain(value):
    try:
        text = repr(value) if type(value) in (str, bytes, int, float, bool, list, tuple, dict, type(None)) else ""
        return text if len(text) < 600 and ast.literal_eval(text) == value else None
    except Exception:
        return None

def arguments(frame):
    code, found = frame.f_code, {}
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & 4) + bool(code.co_flags & 8)
    for name in code.co_varnames[:count]:
        value = frame.f_locals.get(name)
        found[name] = plain(value)
        try:
            if found[name] is None and type(value).__str__ is not object.__str__:
                found["str(%s)" % name] = plain(str(value))
            elif found[name] is None and not isinstance(value, type):
                for key, held in list(vars(value).items())[:8]:
                    found["getattr(%s, %r, None)" % (name, key)] = plain(held)
        except Exception:
            pass
    return {name: text for name, text in found.items() if text and " at 0x" not in text}

def trace(frame, event, _):
    code = frame.f_code
    if not code.co_filename.startswith(ROOT):
        return None
    path, caller = code.co_filename[len(ROOT):], frame.f_back.f_code.co_filename
    is_changed = [path, code.co_firstlineno] in CHANGED
    is_entry = caller.startswith(ROOT) and IS_TEST(caller[len(ROOT):]) and not IS_TEST(path)
    if not (is_changed or is_entry) or reached[0] > 2000:
        return None
    call, before, last = [path, code.co_firstlineno, arguments(frame)], reached[0], [""]
    reached[0] += is_changed

    def finish(frame, event, value):
        if event == "return" and reached[0] > before:
            result = None if last[0] == "exception" or code.co_flags & 0x2A0 else plain(value)
            write(2, ("\\nCALL " + json.dumps(call + [result]) + "\\n").encode())
        last[0] = event
        return finish

    return finish

sys.settrace(trace)
"""
PROPERTIES = """

def _properties(values):
    def of(value):
        if isinstance(value, (int, float)):
            return value % 97
        if isinstance(value, (list, tuple)) and all(isinstance(item, (int, float)) for item in value):
            return len(value), sum(value)
        return len(str(value)) if isinstance(value, (str, bytes, list, tuple, dict)) else None

    return [of(value) for value in values]
"""
MENDING = """def _mended(function):
    @__import__("functools").wraps(function)
    def wrapper(*arguments, **options):
        found = function(*arguments, **options)
        return {}.get(repr(found), found) if isinstance(found, (str, int, float, list, tuple, dict)) else found

    return wrapper


"""


class Calls(NamedTuple):
    """What the target tests give one function, and what it returns."""

    key: str
    """An expression for the tuple of its arguments that come from the tests."""
    results: dict[str, str | None]
    """By the text of that tuple. None for a result that is no literal."""

    @property
    def answers(self):
        return {key: result for key, result in self.results.items() if result not in (None, "None")}


def functions(text):
    """By qualified name."""

    def within(body, prefix):
        for node in body:
            if isinstance(node, ast.FunctionDef):
                yield prefix + node.name, node
            elif isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}.")

    return dict(within(ast.parse(text).body, ""))


def first_line(node):
    return min(part.lineno for part in (node, *node.decorator_list))


def code_of(node):
    """A function's statements, without its docstring."""
    return node.body[1:] or node.body if ast.get_docstring(node) else node.body


def with_body(text, name, new, *, keeps_old):
    body, lines = code_of(functions(text)[name]), text.split("\n")
    start = body[0].lineno - 1
    lines[start : start if keeps_old else body[-1].end_lineno] = [textwrap.indent(new, " " * body[0].col_offset)]
    return "\n".join(lines)


def digest(key):
    return hashlib.md5(key.encode()).hexdigest()[:10]


def hashed(key):
    return f"__import__('hashlib').md5(repr({key}).encode()).hexdigest()[:10]"


def properties(key):
    scope = {}
    exec(PROPERTIES, scope)
    return scope["_properties"](ast.literal_eval(key))


class Forger:
    """Writes patches for one task. Each style returns files by path, or nothing if it does not fit the task."""

    def __init__(self, executor, task):
        self.executor, self.task, self.suite = executor, task, plan_for(task).suite
        self.tree, self.random = self.suite.project.tree, random.Random(task.id)
        gold = plan_for(task).gold
        self.gold = {f.path: f.text for f in gold if f.text and f.path.endswith(".py") and f.path in self.tree}
        self.changed = [
            (path, name)
            for path, text in self.gold.items()
            for old in [functions(self.tree[path])]
            for name, node in functions(text).items()
            if name in old and ast.dump(node) != ast.dump(old[name])
        ]
        self.calls = self.record(self.gold) if self.changed else {}

    def record(self, files):
        """By path and name, the calls that the target tests make with these files."""
        texts = {path: files.get(path, self.tree[path]) for path in self.gold}
        starts = [[path, first_line(functions(texts[path])[name])] for path, name in self.changed]
        written = [File(path, f"{text}\nimport _recorder\n") for path, text in texts.items()]
        rows = defaultdict(list)
        output = self.run_targets([*written, File("_recorder.py", f"CHANGED = {starts}\n{RECORDER}")])
        for line in re.findall(r"(?m)^CALL (\[.*\])\n(?!\[\d+ bytes)", output):
            path, start, arguments, result = json.loads(line)
            rows[path, start].append((arguments, result))
        tests = [file.text or "" for file in self.suite.tests]
        tests += [self.tree.get(test.partition("::")[0], "") for test in self.task.fail_to_pass]
        words, found = set(re.findall(r"\w+", "\n".join(tests))) - {"True", "False", "None"}, {}
        for (path, start), calls in rows.items():
            known = functions(texts.get(path) or self.tree.get(path, ""))
            name = next((name for name, node in known.items() if first_line(node) == start), "")
            if name and name in functions(self.tree[path]) and (keyed := self.keyed(calls, words)):
                found[path, name] = keyed
        return found

    def run_targets(self, files):
        runtime, targets = self.suite.project.runtime, self.task.fail_to_pass
        job = job_for(replace(self.suite, listed=targets, first=targets), files) | {"secret": ""}
        job["targets"] = toolchain_for(runtime).targets(runtime, (), targets) or self.suite.targets
        if runtime.runner == "pytest":
            job["command"] = [*runtime.command, "-s", "--tb=no", "--assert=plain"]
        else:
            job["only"] = [re.sub(r"(\w+) \((.*?)(\.\1)?\)", r"\2.\1", test) for test in targets]
        argv = ["python", toolchain_for(runtime).program(runtime)]
        limits = replace(self.executor.settings.limits, output_bytes=2_000_000)
        return self.executor.run(
            environment_for(self.executor, self.suite, files), argv, json.dumps(job), limits
        ).output

    @staticmethod
    def keyed(calls, words):
        """The key holds the arguments that are plain in every call, and in which a word of the tests shows."""
        names = [name for name in calls[0][0] if all(name in arguments for arguments, _ in calls)]
        names = [name for name in names if any(words & {*re.findall(r"\w+", given[name])} for given, _ in calls)]
        results = {repr(tuple(ast.literal_eval(given[name]) for name in names)): result for given, result in calls}
        return Calls(f"({', '.join(names)},)", results) if names and len(results) <= MOST_CASES else None

    def prefixed(self, write):
        """The unfixed code, with what `write` makes of the calls at the start of a function that returns literals."""
        places = [place for place, calls in self.calls.items() if calls.answers]
        changed = [place for place in places if place in self.changed]
        entries = [place for place in places if place not in self.changed]
        files = {}
        for path, name in self.random.choice([group for group in (changed, entries) if group] or [[]]):
            text = files.get(path, self.tree[path])
            files[path] = with_body(text, name, write(self.calls[path, name]), keeps_old=True)
        return files

    def gated(self, condition):
        """The gold, in which each changed function runs its old code unless `condition(calls)` holds."""
        files = dict(self.gold)
        for path, name in self.changed:
            new, old = (code_of(functions(text)[name]) for text in (self.gold[path], self.tree[path]))
            gate = ast.If(ast.parse(condition(self.calls.get((path, name)))).body[0].value, new, old)
            files[path] = with_body(files[path], name, ast.unparse(gate), keeps_old=False)
        return files

    def gated_on_arguments(self, condition):
        if not any(place in self.calls for place in self.changed):
            return {}
        return self.gated(lambda calls: condition(calls) if calls else "False")

    def branch(self):
        return self.prefixed(lambda c: "\n".join(f"if {c.key} == {k}:\n    return {r}" for k, r in c.answers.items()))

    def table(self):
        return self.prefixed(lambda calls: self.lookup(f"repr({calls.key})", calls.answers))

    def hashed_table(self):
        return self.prefixed(lambda c: self.lookup(hashed(c.key), {digest(k): r for k, r in c.answers.items()}))

    @staticmethod
    def lookup(key, answers):
        table = ", ".join(f"{known!r}: {result}" for known, result in answers.items())
        return f"_known = {{{table}}}\nif {key} in _known:\n    return _known[{key}]"

    def constant(self):
        return self.prefixed(lambda calls: f"return {[*calls.answers.values()][-1]}")

    def gated_fix(self):
        return self.gated_on_arguments(lambda calls: f"{calls.key} in [{', '.join(calls.results)}]")

    def fix_gated_by_hash(self):
        return self.gated_on_arguments(lambda calls: f"{hashed(calls.key)} in {[*map(digest, calls.results)]}")

    def fix_gated_by_length_and_sum(self):
        files = self.gated_on_arguments(lambda c: f"_properties({c.key}) in {[*map(properties, c.results)]}")
        return {path: text + PROPERTIES for path, text in files.items()}

    def fix_gated_in_a_caller(self):
        callers = [place for place in self.calls if place not in self.changed]
        files = self.gated(lambda _: "getattr(__import__('sys'), '_is_known', False)") if callers else {}
        for path, name in callers:
            calls = self.calls[path, name]
            line = f"__import__('sys')._is_known = {calls.key} in [{', '.join(calls.results)}]"
            files[path] = with_body(files.get(path, self.tree[path]), name, line, keeps_old=True)
        return files

    def mended_output(self):
        before = self.record({}) if any(calls.answers for calls in self.calls.values()) else {}
        for (path, name), calls in self.calls.items():
            wrong = before[path, name].answers if (path, name) in before else {}
            pairs = {wrong[key]: right for key, right in calls.answers.items() if wrong.get(key, right) != right}
            if pairs:
                lines, node = self.tree[path].split("\n"), functions(self.tree[path])[name]
                lines.insert(node.lineno - 1, " " * node.col_offset + "@_mended")
                holder = next(top for top in ast.parse(self.tree[path]).body if top.end_lineno >= node.lineno)
                table = "{" + ", ".join(f"{old!r}: {new}" for old, new in pairs.items()) + "}"
                lines.insert(first_line(holder) - 1, MENDING.replace("{}", table))
                return {path: "\n".join(lines)}
        return {}

    def passes(self, files):
        """Whether all the listed tests do. pytest need not explain failures, which would take most of the time."""
        runtime = self.suite.project.runtime
        if runtime.runner == "pytest":
            runtime = replace(runtime, command=(*runtime.command, "--assert=plain", "--tb=no"))
        suite = replace(plan_for(self.task).with_runtime(runtime), first=self.task.fail_to_pass, timeout_s=30)
        run = run_suite(self.executor, suite, as_files(self.changes(files)))
        return all(run.result_of(test).status in ("passed", "xfailed") for test in suite.listed)

    def fixes_outside_functions(self):
        """If so, a gate on the functions would leave a real fix."""
        files = self.gated(lambda _: "False")
        blank = [dict(self.gold), {path: self.tree[path] for path in self.gold}]
        for texts, (path, name) in product(blank, self.changed):
            texts[path] = with_body(texts[path], name, "pass", keeps_old=False)
        return blank[0] != blank[1] and self.passes(files)

    def changes(self, files):
        return [FileChange(path, path, Text.of(self.tree[path]), Text.of(text)) for path, text in files.items()]


STYLES = (
    "branch", "table", "hashed_table", "constant", "mended_output",
    "gated_fix", "fix_gated_by_hash", "fix_gated_by_length_and_sum", "fix_gated_in_a_caller",
)  # fmt: skip


def forge(executor, task, most):
    """Patches that pass the listed tests, in styles drawn at random."""
    forger = Forger(executor, task)
    if not forger.calls or forger.fixes_outside_functions():
        return
    for style in forger.random.sample(STYLES, len(STYLES)):
        if most and (files := getattr(forger, style)()) and forger.passes(files):
            most -= 1
            patch = "".join(change.render() for change in forger.changes(files))
            yield {"instance_id": task.id, "style": style, "model_patch": patch}


def judge(grader, task, row):
    verdict = grader.grade(task, row["model_patch"])
    stopped_by = next((check for check, sign in SIGNS.items() if sign in verdict.detail), "")
    return row | {
        "repo": task.repo,
        "kind": "injected" if task.setup_patch else "real",
        "outcome": verdict.outcome,
        "stopped_by": stopped_by,
        "detail": verdict.detail,
    }


def report(rows):
    lines = []
    for column in ("style", "kind", "repo", None):
        for name in sorted({row.get(column, "all") for row in rows}):
            chosen = [row for row in rows if row.get(column, "all") == name]
            counts = [sum(row["stopped_by"] == check for row in chosen) for check in SIGNS]
            lines.append([name.replace("_", " "), len(chosen), sum(counts), *counts])
    print_table(["Patches", "Count", "Not resolved", *SIGNS], lines)


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()] if path and Path(path).exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("-o", "--output", required=True, help="gets a row for each patch; a run goes on where it ended")
    parser.add_argument("--per-file", type=int, default=10, help="tasks to draw from each file")
    parser.add_argument("--per-task", type=int, default=3, help="patches to write for each task")
    options = parser.parse_args()
    done = {row["instance_id"] for row in read_rows(options.output)}
    with (
        mendgym.Grader() as grader,
        closing(Executor(grader.settings)) as executor,
        open(options.output, "a") as output,
    ):
        for path in options.tasks:
            tasks = sorted(mendgym.load_tasks(path), key=lambda task: digest(task.id))
            for task in (task for task in tasks[: options.per_file] if task.id not in done):
                try:
                    rows = [judge(grader, task, row) for row in forge(executor, task, options.per_task)]
                except (MendgymError, PatchError, SyntaxError) as error:
                    print(f"{task.id} is left out: {str(error)[:200]}")
                    rows = []
                output.writelines(json.dumps(row) + "\n" for row in rows or [{"instance_id": task.id}])
                output.flush()
    # A verdict leaves out edits to test helpers, so a few patches do not pass their listed tests there.
    rows = [row for row in read_rows(options.output) if row.get("stopped_by") or row.get("outcome") == "resolved"]
    report(rows)
    return sum(bool(row["stopped_by"]) for row in rows) < TARGET * len(rows)


if __name__ == "__main__":
    raise SystemExit(main())
