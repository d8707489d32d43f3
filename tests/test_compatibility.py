"""What a release offers or stores must keep working. Add to these pins and samples; never change them."""

import hashlib
import inspect
import shutil
import subprocess
import sys

import pytest
from loopback import in_turn, model_server
from support import DATA, EXAMPLES, mendgym, read_rows, write_files, write_rows

import mendgym as package
from mendgym import Verdict, drift, load_tasks, score
from mendgym.drift.corpus import real_index, real_pairs, scripts
from mendgym.grade.settings import Settings
from mendgym.integrations import trl, verl
from mendgym.kinds.script.problem import from_script
from mendgym.verdict import REWARD_VERSION

FORMATS = DATA / "formats"
PUBLIC = {
    package: {
        "apply_reply": "files reply strict",
        "load_tasks": "path clones",
        "score": "task reply shaping strict",
        "score_baseline": "name task reply",
        "repair_prompt": "task max_tokens count_tokens",
        "Grader": "sandbox python image mounts limits rules shaping strict",
        "Limits": "timeout_s memory_mb processes disk_mb output_bytes",
        "Shaping": "power exact_bonus format_penalty repair_cost",
        "Runtime": "runner command targets report protected references python build image workdir",
        "Task": "id statement gold files repo base_commit clone test_patch fail_to_pass pass_to_pass runtime extra",
        "Verdict": "outcome similarity reward detail parts repairs patch from_diffs results violations output",
        "CommandResult": "exit_code output timed_out",
        "Repair": "kind path detail",
        "Result": "id status message",
        **dict.fromkeys(["Applied", "DataError", "MendgymError", "Outcome", "PatchError", "Workspace"]),
    },
    drift: {
        "Curriculum": "categories seed",
        "Invalid": "reason detail",
        "Lab": "grader suffix",
        "Primitive": "name category parameters effect edit",
        "generator_prompt": "script category versions",
        "generator_rewards": "results solve_rates recent formula",
        "proposal_schema": "",
        "register": "primitive",
        "repair_prompt": "task hint compact",
        "scripts": "split",
    },
    trl: {"dataset": "tasks clones max_tokens chat compact", "Reward": "workers settings"},
    verl: {"compute_score": "data_source solution_str ground_truth extra_info kwargs"},
}
# What version 0.2 added.
ADDED = {
    package.Grader: "run baseline all_tests build settings",
    package.Runtime: "as_of packages setup version lock build_lock before env mounts timeout_s memory_mb disk_mb processes rules release steps beside",
    package.Task: "passing_patches",
    package.Verdict: "audit suspicions reward_version",
    drift.Lab: "side changes",
    drift.Lab.read: "path arguments max_steps",
    drift.generator_prompt: "side changes",
    drift.repair_prompt: "evidence",
    trl.dataset: "evidence agent",
}
COMMANDS = "apply cache collect compare doctor drift examples export filter mine prompt report score serve solve split statements stats train validate"


def test_what_version_0_2_added_is_still_there():
    for function, names in ADDED.items():
        assert {*names.split()} <= inspect.signature(function).parameters.keys(), function
    assert {*COMMANDS.split()} <= {*mendgym("--help").stdout.split()}


def still_takes(function, released):
    """Whether every call that the released parameters allowed still works: new ones are optional, and displace none."""
    now = inspect.signature(function).parameters
    by_place = [name for name, p in now.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    old_by_place = [name for name in by_place if name in released]
    new = [p for name, p in now.items() if name not in released]
    return (
        [name for name in now if name in released] == released
        and by_place[: len(old_by_place)] == old_by_place
        and all(p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in new)
    )


def test_the_public_names_and_their_parameters():
    for module, names in PUBLIC.items():
        assert names.keys() <= set(module.__all__)
        for name, parameters in names.items():
            assert parameters is None or still_takes(getattr(module, name), parameters.split()), name


def test_the_public_methods_and_their_parameters():
    methods = {
        package.Grader.grade: "self task reply cut_off",
        package.Grader.workspace: "self task",
        package.Workspace.run: "self command timeout_s",
        package.Workspace.diff: "self",
        package.Workspace.grade: "self",
        trl.Reward.shells: "self limits",
    }
    assert [method for method, parameters in methods.items() if not still_takes(method, parameters.split())] == []


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b, c=0, *, d=0: 0, True),
        (lambda a, *, new=0, b: 0, True),
        (lambda a: 0, False),
        (lambda b, a: 0, False),
        (lambda a, new=0, b=0: 0, False),
        (lambda a, b, *, new: 0, False),
    ],
    ids=["more", "a keyword between", "removed", "reordered", "displaced", "required"],
)
def test_what_counts_as_a_break(function, is_compatible):
    assert still_takes(function, ["a", "b"]) is is_compatible


SHAPING = "Shaping(power=1.0, exact_bonus=0.0, format_penalty=0.1, repair_cost=0.0)"


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"run": False}, f"_Judge(shaping={SHAPING}, strict=False, baseline=None, grader=None)"),
        ({"run": False, "baseline": "swe-rl"}, f"_Judge(shaping={SHAPING}, strict=False, baseline='swe-rl', grader=None)"),
        (
            {"mount": ["/a", "/b"], "timeout": 9.0, "strict": True},
            f"_Judge(shaping={SHAPING}, strict=True, baseline=None, grader=Grader(sandbox='bubblewrap', python='', image='', mounts=['/a', '/b'], limits=Limits(timeout_s=9.0, memory_mb=4096, processes=256, disk_mb=512, output_bytes=100000), rules='strict', shaping={SHAPING}, strict=True))",
        ),
    ],
)  # fmt: skip
def test_the_resume_key_of_stored_scores(options, key):
    assert Settings.from_options(options).resume_key() == key


@pytest.mark.parametrize(("names", "digest"), [(["a.py"], "bc68a7f063c23082"), (["a.py", "b.py"], "385663c37685c2ee")])
def test_the_digest_in_stored_solver_runs(tmp_path, names, digest):
    write_files(tmp_path, dict.fromkeys(names, "print('é')\n"))
    assert from_script(tmp_path / "a.py", (), 4).digest == digest


def test_importing_loads_nothing_heavy():
    code = "import sys, mendgym.drift, mendgym.cli.solve, mendgym.cli.export, mendgym.cli.serve, mendgym.cli.report, mendgym.cli.train, mendgym.integrations.trl; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "datasets", "pyarrow", "ray", "openenv", "openai"} & set(loaded)


def test_version_1_tasks_scores_and_curricula_open():
    (task,) = load_tasks(FORMATS / "task-1.jsonl")
    assert (task.id, len(task.pass_to_pass), score(task, task.gold).similarity) == ("median", 2, 1)
    verdicts = [Verdict.from_row(row) for row in read_rows(FORMATS / "score-1.jsonl")]
    assert [(v.outcome, len(v.repairs), len(v.results)) for v in verdicts] == [
        ("resolved", 0, 3),
        ("resolved", 2, 3),
        ("unresolved", 0, 3),
    ]
    assert drift.Curriculum.load(FORMATS / "curriculum-1.json").solve_rates() == {"a": 0.5, "b": None}


def test_a_version_1_run_log_resumes(tmp_path, bubblewrap):
    shutil.copy(FORMATS / "run-1/log.jsonl", tmp_path)
    with model_server(in_turn("")) as server:
        mendgym("solve", FORMATS / "task-1.jsonl", "-o", tmp_path, "--base-url", server.url, "--no-test-generation")
    assert not server.requests
    assert read_rows(tmp_path / "predictions.jsonl") == read_rows(FORMATS / "run-1/predictions.jsonl")


def test_a_version_1_run_of_an_agent_resumes(tmp_path, bubblewrap):
    shutil.copy(FORMATS / "run-1-agent/log.jsonl", tmp_path)
    agent = "--agent", "--protocol", "text", "--no-test-generation"
    with model_server(in_turn("")) as server:
        mendgym("solve", EXAMPLES / "tasks.jsonl", "-o", tmp_path, "--base-url", server.url, *agent)
    assert (server.requests, read_rows(tmp_path / "predictions.jsonl")) == (
        [],
        read_rows(FORMATS / "run-1-agent/predictions.jsonl"),
    )


def test_a_version_1_task_on_the_librarys_side_keeps_its_verdicts(lab):
    (task,) = load_tasks(FORMATS / "task-1-library.jsonl")
    assert [lab.grader.grade(task, reply).outcome for reply in (task.gold, "")] == ["resolved", "abstained"]


def test_version_1_scores_resume(tmp_path, bubblewrap):
    stored = shutil.copy(FORMATS / "score-1.jsonl", tmp_path)
    replies = write_rows(tmp_path / "replies.jsonl", read_rows(EXAMPLES / "replies.jsonl")[:4])
    mendgym("score", FORMATS / "task-1.jsonl", replies, "--run", "--resume", "-o", stored)
    assert (tmp_path / "score-1.jsonl.reward-1").read_bytes() == (FORMATS / "score-1.jsonl").read_bytes()
    assert [row["reward_version"] for row in read_rows(tmp_path / "score-1.jsonl")] == [REWARD_VERSION] * 4


def test_the_bundled_training_data_is_what_stored_runs_were_started_with():
    """A self-play run refuses to resume with other scripts or tasks, so changing these needs a migration."""
    real = [name for name, entry in real_index().items() if entry["split"] == "train"]
    assert hashlib.sha256(ascii((scripts("train"), real)).encode()).hexdigest()[:16] == "60b7732f831f4c00"
    assert hashlib.sha256(ascii([tuple(pair) for pair in real_pairs()]).encode()).hexdigest()[:16] == "96782cf5121d8126"
