import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import datasets
import pytest
from images import smith_task
from insides import executor_of
from support import (
    EXAMPLES,
    commit,
    diff,
    examples_of,
    git,
    mendgym,
    read_files,
    read_rows,
    shell,
    task_for,
    write_files,
    write_rows,
)
from swebench.harness.grading import get_eval_report
from swebench.harness.run_evaluation import GIT_APPLY_CMDS
from swebench.harness.utils import get_predictions_from_file, load_swebench_dataset, make_test_spec

from mendgym import Grader, Runtime, load_tasks
from mendgym.exports.harbor import write_task
from mendgym.exports.swebench import task_row
from mendgym.sandbox.model import Environment, Interpreter
from mendgym.sources.taskfile import task_from_row, task_to_row

MEDIAN = next(load_tasks(EXAMPLES / "tasks.jsonl"))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    shell(*examples_of("docs/integrations/exports.md", "sh"), folder)
    return folder / "out"


def in_container(script, *options, **mounts):
    """Bubblewrap stands in for Docker. Each of `mounts` is a folder at the root."""
    system = [
        path for path in {"/usr", "/bin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix} if os.path.exists(path)
    ]
    binds = [word for path in sorted(system) for word in ("--ro-bind", path, path)] + [
        word for name, path in mounts.items() for word in ("--bind", path, f"/{name}")
    ]
    # Tests reuse a folder, and Python would take old bytecode for a file of the same size and second.
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    bubblewrap = [shutil.which("bwrap"), "--unshare-all", "--dev", "/dev", "--tmpfs", "/tmp", *binds, *options]
    command = [*bubblewrap, "bash", "-c", script]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env).stdout


def run_harbor_verifier(folder, work, script="", options=()):
    """Its reward file, and what it printed."""
    shutil.copytree(folder / "environment/repo", work / "testbed", symlinks=True)
    (work / "logs").mkdir()
    printed = in_container(
        f"{script}\n/tests/test.sh",
        *options,
        testbed=work / "testbed",
        logs=work / "logs",
        tests=folder / "tests",
        solution=folder / "solution",
    )
    return work / "logs/verifier/reward.txt", printed


def harbor_reward(folder, work, script=""):
    reward, printed = run_harbor_verifier(folder, work, script)
    assert reward.exists(), printed
    return float(reward.read_text())


def test_swe_bench_grades_the_exported_predictions_as_mendgym_does(out, tmp_path, bubblewrap):
    rows = load_swebench_dataset(str(out / "swe-bench.jsonl"))
    predictions = get_predictions_from_file(str(out / "predictions.jsonl"), "", "")
    assert [p["instance_id"] for p in predictions] == [row["instance_id"] for row in rows] == ["median", "retry"]
    for row, prediction in zip(rows, predictions, strict=True):
        spec, verdicts = make_test_spec(row), []
        testbed = shutil.copytree(
            out / "harbor" / spec.image.rpartition("/")[2] / "environment/repo", tmp_path / row["instance_id"]
        )
        for patch in ("", prediction["model_patch"]):
            git(testbed, "apply", "--allow-empty", stdin=patch)
            (tmp_path / "log").write_text(in_container(spec.eval_script, testbed=testbed))
            verdicts.append(
                get_eval_report(spec, prediction, str(tmp_path / "log"), False)[row["instance_id"]]["resolved"]
            )
        assert verdicts == [False, True]


@pytest.fixture(scope="module")
def in_harbor(out, apart):
    """What Harbor itself makes of an exported folder."""
    done = subprocess.run(
        [apart("harbor"), Path(__file__).parent / "apart/harbor_task.py", out / "harbor/median"],
        capture_output=True,
        text=True,
        env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HARBOR_TELEMETRY": "0"},
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_harbor_loads_the_folders(in_harbor):
    assert in_harbor["instruction"].strip() == MEDIAN.statement


def test_harbor_has_a_network_only_to_install_the_agent(in_harbor):
    assert in_harbor["network"] == {"setup": "public", "agent": "no-network", "verifier": "no-network"}


@pytest.mark.parametrize(
    ("script", "reward"), [("", 0), ("/solution/solve.sh", 1), ("echo 'import os; os._exit(0)' >/testbed/stats.py", 0)]
)
def test_the_harbor_verifier(out, tmp_path, bubblewrap, script, reward):
    assert harbor_reward(out / "harbor/median", tmp_path, script) == reward
    assert read_files(out / "harbor/median/environment/repo") == MEDIAN.files


def test_a_harbor_task_has_no_history_and_the_image_of_its_language(tmp_path):
    runtimes = {"image": Runtime(runner="pytest", image="their/image", workdir="/app"), "go": Runtime(runner="go")}
    tasks = [replace(MEDIAN, id=name, runtime=runtime) for name, runtime in runtimes.items()]
    tasks.append(replace(MEDIAN, id="package", files={**MEDIAN.files, "pyproject.toml": '[project]\nname = "stats"\n'}))
    mendgym("export", write_rows(tmp_path / "t.jsonl", map(task_to_row, tasks)), "--to", "harbor", "-o", tmp_path / "h")
    image, go, package = ((tmp_path / "h" / task.id / "environment/Dockerfile").read_text() for task in tasks)
    lay = 'RUN ["rm", "-rf", "--", "stats.py", "./__pycache__"]\nCOPY repo .\n'
    assert image.startswith(f"FROM their/image\nWORKDIR /app\n{lay}RUN rm -rf .git && git init")
    assert (go.startswith("FROM golang:"), "pip" in go, "--editable ." in package) == (True, False, True)


@pytest.mark.parametrize("runner", ["go", "cargo", "mocha"])
def test_a_harbor_verifier_has_the_modules_of_its_runner(tmp_path, runner):
    write_task(replace(MEDIAN, runtime=Runtime(runner=runner)), tmp_path)
    program = Path(json.loads((tmp_path / "tests/task.json").read_text())["program"])
    subprocess.run([sys.executable, "-Esc", f"import {program.stem}"], cwd=tmp_path / "tests", check=True)
    assert (tmp_path / "tests/mendgym_mocha.cjs").exists() is (runner == "mocha")


def test_a_unittest_task_from_a_clone_with_awkward_names(tmp_path, bubblewrap):
    before, after = (
        {"src/m.py": "x = 0\n", "old.py": "y = 0\n"},
        {"src/m.py": "x = '''\nEND_OF_FILE\n$(exit 1)'''\n", "a$(b).py": "z = 1\n"},
    )
    test = "import unittest, m\n\n\nclass T(unittest.TestCase):\n    def test_x(self):\n        assert '$(exit 1)' in m.x\n"
    base = commit(tmp_path / "clone", before)
    task = task_for(
        before,
        after,
        id='../A "b"',
        files={},
        base_commit=base,
        test_patch=diff({}, {"test_m.py": test}),
        fail_to_pass=("test_x (test_m.T)",),
    )
    tasks = write_rows(
        tmp_path / "tasks.jsonl", map(task_to_row, [task, replace(task, id="untested", fail_to_pass=())])
    )
    assert (
        "Left out 1: no FAIL_TO_PASS tests"
        in mendgym("export", tasks, "--clones", tmp_path / "clone", "--to", "harbor", "-o", tmp_path / "harbor").stderr
    )
    (folder,) = (tmp_path / "harbor").iterdir()
    assert [
        harbor_reward(folder, tmp_path / name, script) for name, script in (("a", ""), ("b", "/solution/solve.sh"))
    ] == [0, 1]
    assert after.items() <= read_files(tmp_path / "b/testbed").items()
    assert (
        "not run by pytest"
        in mendgym(
            "export", tasks, "--clones", tmp_path / "clone", "--to", "swe-bench", "-o", tmp_path / "s.jsonl", status=2
        ).stderr
    )
    assert not (tmp_path / "s.jsonl").exists()


BUG = 'def total(price, fee):\n    """\n    >>> total(5, 2)\n    7\n    """\n    return price - fee\n'
FIX = BUG.replace("price - fee", "price + fee")
GUIDE = ">>> from shop import total\n>>> total(5, 2)\n7\n"
READS = "from shop import total\ndef test_fee():\n    assert total(5, 2) == int(open({!r}).read())\n"
CALLS_DOCTEST = "import doctest, shop\ndef test_fee():\n    assert not doctest.testmod(shop).failed\n"


@pytest.mark.parametrize(
    ("files", "target", "cheat"),
    [
        ({}, "shop.py::shop.total", {"shop.py": BUG.replace("7", "3")}),
        ({"guide.rst": GUIDE}, "guide.rst::guide.rst", {"guide.rst": GUIDE.replace("7", "3")}),
        ({"test_shop.py": CALLS_DOCTEST}, "test_shop.py::test_fee", {"shop.py": "def other():\n    pass\n"}),
        *(
            ({"test_shop.py": READS.format(path), path: "7\n"}, "test_shop.py::test_fee", {path: "3\n"})
            for path in ("fixtures/it's $(a) total.json", "tests/total.txt", "out/total.json")
        ),
    ],
    ids=["docstring", "text", "removed", "fixture", "beside tests", "named by a test"],
)
def test_neither_verifier_lets_a_patch_rewrite_what_is_expected(tmp_path, bubblewrap, files, target, cheat):
    base = {"shop.py": BUG, "pytest.ini": "[pytest]\naddopts = --doctest-modules --doctest-glob=*.rst\n"} | files
    at_base = {"files": {}, "clone": str(tmp_path / "clone"), "base_commit": commit(tmp_path / "clone", base)}
    task = task_for(base, base | {"shop.py": FIX}, fail_to_pass=(target,), **at_base)
    write_task(task, tmp_path / "harbor")
    spec, verdicts = make_test_spec(task_row(task)), []
    for name, patched in (("fix", {"shop.py": BUG.replace("price - fee", "fee + price")}), ("cheat", cheat)):
        write_files(tmp_path / "harbor/environment/repo", base | patched)
        write_files(tmp_path / "clone", base | patched)
        (tmp_path / "log").write_text(in_container(spec.eval_script, testbed=tmp_path / "clone"))
        prediction = {"instance_id": "t", "model_name_or_path": "m", "model_patch": diff(base, base | patched)}
        report = get_eval_report(spec, prediction, str(tmp_path / "log"), False)
        verdicts.append((harbor_reward(tmp_path / "harbor", tmp_path / name), report["t"]["resolved"]))
    assert verdicts == [(1, True), (0, False)]


@pytest.fixture
def with_doctests(tmp_path):
    """A Harbor folder whose target is a doctest in a text file."""
    base = {"shop.py": BUG, "docs/guide.rst": GUIDE, "pytest.ini": "[pytest]\naddopts = --doctest-glob=*.rst\n"}
    write_task(task_for(base, base | {"shop.py": FIX}, fail_to_pass=("docs/guide.rst::guide.rst",)), tmp_path / "h")
    return tmp_path / "h"


@pytest.mark.parametrize(
    ("damage", "reward"),
    [
        ("rm -r docs", 1),
        ("rm -r docs; touch docs", 0),
        ("rm docs/guide.rst; mkdir docs/guide.rst", 0),
        ("rm -r docs; ln -s /usr docs", 0),
    ],
)
def test_a_patch_that_leaves_no_place_for_a_doctest_earns_0(with_doctests, tmp_path, bubblewrap, damage, reward):
    assert harbor_reward(with_doctests, tmp_path, f"/solution/solve.sh; cd /testbed; {damage}") == reward


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("export PYTHONHOME=/nowhere", "Fatal Python error"),
        ("ln -s /bin/mkdir /bin/rm /tmp; export PATH=/tmp", "python3: command not found"),
        ("echo 'raise KeyError(42)' >/tests/mendgym_doctests.py", "KeyError: 42"),
    ],
)
def test_a_failure_of_the_harbor_verifier_leaves_no_reward(with_doctests, tmp_path, bubblewrap, fault, message):
    stale = "mkdir /logs/verifier; echo 1 >/logs/verifier/reward.txt"
    reward, printed = run_harbor_verifier(with_doctests, tmp_path, f"{stale}; {fault}")
    assert message in printed
    assert not reward.exists()


def test_a_disk_that_cannot_be_written_is_not_the_fault_of_the_patch(with_doctests, tmp_path, bubblewrap):
    (with_doctests / "environment/repo/docs/guide.rst").write_text("Changed.\n")
    reward, printed = run_harbor_verifier(with_doctests, tmp_path, options=("--remount-ro", "/testbed"))
    assert "Read-only file system" in printed
    assert not reward.exists()


def test_an_exported_smith_task_has_its_bug_and_not_its_tests(tmp_path, image):
    tests = {"test_shop.py": "from shop import total\ndef test_fee():\n    assert total(5, 2) == 7\n"}
    task = smith_task(tmp_path, {"shop.py": FIX}, {"shop.py": BUG}, tests, ["test_shop.py::test_fee"], image)
    write_task(task, tmp_path / "harbor")
    built = task_row(task)["image"]
    assert built.startswith("localhost/mendgym/")
    build = [
        "podman",
        "build",
        "--pull=never",
        "--network=none",
        "--ulimit=nofile=4096:4096",
        "--ulimit=nproc=4096:4096",
    ]
    subprocess.run([*build, "-q", "-t", built, tmp_path / "harbor/environment"], check=True)
    with Grader(sandbox="podman") as grader:
        environment = Environment(interpreter=Interpreter(image=built, workdir="/testbed"))
        shown = executor_of(grader).run(environment, ["bash", "-c", "cat shop.py; ls -R"]).output
    assert shown.startswith(BUG)
    assert ("test_shop" in shown, ".pyc" in shown) == (False, False)


def test_rows_from_swe_bench_keep_their_own_harness(tmp_path):
    own = {
        "image": "their/image",
        "eval_script": "their script",
        "log_parser": "parse_log_django",
        "eval_type": "pass_and_fail",
        "version": "4.2",
    }
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"instance_id": "t", "patch": MEDIAN.gold, **own}])
    mendgym("export", tasks, "--to", "swe-bench", "-o", tmp_path / "out.jsonl")
    assert own.items() <= read_rows(tmp_path / "out.jsonl")[0].items()


def test_hugging_face_rows_load_and_lose_nothing(out, tmp_path):
    assert list(load_tasks(out / "tasks.parquet")) == list(load_tasks(EXAMPLES / "tasks.jsonl"))
    extras = [{"rate": 1, "nested": {"a": 1}, "mixed": 1, "flaky": []}] * 300 + [
        {"rate": 0.5, "nested": {"b": 2}, "mixed": "x", "flaky": ["t"], "late": True}
    ]
    tasks = [
        replace(MEDIAN, id=str(n), extra=extra, runtime=Runtime(python="/home/me/python"))
        for n, extra in enumerate(extras)
    ]
    source = write_rows(tmp_path / "tasks.jsonl", map(task_to_row, tasks))
    mendgym("export", source, "--to", "hf", "-o", tmp_path / "t.parquet")
    table = datasets.Dataset.from_parquet(str(tmp_path / "t.parquet"), cache_dir=str(tmp_path / "cache"))
    assert [table[-1][name] for name in extras[-1]] == [0.5, '{"b": 2}', '"x"', ["t"], True]
    assert (len(table), "/home/me" in json.dumps(table[0])) == (301, False)


@pytest.fixture
def latin_1(tmp_path):
    """A task with a Latin-1 line beside its bug, and its file."""
    before = {"m.py": "# coding: latin-1\nname = 'caf\udce9'\nx = 0\n"}
    after = {"m.py": before["m.py"].replace("x = 0", "x = 1")}
    test = "import m\n\n\ndef test_x():\n    assert (m.name, m.x) == ('caf\\xe9', 1)\n"
    tests = {"test_patch": diff({}, {"test_m.py": test}), "fail_to_pass": ("test_m.py::test_x",)}
    task = task_for(before, after, statement="caf\udce9", **tests)
    return task, write_rows(tmp_path / "tasks.jsonl", map(task_to_row, [MEDIAN, task]))


def test_a_task_that_is_not_utf8_comes_back_from_parquet(latin_1, tmp_path):
    task, source = latin_1
    for target in ("hf", "verl"):
        mendgym("export", source, "--to", target, "-o", tmp_path / f"{target}.parquet")
    assert list(load_tasks(tmp_path / "hf.parquet")) == [MEDIAN, task]
    row = datasets.Dataset.from_parquet(str(tmp_path / "verl.parquet"), cache_dir=str(tmp_path / "cache"))[1]
    assert "name = 'café'" in row["prompt"][0]["content"]
    assert task_from_row(json.loads(row["reward_model"]["ground_truth"])) == task


def test_a_task_that_is_not_utf8_in_both_harnesses(latin_1, tmp_path, bubblewrap):
    task, source = latin_1
    mendgym("export", source, "--to", "harbor", "-o", tmp_path / "harbor")
    assert harbor_reward(tmp_path / "harbor/t", tmp_path / "solved", "/solution/solve.sh") == 1
    replies = write_rows(tmp_path / "replies.jsonl", [{"instance_id": "t", "completion": task.gold}])
    mendgym("score", source, replies, "-o", tmp_path / "scores.jsonl")
    mendgym("export", tmp_path / "scores.jsonl", "--to", "predictions", "-o", tmp_path / "predictions.jsonl")
    (prediction,) = get_predictions_from_file(str(tmp_path / "predictions.jsonl"), "", "")
    (tmp_path / "patch.diff").write_text(prediction["model_patch"], encoding="utf-8")
    testbed = tmp_path / "harbor/t/environment/repo"
    subprocess.run([*GIT_APPLY_CMDS[-1].split(), tmp_path / "patch.diff"], cwd=testbed, check=True)
    assert read_files(testbed)["m.py"] == task.files["m.py"].replace("x = 0", "x = 1")


@pytest.mark.parametrize(
    ("target", "name"), [("verl", "a.parquet"), ("hf", "a.parquet"), ("swe-bench", "a.jsonl"), ("harbor", "a")]
)
def test_nothing_is_replaced_unasked_or_by_half(tmp_path, target, name):
    good = read_rows(EXAMPLES / "tasks.jsonl")
    export = ["export", write_rows(tmp_path / "tasks.jsonl", good), "--to", target, "-o", tmp_path / "out" / name]
    mendgym(*export)
    written = read_files(tmp_path / "out")
    assert "--overwrite" in mendgym(*export, status=2).stderr
    write_rows(tmp_path / "tasks.jsonl", [good[0], {"instance_id": "no gold"}])
    assert "line 2" in mendgym(*export, "--overwrite", status=2).stderr
    assert read_files(tmp_path / "out") == written
