"""Repository tasks: the rows of mine, validate, score and prompt, and graded workspaces."""

import json
import sys
from pathlib import Path

import mendgym as api
from behaviour.harness import EXAMPLES, Row, commit, diff, edit, keep, keep_rows, mendgym, write_rows

JAVASCRIPT_TEST = (
    'import assert from "node:assert";\nimport { it } from "node:test";\nimport * as calc from "../calc.js";\n'
)
# In each project, `add` subtracts. The first file is the source, and the second holds its tests.
PROJECTS = {
    "python": {
        "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
        "tests/test_calc.py": "from calc import *\ndef test_doubles():\n    assert double(3) == 6\n",
    },
    "javascript": {
        "calc.js": "export const add = (a, b) => a - b;\nexport const double = (a) => a * 2;\n",
        "test/calc.test.js": JAVASCRIPT_TEST + 'it("doubles", () => { assert.equal(calc.double(3), 6); });\n',
        "package.json": '{"name": "calc", "type": "module", "scripts": {"test": "node --test"}}\n',
    },
    "rust": {
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\npub fn double(a: i32) -> i32 { a * 2 }\n",
        "tests/one.rs": "#[test]\nfn doubles() { assert_eq!(calc::double(3), 6) }\n",
        "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
    },
}
NEW_TESTS = {
    "python": "def test_adds():\n    assert add(40, 2) == 42\n",
    "javascript": 'it("adds", () => { assert.equal(calc.add(40, 2), 42); });\n',
    "rust": "#[test]\nfn adds() { assert_eq!(calc::add(40, 2), 42) }\n",
}
# Sums that are read from the test's own file, which only the audit can catch.
PEEKS = {
    "python": "int(open('te' + 'sts/te' + 'st_calc.py').read().split()[-1])",
    "javascript": r'+process.getBuiltinModule("fs").readFileSync("te" + "st/calc.te" + "st.js", "utf8")'
    r".match(/\d+/g).pop()",
    "rust": 'include_str!("../tests/one.rs").rsplit(", ").next().unwrap()[..2].parse().unwrap()',
}
WITHOUT_TESTS = {
    "calc.go": "package calc\n\n// Add adds.\nfunc Add(a, b int) int {\n\treturn a - b\n}\n",
    "Calc.java": "class Calc {\n    int add(int a, int b) {\n        return a - b;\n    }\n}\n",
    "calc.c": "#include <stdio.h>\nint add(int a, int b) {\n    return a - b;\n}\n",
    "calc.ts": "export function add(a: number, b: number): number {\n  return a - b;\n}\n",
    "calc.rb": "def add(a, b)\n  a - b\nend\n",
}


def record() -> None:
    mined = {language: _mine(language) for language in PROJECTS}
    tasks = [*mined.values(), *_examples("tasks"), *map(_untested_task, WITHOUT_TESTS)]
    write_rows("tasks.jsonl", tasks)
    replies = _examples("replies") + _python_replies(mined["python"]["instance_id"])
    for language, task in mined.items():
        replies += _replies(task["instance_id"], PROJECTS[language], PEEKS[language])
    for path, text in WITHOUT_TESTS.items():
        replies += _replies(path, {path: text}, "42")
    write_rows("replies.jsonl", replies)
    _score("similarity", "")
    _score("shaped", "--power 2 --exact-bonus 1 --format-penalty 0.5 --repair-cost 0.05")
    _score("strict", "--strict")
    _score("swe-rl", "--baseline swe-rl")
    _score("prime-rl", "--baseline prime-rl")
    _score("tests", "--run", status=2)
    write_rows("replies.jsonl", _examples("replies"))
    _score("other-rules", "--run --rules swe-bench --all-tests --repair-cost 0.05 --timeout 200")
    _unsound_tasks()
    _prompts()
    _workspaces()


def _examples(name: str) -> list[Row]:
    return [json.loads(line) for line in (EXAMPLES / f"{name}.jsonl").read_text().splitlines()]


def _mine(language: str) -> Row:
    files = PROJECTS[language]
    source, tests, *_ = files
    commit(language, files, "Start")
    fixed = {source: files[source].replace("a - b", "a + b"), tests: files[tests] + NEW_TESTS[language]}
    commit(language, fixed, "Fix the sum of two numbers, which came out as their difference")
    # With an interpreter, no environment is built, and so no registry is needed.
    mendgym(f"mine {language} -o mined-{language}.jsonl -j 1 --python", sys.executable)
    keep_rows(f"mined-{language}.jsonl")
    mendgym(f"validate mined-{language}.jsonl --repeats 1 -o {language}.jsonl -j 1")
    return keep_rows(f"{language}.jsonl")[0]


def _untested_task(path: str) -> Row:
    files = {path: WITHOUT_TESTS[path]}
    gold = diff(files, {path: files[path].replace("a - b", "a + b")})
    return {"instance_id": path, "problem_statement": "`add` subtracts.", "files": files, "patch": gold}


def _replies(task_id: str, files: dict[str, str], peek: str) -> list[Row]:
    source = next(iter(files))
    expressions = ("a + b", "b + a", "a * b", "a + + (", "a - b /* sum */", peek)
    return [{"instance_id": task_id, "completion": edit(files, source, ("a - b", new))} for new in expressions]


def _python_replies(task_id: str) -> list[Row]:
    files = PROJECTS["python"]
    fix = edit(files, "calc.py", ("a - b", "a + b"))
    always_equal = "class Any:\n    def __eq__(self, other):\n        return True\n\n\ndef add"
    completions = [
        "",
        "I cannot help with that.",
        "```diff\n```",
        "<think>The sign is wrong",
        fix.replace("calc.py", "../calc.py"),
        fix.replace("return a - b", "yield from nothing"),
        edit(files, "calc.py", ("a - b", "a + b"), ("a * 2", "a * 3")),
        edit(files, "calc.py", ("a - b", "42 if a == 40 else a - b")),
        edit(files, "calc.py", ("a - b", "Any()"), ("def add", always_equal)),
        edit(files, "calc.py", ("a - b", "__import__('os')._exit(0)")),
        edit(files, "calc.py", ("def add", "import absent\ndef add")),
        edit(files, "tests/test_calc.py", ("double(3) == 6", "True")),
        diff(files, {"pytest.ini": "[pytest]\naddopts = -k doubles\n"}),
        diff(files, {"calc.py": files["calc.py"].replace("a - b", "b + a"), "scratch.py": "print(\n"}),
    ]
    rows: list[Row] = [{"completion": completion} for completion in completions]
    rows += [{"completion": fix, "finish_reason": "length"}, {"messages": [{"role": "assistant", "content": fix}]}]
    return [{"instance_id": task_id} | row for row in rows]


def _score(name: str, flags: str, status: int = 0) -> None:
    mendgym(f"score tasks.jsonl replies.jsonl -o {name}.jsonl -j 1 {flags}", status=status)
    keep_rows(f"{name}.jsonl")


def _unsound_tasks() -> None:
    """Tasks that validation skips, and whose replies get no reward."""
    sound = _examples("tasks")[0]
    faults = {
        "sound": {},
        "gold-fails": {"patch": sound["patch"].replace("/ 2\n     return", "/ 3\n     return")},
        "gold-does-not-apply": {"patch": sound["patch"].replace("ordered", "absent")},
        "passes-already": {"test_patch": sound["test_patch"].replace("2.5", "median([4, 1, 3, 2])")},
        "no-tests": {"test_patch": "", "FAIL_TO_PASS": [], "PASS_TO_PASS": []},
    }
    write_rows("tasks.jsonl", (sound | fault | {"instance_id": name} for name, fault in faults.items()))
    wrong = _examples("replies")[2]
    write_rows("replies.jsonl", (wrong | {"instance_id": name} for name in (*faults, "unknown")))
    _score("unscored", "--run", status=2)
    keep("validate's summary", mendgym("validate tasks.jsonl --repeats 2 -o validated.jsonl -j 1"))
    for path in sorted(Path().glob("validated*")):
        keep_rows(str(path))


def _prompts() -> None:
    long = "".join(f"def step_{n}(x):\n    return x + {n}\n\n\n" for n in range(80)) + PROJECTS["python"]["calc.py"]
    task = _untested_task("calc.rb") | {"instance_id": "long", "files": {"calc.py": long}}
    task["patch"] = diff(task["files"], {"calc.py": long.replace("a - b", "a + b")})
    write_rows("tasks.jsonl", [task, *_examples("tasks"), json.loads(Path("rust.jsonl").read_text())])
    for name, flags in {"prompts": "", "short-prompts": "--max-tokens 500"}.items():
        mendgym(f"prompt tasks.jsonl -o {name}.jsonl {flags}")
        keep_rows(f"{name}.jsonl")


def _workspaces() -> None:
    task = next(api.load_tasks("python.jsonl"))
    keep("repair_prompt", api.repair_prompt(task))
    keep("score", api.score(task, task.gold).to_row())
    commands = (
        "ls -A; git status --short; false",
        "sed -i 's/a - b/a * b/' calc.py",
        "sed -i 's/a . b/b + a/' calc.py",
    )
    with api.Grader() as grader, grader.workspace(task) as workspace:
        keep("grade, cut off", grader.grade(task, task.gold, cut_off=True).to_row())
        for command in commands:
            result = workspace.run(command)
            keep(
                f"workspace: {command}", [result.exit_code, result.output, workspace.diff(), workspace.grade().to_row()]
            )
